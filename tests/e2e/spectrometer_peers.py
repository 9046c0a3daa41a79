"""Holds `quadriga spectrometer run` against baseband, NumPy and blimpy, on two Effelsberg recordings.

Usage: python spectrometer_peers.py PROGRAM, in a scratch folder.
"""

import subprocess
import sys

import astropy.units as u
import baseband.data
import blimpy
import numpy as np
from baseband import dada


def run(path: str, length: int, frames: int, output: str, *flags: str) -> None:
    command = [sys.argv[1], "spectrometer", "run", path, "-n", str(length), "-a", str(frames)]
    subprocess.run([*command, "-o", output, "--quiet", *flags], check=True)


def check(path: str, length: int, frames: int) -> np.ndarray:
    """Returns the power spectra, by record, polarisation and channel."""
    with dada.open(path, "rs") as stream:
        voltages, header = stream.read(), stream.header0
        start, rate = stream.start_time, stream.sample_rate.to_value(u.Hz)
    records = len(voltages) // (length * frames)
    cut = voltages[: records * frames * length].reshape(records, frames, length, 2)
    if np.iscomplexobj(cut):
        spectra = np.fft.fftshift(np.fft.fft(cut.astype(complex), axis=2), axes=2)
        offsets = np.fft.fftshift(np.fft.fftfreq(length, 1e6 / rate))
    else:
        spectra = np.fft.rfft(cut.astype(float), axis=2)
        offsets = np.fft.rfftfreq(length, 1e6 / rate) - header["BW"] / 2
    frequencies = header["FREQ"] + offsets
    x, y = spectra[..., 0], spectra[..., 1]
    xx, yy, xy = (abs(x) ** 2).sum(1), (abs(y) ** 2).sum(1), (x * y.conj()).sum(1)
    powers = np.stack([xx, yy], axis=1)
    stokes = np.stack([xx + yy, xx - yy, 2 * xy.real, -2 * xy.imag], axis=1)

    for name, want, scale in [("Power", powers, powers), ("Stokes", stokes, stokes[:, :1])]:
        run(path, length, frames, f"{name}.npz", "-f", name)
        got = np.load(f"{name}.npz")
        assert got["spectra"].shape == (records, want.shape[1], 2, len(frequencies))
        assert (abs(got["spectra"][:, :, 0] - want) <= 1e-5 * (scale + np.median(scale))).all()
        assert not got["spectra"][:, :, 1].any()
        assert (got["counts"] == [frames * length, 0]).all()
        np.testing.assert_allclose(got["frequency_mhz"], frequencies, rtol=1e-12)
        assert abs(got["time_mjd"][0] - start.mjd) * 86400 < 5e-6

    run(path, length, frames, "out.fil")
    filterbank = blimpy.Waterfall("out.fil")
    np.testing.assert_allclose(filterbank.get_freqs(), frequencies[::-1], rtol=1e-12)
    np.testing.assert_allclose(filterbank.data, powers[..., ::-1] / (frames * length), rtol=1e-4)
    assert abs(filterbank.header["tstart"] - start.mjd) * 86400 < 5e-6
    assert abs(filterbank.header["tsamp"] * rate / (frames * length) - 1) < 1e-12
    assert filterbank.header["source_name"] == header["SOURCE"]
    return np.load("Power.npz")["spectra"][:, :, 0]


real = check(baseband.data.SAMPLE_MEERKAT_DADA, 1024, 14)[0]
assert list(real.argmax(axis=1)) == [13, 38]
np.testing.assert_allclose(real.max(axis=1), [7.078157e7, 1.524324e8], rtol=1e-6)
check(baseband.data.SAMPLE_DADA, 128, 25)
check(baseband.data.SAMPLE_DADA, 1000, 4)
