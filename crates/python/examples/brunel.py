"""Brunel's (2000) balanced network of 12,500 neurons in its asynchronous irregular state, as a raster."""

from quadriga import snn

EXCITATION, INHIBITION = 0.1, -0.5  # mV

network = snn.Network(seed=1, dt=0.1)
for name, size in (("E", 10_000), ("I", 2500)):
    network.add_population(name, "lif_delta", size, threshold=20.0, refractory_period=2.0)
    network.add_drive(name, weight=EXCITATION, rate=20_000)
for name in ("E", "I"):
    network.connect("E", name, in_degree=1000, weight=EXCITATION, delay=15)
    network.connect("I", name, in_degree=250, weight=INHIBITION, delay=15)

simulation = snn.Simulation(network)
simulation.run(1000)
simulation.take_recording()  # The first 100 ms are a transient.
simulation.run(2000, progress=True)

recording = simulation.recording()
print(simulation, recording, sep="\n")
recording.plot(neurons=50).savefig("brunel.png", dpi=150)
