import copy
import multiprocessing
import os
from multiprocessing.synchronize import Barrier
from pathlib import Path

import numpy as np
import pytest

from quadriga import sbs
from support import repickled

torch = pytest.importorskip("torch")
from quadriga.sbs.torch import SbSLayer  # noqa: E402


def model() -> torch.nn.Module:
    torch.manual_seed(1)
    return torch.nn.Sequential(
        torch.nn.Conv2d(1, 2, 1),
        torch.nn.Softplus(),
        SbSLayer(2, 8, [12, 12], [5, 5], 100, w_trainable=True),
        torch.nn.AvgPool2d(2),
        torch.nn.Flatten(),
        torch.nn.Linear(128, 4),
    )


def batch(count: int, device: str = "cpu") -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = sbs.Dataset.patterns(count, classes=4)
    return torch.tensor(images, device=device), torch.tensor(labels.astype(np.int64), device=device)


def test_layers_alone_learn_under_an_ordinary_optimiser(device: str) -> None:
    torch.manual_seed(1)
    layers = torch.nn.Sequential(
        SbSLayer(1, 8, [12, 12], [5, 5], 100, w_trainable=True),
        torch.nn.AvgPool2d(2),
        SbSLayer(8, 4, [4, 4], [4, 4], 200, w_trainable=True),
        torch.nn.Flatten(),
    ).to(device)
    (images, labels), optimiser = batch(64, device), torch.optim.Adam(layers.parameters(), 0.002)
    for _ in range(40):
        optimiser.zero_grad()
        torch.nn.functional.nll_loss(layers(images).log(), labels).backward()
        optimiser.step()
    assert (layers(images).argmax(1) == labels).float().mean() > 0.8
    assert layers[0].weights.min() >= 0
    torch.testing.assert_close(layers[0].weights.sum(0), torch.ones(8, device=device))


def test_gradients_reach_the_layers_around_it(device: str) -> None:
    network, (images, labels) = model().to(device), batch(8, device)
    torch.nn.functional.cross_entropy(network(images), labels).backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in network.parameters())


def test_autograd_gives_the_engines_gradients(device: str) -> None:
    layer = SbSLayer(2, 5, [6, 6], [3, 2], 30, strides=[2, 1], w_trainable=True, disable_scale_grade=False)
    image = torch.rand(3, 6, 6, 2, dtype=torch.float64, device=device).permute(0, 3, 1, 2).requires_grad_()
    h = layer.to(device)(image)
    grad_h = torch.randn_like(h)
    h.backward(grad_h)
    arrays = [tensor.numpy(force=True) for tensor in (image, layer.weights, h, grad_h / grad_h.abs().max())]
    of_input, of_weights = sbs.backward(layer.layer, *arrays, device="cpu")
    np.testing.assert_allclose(image.grad.cpu(), of_input, rtol=1e-3, atol=1e-5)
    layer.update_pre_care()
    np.testing.assert_allclose(layer.weights.grad.cpu(), of_weights / (3 * 2 * 5), rtol=1e-3, atol=1e-5)


def test_a_seed_fixes_the_spikes_of_every_copy() -> None:
    network, (images, _) = model(), batch(2)
    results = []
    for same in (network, network, copy.deepcopy(network), repickled(network)):
        torch.manual_seed(2)
        results.append(same(images))
    assert all(torch.equal(result, results[0]) for result in results)
    assert not torch.equal(network(images), results[0])
    assert set(network[2].state_dict()) == {"_weights", "_last_grad_scale"}


def test_host_tensors_come_back_as_tensors() -> None:
    weights = torch.tensor([[0.75, 0.25], [0.25, 0.75]], dtype=torch.bfloat16, requires_grad=True)
    h = sbs.update(weights, torch.zeros(1, 1, 1, 1, dtype=torch.int16), torch.ones(1))
    torch.testing.assert_close(h.flatten(), torch.tensor([0.625, 0.375]))


def gradients(network: torch.nn.Module, share: slice) -> list[torch.Tensor]:
    images, labels = batch(8)
    for _ in range(2):
        network.zero_grad()
        torch.nn.functional.cross_entropy(network(images[share]), labels[share]).backward()
        found = [parameter.grad.clone() for parameter in network.parameters()]
        with torch.no_grad():
            for parameter in network.parameters():
                parameter -= 0.01 * parameter.grad
    return found


def rank_main(rank: int, folder: Path, saved: Barrier) -> None:
    torch.distributed.init_process_group("gloo", init_method=(folder / "meet").as_uri(), rank=rank, world_size=2)
    shared = torch.nn.parallel.DistributedDataParallel(model())
    torch.save(gradients(shared, slice(4 * rank, 4 * rank + 4)), folder / f"{rank}.pt")
    saved.wait()
    # Gloo's threads take the GIL to free finished work. An orderly exit races with that, and PyTorch then
    # aborts or hangs, whatever the model.
    os._exit(0)


def test_two_processes_train_as_one_with_their_whole_batch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    saved = multiprocessing.get_context("spawn").Barrier(2)
    torch.multiprocessing.spawn(rank_main, (tmp_path, saved), nprocs=2)
    expected = gradients(model(), slice(None))
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, rtol=1e-3, atol=1e-5)
