from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from quadriga import sbs
from support import CRATES, command, disguises, has_data, repickled

CASES = CRATES / "sbs/tests/data"
SMALL = sbs.Architecture([sbs.Layer(1, 8, 5, 100), sbs.AveragePooling(2), sbs.Layer(8, 4, 3, 200)], crop=1)
QUICK = sbs.Settings(batch_size=20, batches_per_update=1, learning_rate=0.1)


def update_case(name: str) -> tuple[dict[str, object], np.lib.npyio.NpzFile]:
    case = np.load(CASES / f"{name}.npz")
    arguments = {key: case[key] for key in ("weights", "spikes", "eps_t", "eps_xy", "h_init") if key in case}
    return arguments | {"forgetting": case["forgetting_offset"].item()}, case


@pytest.mark.parametrize("name", ["h2_negative", "h33_forgetting"])
def test_updates_match_pytorch_sbs(name: str, device: str) -> None:
    arguments, case = update_case(name)
    np.testing.assert_allclose(sbs.update(**arguments, device=device), case["h"], rtol=1e-3, atol=1e-6)
    ended = sbs.update(**arguments, negative="end", device=device)
    np.testing.assert_allclose(ended, case["h_stop"], rtol=1e-3, atol=1e-6)


def test_a_train_in_pieces_gives_the_whole(device: str) -> None:
    arguments, case = update_case("h33_forgetting")
    state = None
    for piece in (slice(0, 7), slice(7, None)):
        part = {"spikes": case["spikes"][:, piece], "eps_t": case["eps_t"][piece]}
        state = sbs.advance(state, **arguments | part, device=device)
    np.testing.assert_allclose(state.h, case["h"], rtol=1e-3, atol=1e-6)


def test_arrays_of_any_layout_and_type_give_the_same_h() -> None:
    random = np.random.default_rng(1)
    weights, spikes = random.random((5, 3), np.float32), random.integers(0, 5, (2, 9, 3, 4))
    eps_t = random.random(9, np.float32)
    expected = sbs.update(weights, spikes, eps_t, device="cpu")
    for arrays in zip(disguises(weights), disguises(spikes), disguises(eps_t), strict=True):
        np.testing.assert_array_equal(sbs.update(*arrays, device="cpu"), expected)
    for dtype in ("int8", "uint8", "int16", "uint16", "int32", "uint64", "float16"):
        np.testing.assert_array_equal(sbs.update(weights, spikes.astype(dtype), eps_t, device="cpu"), expected)


def test_a_layer_matches_pytorch_sbs(device: str) -> None:
    case = np.load(CASES / "layer.npz")
    window = {key: case[key] for key in ("kernel", "stride", "dilation", "padding")}
    patches = sbs.unfold(case["image"], **window, device=device)
    np.testing.assert_array_equal(patches, case["patches"])
    np.testing.assert_array_equal(sbs.spikes_from_uniforms(patches, case["uniform"], device=device), case["spikes"])
    layer = sbs.Layer(3, case["weights"].shape[1], spikes=60, **window)
    gradients = sbs.backward(layer, case["image"], case["weights"], case["h"], case["grad_h"], device=device)
    for found, name in zip(gradients, ("grad_image", "grad_weights"), strict=True):
        np.testing.assert_allclose(found, case[name], atol=1e-4 * abs(case[name]).max())

    spikes = sbs.draw_spikes(layer, case["image"], seed=4, device=device)
    expected = sbs.update(case["weights"], spikes, np.arange(1, 61) ** -0.5, device=device)
    h = sbs.forward(layer, case["image"], case["weights"], seed=4, device=device)
    np.testing.assert_allclose(h, expected, rtol=1e-3, atol=1e-6)


def test_a_batch_that_runs_in_pieces_gives_what_its_images_give_alone() -> None:
    # Each call is about half a second of one core.
    layer, random = sbs.Layer(2, 128, 1, 1 << 17), np.random.default_rng(1)
    images, weights = random.random((256, 2, 1, 1), np.float32), random.random((2, 128), np.float32)
    h = sbs.forward(layer, images, weights, first_image=5, device="cpu")
    np.testing.assert_array_equal(h[-1:], sbs.forward(layer, images[-1:], weights, first_image=260, device="cpu"))

    spikes, eps_t = random.integers(0, 2, (256, 1 << 17, 1, 1), np.uint8), np.full(1 << 17, 1e-4)
    start = sbs.advance(None, weights, spikes[:, :5], eps_t, device="cpu")
    whole = sbs.advance(start, weights, spikes, eps_t, device="cpu")
    alone = sbs.advance(sbs.State(start.h[-1:], start.scale[-1:]), weights, spikes[-1:], eps_t, device="cpu")
    np.testing.assert_array_equal(whole.h[-1:], alone.h)
    spikes[255, 0] = 2
    with pytest.raises(ValueError, match=r"spikes\[255, 0, 0, 0\]"):
        sbs.update(weights, spikes, eps_t, device="cpu")


def test_training_learns_and_resumes(tmp_path: Path, device: str) -> None:
    train, test = sbs.Dataset.patterns(400, classes=4), sbs.Dataset.patterns(100, classes=4, seed=1)
    trainer, twin = (sbs.Trainer(SMALL, train, test, settings=QUICK, device=device) for _ in range(2))
    trainer.fit(2, checkpoint=tmp_path / "checkpoint.npz")
    twin.resume(tmp_path / "checkpoint.npz")
    history = trainer.fit(2)
    assert twin.fit(2) == history == repickled(history)
    assert history[-1].test_accuracy > 0.6
    assert has_data(history.plot())
    assert trainer.augmented(0, 3).shape == (3, 100)

    predictions = sbs.Classifier(repickled(trainer.network()), device=device).classify(*test)
    assert predictions.accuracy == (predictions.labels == test.labels).mean() > 0.6
    assert predictions.confusion.sum() == 100
    assert "accuracy" in repr(repickled(predictions))
    assert has_data(predictions.plot())


def test_images_of_any_layout_and_scale_get_the_same_scores() -> None:
    pixels = np.random.default_rng(2).integers(0, 256, (3, 3, 6, 6), np.uint8)
    network = sbs.Network.random(sbs.Architecture([sbs.OnOff(), sbs.NnmfLayer(6, 4, 6, rounds=3)]), low=0)
    classifier, scaled = sbs.Classifier(network, device="cpu"), pixels / np.float32(255)
    expected = classifier.classify(scaled).scores
    for images in (*disguises(scaled), pixels, pixels.transpose(0, 2, 3, 1)):
        np.testing.assert_array_equal(classifier.classify(images).scores, expected)


def test_files_are_those_of_the_command(tmp_path: Path) -> None:
    command("sbs", "init", tmp_path / "preset")
    assert sbs.Config.read(tmp_path / "preset").settings == sbs.Settings()
    config = sbs.Config.read(tmp_path / "preset")
    config = replace(config, architecture=SMALL, settings=replace(QUICK, loss="cross_entropy", plateau=None))
    config.write(tmp_path)
    again = repickled(sbs.Config.read(tmp_path))
    assert again.settings == config.settings
    assert [stage.kernel for stage in again.architecture.stages] == [5, 2, 3]

    data, network = sbs.Dataset.patterns(10, classes=4), sbs.Network.random(SMALL, 1, low=0)
    data.write(tmp_path, "test")
    network.save(tmp_path / "weights")
    images = tmp_path / "TestPatternStorage.npy"
    found = command("sbs", "infer", "--config", tmp_path, "--weights", tmp_path / "weights", "--images", images)
    classifier = sbs.Classifier(sbs.Network.load(tmp_path / "weights", SMALL), device="cpu")
    assert classifier.classify(images).labels.tolist() == found["predictions"]
    np.testing.assert_array_equal(sbs.Dataset.read(tmp_path, "test").labels, data.labels)


def test_bad_input_names_the_tensor_and_the_index() -> None:
    weights, spikes, eps_t = np.ones((3, 2)), np.zeros((1, 2, 1, 1)), np.ones(2)
    for wrong, message in ((3, r"spikes\[0, 1, 0, 0\] is not below"), (0.5, r"spikes\[0, 1, 0, 0\] is 0.5")):
        spikes[0, 1] = wrong
        with pytest.raises(ValueError, match=message):
            sbs.update(weights, spikes, eps_t)
    with pytest.raises(TypeError, match="weights must hold real numbers"):
        sbs.update(weights * 1j, [[[[0]]]], eps_t)
    with pytest.raises(ValueError, match="learning is 'Local'"):
        sbs.Layer(3, 2, learning="Local")
    with pytest.raises(ValueError, match="four axes"):
        sbs.forward(sbs.Layer(3, 2), np.ones((3, 4, 4)), weights)
    with pytest.raises(ValueError, match=r"layer 0: weights has the shape \[8, 25\]"):
        sbs.Classifier(sbs.Network(SMALL, {0: np.ones((8, 25))}))
    with pytest.raises(ValueError, match="layer 2"):
        sbs.Classifier(sbs.Network(SMALL, {0: np.ones((25, 8))}))


def test_a_batch_trains_on_the_spikes_that_it_is_given() -> None:
    def loss(spike: int) -> float:
        data = sbs.Dataset(np.ones((2, 3, 3)), [0, 0])
        trainer = sbs.Trainer(sbs.Architecture([sbs.Layer(1, 2, 3, 50)], crop=0), data, device="cpu")
        return trainer.batch(0, 2, [np.full((2, 50, 1, 1), spike)])

    # Without a spike h stays at (1/2, 1/2): the loss is (0.5 * 0.5 + ln 2) / 1.5.
    assert loss(-1) == pytest.approx((0.25 + np.log(2)) / 1.5, rel=1e-5)
    assert loss(4) != loss(-1)
    with pytest.raises(ValueError, match="spikes"):
        loss(9)
