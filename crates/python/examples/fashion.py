"""Trains a Spike-by-Spike network on Fashion-MNIST, and draws what it confuses.

By default a small network sees a part of the data, which takes seconds on a CPU. With --full the network of
pytorch-sbs sees all of it, which wants a GPU.
"""

import argparse

from quadriga import sbs

CLASSES = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist", help="the folder of the four IDX files")
parser.add_argument("--full", action="store_true")
parser.add_argument("--epochs", type=int, default=2)
arguments = parser.parse_args()

train, test = sbs.Dataset.read(arguments.data, "train"), sbs.Dataset.read(arguments.data, "test")
if arguments.full:
    architecture, settings = sbs.Architecture.mnist(), sbs.Settings(augmentation=sbs.Augmentation.full())
else:
    train, test = (train.images[:6000], train.labels[:6000]), (test.images[:1000], test.labels[:1000])
    stages = [sbs.Layer(1, 16, kernel=6, spikes=200, stride=3), sbs.Layer(16, 10, kernel=7, spikes=1500)]
    architecture = sbs.Architecture(stages, crop=2)
    settings = sbs.Settings(batch_size=50, batches_per_update=1, learning_rate=0.1, augmentation=None)

trainer = sbs.Trainer(architecture, train, settings=settings)
trainer.fit(arguments.epochs, progress=True)
predictions = sbs.Classifier(trainer.network()).classify(*test, progress=True)
print(trainer, predictions, sep="\n")

figure = predictions.plot()
figure.axes[1].set_yticks(range(10), CLASSES)
figure.savefig("fashion.png", dpi=150)
