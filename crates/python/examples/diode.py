"""Calibrates a spectrum in kelvin with a noise diode of known temperature that switches 5000 times a second."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from quadriga import spectrometer

DIODE_KELVIN, SYSTEM_KELVIN = 6.0, 30.0

# A telescope would supply the recording. This one has a weak line of neutral hydrogen.
digitiser = spectrometer.Simulation(diode_power=DIODE_KELVIN / SYSTEM_KELVIN, tones=[(1420.405752, 0.03)])
with tempfile.TemporaryDirectory() as folder:
    recording = Path(folder, "voltages.dada")
    digitiser.write(recording, blocks=6)
    spectra = spectrometer.run(recording, fft_length=1024, accumulate=4096, progress=True)

[measured] = spectra.system_temperature(DIODE_KELVIN)
print(spectra)
print(f"system temperature: measured {measured:.2f} K, simulated {SYSTEM_KELVIN} K")

band = slice(spectra.first_channel, -1)
off, on = spectra.mean[0, :, band]
kelvin_per_unit = DIODE_KELVIN / np.mean(on - off)

figure, axes = pyplot.subplots(figsize=(9, 4), layout="constrained")
for name, power in (("diode on", on), ("diode off", off)):
    axes.plot(spectra.frequencies[band], power * kelvin_per_unit, linewidth=0.8, label=name)
axes.axhline(measured, color="black", linestyle=":", label=f"system: {measured:.1f} K")
axes.set(xlabel="frequency (MHz)", ylabel="temperature (K)")
axes.legend()
figure.savefig("diode.png", dpi=150)
