"""Arrays of PyTorch and CuPy on a GPU."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest

from quadriga import sbs, spectrometer

pytestmark = pytest.mark.gpu
RANDOM = np.random.default_rng(1)
WEIGHTS, SPIKES = RANDOM.random((25, 32), np.float32), RANDOM.integers(0, 25, (4, 50, 6, 6))
EPS_T = RANDOM.random(50, np.float32)


@pytest.fixture(params=["torch", "cupy"])
def library(request: pytest.FixtureRequest) -> SimpleNamespace:
    module = pytest.importorskip(request.param)
    torch = pytest.importorskip("torch")

    def stall(stream: Any) -> None:
        with torch.cuda.stream(stream if module is torch else torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(200_000_000)

    if module is torch:
        return SimpleNamespace(
            kind=torch.Tensor,
            up=lambda array: torch.tensor(array, device="cuda"),
            down=lambda array: array.cpu().numpy(),
            stream=torch.cuda.Stream,
            use=torch.cuda.stream,
            stall=stall,
            address=lambda array: array.data_ptr(),
        )
    return SimpleNamespace(
        kind=module.ndarray,
        up=module.asarray,
        down=module.asnumpy,
        stream=lambda: module.cuda.Stream(non_blocking=True),
        use=lambda stream: stream,
        stall=stall,
        address=lambda array: array.data.ptr,
    )


def test_any_layout_and_type_gives_the_result_on_the_gpu(library: SimpleNamespace) -> None:
    expected, up = sbs.update(WEIGHTS, SPIKES, EPS_T, device="cuda"), library.up
    offset: Callable[[np.ndarray], Any] = lambda array: up(np.append(array.flat[0], array))[1:].reshape(array.shape)  # noqa: E731
    for weights, spikes in (
        (up(WEIGHTS), up(SPIKES)),
        (WEIGHTS, up(SPIKES.astype(np.uint8))),
        (up(WEIGHTS), SPIKES),
        (up(WEIGHTS.T.astype(np.float64, order="C")).T, up(np.repeat(SPIKES, 2, 3).astype(np.int16))[..., ::2]),
        (offset(WEIGHTS), offset(SPIKES.astype(np.uint8))),
    ):
        h = sbs.update(weights, spikes, EPS_T)
        assert isinstance(h, library.kind)
        np.testing.assert_array_equal(library.down(h), expected)
    state = sbs.advance(None, up(WEIGHTS), up(SPIKES[:, :20]), EPS_T[:20])
    state = sbs.advance(state, up(WEIGHTS), up(SPIKES[:, 20:]), EPS_T[20:])
    np.testing.assert_allclose(library.down(state.h), expected, rtol=1e-3, atol=1e-6)
    assert sbs.update(up(WEIGHTS), up(SPIKES[:0]), EPS_T).shape[0] == 0
    with pytest.raises(ValueError, match=r"is 0\.5"):
        sbs.update(WEIGHTS, up(SPIKES * 0 + 0.5), EPS_T)
    with pytest.raises(ValueError, match="on cuda:0"):
        sbs.update(up(WEIGHTS), SPIKES, EPS_T, device="cpu")


def test_arrays_are_lent_without_a_copy(library: SimpleNamespace) -> None:
    from torch import from_dlpack

    from quadriga._arrays import space_of

    weights = library.up(WEIGHTS)
    space = space_of("auto", weights)
    assert from_dlpack(space.lend("weights", weights, "float32")).data_ptr() == library.address(weights)
    result, lent = space.empty([3], "float32")
    assert from_dlpack(lent).data_ptr() == library.address(result)


def test_a_call_waits_for_work_queued_on_the_current_stream(library: SimpleNamespace) -> None:
    late, weights, eps_t = library.up(SPIKES), library.up(WEIGHTS), library.up(EPS_T)
    spikes, stream = library.up(SPIKES * 0), library.stream()
    expected = library.down(sbs.update(weights, late, eps_t))
    with library.use(stream):
        # Compiling and allocating would wait for the stream by themselves, so they come first.
        spikes[...] = spikes * 1
        assert (library.down(sbs.update(weights, spikes, eps_t)) != expected).any()
        library.stall(stream)
        spikes[...] = late
        h = sbs.update(weights, spikes, eps_t)
    with library.use(library.stream()):
        np.testing.assert_array_equal(library.down(h), expected)


def test_images_on_the_gpu_get_the_same_scores(library: SimpleNamespace) -> None:
    network = sbs.Network.random(sbs.Architecture([sbs.Layer(1, 4, 12, 50)]), low=0)
    classifier, following = sbs.Classifier(network, device="cuda"), sbs.Classifier(network)
    images = RANDOM.integers(0, 256, (5, 12, 12), np.uint8)
    for given in (images, images / np.float32(255)):
        np.testing.assert_array_equal(classifier.classify(library.up(given)).scores, classifier.classify(given).scores)
        following.classify(library.up(given))
        assert following.device == "cuda:0"


def test_spectra_stay_on_the_gpu(library: SimpleNamespace) -> None:
    samples = RANDOM.integers(-100, 100, 256 * 11, np.int8)
    expected = spectrometer.run(samples, 256, 4, device="cpu").records.spectra
    unaligned = library.up(np.append(np.int8(0), samples))[1:]
    for data in (library.up(samples), library.up(samples.astype(np.float32)), unaligned):
        stream = spectrometer.Spectrometer(spectrometer.Config(256, 4))
        parts = [stream.push(data), stream.finish(), stream.finish()]
        assert all(isinstance(part.spectra, library.kind) for part in parts)
        np.testing.assert_allclose(spectrometer.Records.join(parts).spectra, expected, rtol=1e-3, atol=1)
