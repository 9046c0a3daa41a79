from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from quadriga import spectrometer
from quadriga.spectrometer import Config, Records, Ring, Simulation, Spectrometer
from support import command, disguises, has_data, private_ring, repickled

DIGITISER = Simulation(block_samples=1 << 16, diode_hz=2e5, lost=0.05, polarisations=2)
SAMPLES = np.random.default_rng(1).integers(-100, 100, (64 * 12, 2), np.int8)


def powers(samples: np.ndarray) -> np.ndarray:
    """NumPy's ``[records, polarisations, channels]`` for frames of 64 and records of 4."""
    transform = np.fft.fft if samples.dtype.kind == "c" else np.fft.rfft
    return (abs(transform(samples.T.reshape(2, -1, 4, 64))) ** 2).sum(axis=2).transpose(1, 0, 2)


def test_plain_samples_of_any_layout_and_type_give_numpys_spectra(device: str) -> None:
    for samples in (SAMPLES, SAMPLES.tobytes(), SAMPLES.view(np.uint8), *disguises(SAMPLES.astype(np.int16))):
        spectra = spectrometer.run(samples, 64, 4, polarisations=2, device=device).records.spectra
        np.testing.assert_allclose(spectra[:, :, 0], powers(SAMPLES), rtol=1e-4, atol=1)


def test_a_shape_gives_the_polarisations_or_is_refused() -> None:
    expected = spectrometer.run(SAMPLES, 64, 4, device="cpu").records.spectra
    for same in (SAMPLES.tolist(), SAMPLES[..., None], SAMPLES[None], SAMPLES.reshape(12, 64, 2)):
        np.testing.assert_array_equal(spectrometer.run(same, 64, 4, device="cpu").records.spectra, expected)
    assert len(spectrometer.run(SAMPLES[:, 0].reshape(12, 64), 64, 4).records) == 3
    for wrong in (SAMPLES.reshape(-1, 3), SAMPLES.reshape(-1, 2, 2), SAMPLES.reshape(-1, 2, 4)):
        with pytest.raises(ValueError, match="choose one stream"):
            spectrometer.run(wrong, 64, 4)
    with pytest.raises(ValueError, match="choose one stream"):
        Spectrometer(Config(64, 4)).push(SAMPLES)
    with pytest.raises(TypeError, match="must be bytes"):
        spectrometer.run(np.zeros(DIGITISER.config(2, 1).block_bytes, np.int16), 64, 4, header=DIGITISER.header)


def test_data_that_are_called_pinned_give_the_same_records(device: str) -> None:
    data = np.tile(SAMPLES[:, 0], 2048)
    plain, pinned = (Spectrometer(Config(64, 512), device=device).push(data, pinned=flag) for flag in (False, True))
    np.testing.assert_array_equal(pinned.spectra, plain.spectra)


def test_complex_samples_give_numpys_spectra(device: str) -> None:
    samples = SAMPLES + 1j * SAMPLES[::-1]
    spectra = spectrometer.run(samples, 64, 4, device=device).records.spectra
    np.testing.assert_allclose(spectra[:, :, 0], np.fft.fftshift(powers(samples), -1), rtol=1e-4, atol=1)


def test_files_memory_and_blocks_give_the_commands_records(tmp_path: Path) -> None:
    DIGITISER.write(tmp_path / "in.dada", 3)
    command(
        "spectrometer", "run", tmp_path / "in.dada", "-o", tmp_path / "a.dada", "-n", 256, "-a", 100, "-f", "Stokes"
    )
    options = {"detection": "stokes", "device": "cpu"}
    spectra = spectrometer.run(tmp_path / "in.dada", 256, 100, output=tmp_path / "b.dada", keep_records=True, **options)
    assert spectra.files == [tmp_path / "b.dada"]
    assert (tmp_path / "a.dada").read_bytes() == (tmp_path / "b.dada").read_bytes()
    assert spectra.records.frames.tolist() == [100] * 7 + [68]
    assert spectra.config == DIGITISER.config(256, 100, detection="stokes")
    assert spectra.frequencies[[0, -1]].tolist() == [0, 1600]

    blocks, seen = [DIGITISER.block(index) for index in range(3)], []
    data = np.append(blocks, np.zeros(5, np.uint8))
    assert (
        spectrometer.run(data, 256, 100, header=DIGITISER.header, on_record=seen.append, **options).leftover_bytes == 5
    )
    stream = Spectrometer(repickled(spectra.config), device="cpu")
    for records in (Records.join(seen), Records.join([*map(stream.push, blocks), stream.finish()])):
        np.testing.assert_array_equal(records.spectra, spectra.records.spectra)
        np.testing.assert_array_equal(records.samples, spectra.records.samples)
    assert stream.totals == spectra.totals
    assert "8 records of 129 channels" in repr(repickled(spectra))
    assert has_data(spectra.plot())
    assert has_data(spectra.records.plot())


def test_the_simulations_defaults_are_the_commands(tmp_path: Path) -> None:
    command("spectrometer", "simulate", "-o", tmp_path / "a.dada", "--blocks", 1)
    assert (tmp_path / "a.dada").read_bytes() == Simulation().header + Simulation().block(0).tobytes()


def test_the_diode_gives_the_system_temperature(device: str) -> None:
    digitiser = Simulation(diode_power=0.1, tones=())
    spectra = spectrometer.run(digitiser.block(0), 64, 1 << 16, header=digitiser.header, device=device)
    assert spectra.system_temperature(4.0) == pytest.approx([40], rel=0.05)
    assert spectra.system_temperature(4.0, by_channel=True).shape == (1, 33)


def test_quantised_powers_are_those_of_an_eight_bit_file(tmp_path: Path) -> None:
    options = {"header": DIGITISER.header, "output": tmp_path / "out.dada", "levels": (16, 10), "keep_records": True}
    quantised = spectrometer.run(DIGITISER.block(0), 64, 1024, **options).records.quantised(16, 10)
    assert len(np.unique(quantised)) > 20
    assert all(spectrum.tobytes() in (tmp_path / "out.dada").read_bytes() for spectrum in quantised.reshape(-1, 33))


@pytest.fixture
def ring() -> Iterator[Ring]:
    with private_ring(DIGITISER.config(2, 1).block_bytes) as ring:
        yield ring


def test_a_ring_gives_the_records_of_its_data(ring: Ring, device: str) -> None:
    blocks = [DIGITISER.block(index) for index in range(6)]
    with ThreadPoolExecutor() as threads:
        writing = threads.submit(ring.write, DIGITISER.header, iter(blocks))
        live = spectrometer.run(ring, 256, 256, device=device)
        writing.result()
    stored = spectrometer.run(np.concatenate(blocks), 256, 256, header=DIGITISER.header, device=device)
    np.testing.assert_array_equal(live.records.spectra, stored.records.spectra)
    assert not live.writer_died

    ring.write({"NBIT": 8}, b"abc")
    assert ring.status().readers[0].headers_waiting == 1
    header, data, _ = ring.read()
    assert (header[:6], data.tobytes()) == (b"NBIT 8", b"abc")


def test_bad_input_names_its_cause(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="fft_length"):
        Config(63, 1)
    with pytest.raises(ValueError, match="fill is"):
        Config(64, 1, fill="mean")
    with pytest.raises(ValueError, match=r"data\[1\] is 200, not a whole number from -128 to 127"):
        spectrometer.run([0, 200], 2, 1)
    with pytest.raises(ValueError, match="10 bytes are less than one frame"):
        spectrometer.run(bytes(10), 64, 1)
    with pytest.raises(ValueError, match="last axis"):
        spectrometer.run(SAMPLES.T, 64, 1)
    stream = Spectrometer(Config(64, 1))
    with pytest.raises(ValueError, match="whole frames"):
        stream.push(bytes(100))
    with pytest.raises(ValueError, match="complex"):
        stream.push(np.ones(64, complex))
    assert stream.totals.samples == 0
    DIGITISER.write(tmp_path / "in.dada", 1)
    with pytest.raises(ValueError, match="would replace an input"):
        spectrometer.run(tmp_path / "in.dada", 64, 1, output=f"{tmp_path}/./in.dada")


def test_a_refused_first_push_leaves_the_device_open() -> None:
    stream = spectrometer.Spectrometer(spectrometer.Config(64, 1))
    with pytest.raises(ValueError, match="100"):
        stream.push(bytes(100))
    assert stream.device == "auto"
    stream.push(bytes(128))
    assert stream.device == "cpu"
