"""A Spike-by-Spike layer for PyTorch models, with the arguments of pytorch-sbs's.

>>> import torch
>>> layer = SbSLayer(1, 8, [12, 12], [5, 5], 100, w_trainable=True)
>>> layer(torch.rand(4, 1, 12, 12)).shape
torch.Size([4, 8, 8, 8])
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ._layers import Layer
from ._operations import backward, forward

__all__ = ["SbSLayer"]

_LEAST_WEIGHT = 1e-5
"""Where a weight goes that an optimiser has made negative."""


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, weights: Tensor, module: "SbSLayer", labels: Tensor | None) -> Tensor:
        # Ranks often share a seed, so each numbers its images as a part of the whole batch.
        is_shared = torch.distributed.is_available() and torch.distributed.is_initialized()
        first = torch.distributed.get_rank() * len(input) if is_shared else 0
        seed = int(torch.randint(2**62, (), device="cpu"))
        number = module.layer_id % 2**32
        h: Tensor = forward(
            module.layer, input, weights, seed=seed, number=number, first_image=first, device=_device(input)
        )
        h = h.to(input.device, weights.dtype)
        ctx.save_for_backward(input, weights, h)
        ctx.module, ctx.layer, ctx.labels = module, module.layer, labels
        return h

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_h: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        (input, weights, h), module = ctx.saved_tensors, ctx.module
        wanted = ctx.needs_input_grad[0] and not module.skip_gradient_calculation, ctx.needs_input_grad[1]
        grad_h = module._scaled(grad_h)
        module._populations += h.numel() // h.shape[1]
        gradients = backward(
            ctx.layer, input, weights, h, grad_h, labels=ctx.labels, wanted=wanted, device=_device(input)
        )
        of_input, of_weights = (
            None if gradient is None else gradient.to(like.device)
            for gradient, like in zip(gradients, (input, weights), strict=True)
        )
        return of_input, of_weights, None, None


def _device(tensor: Tensor) -> str:
    return "auto" if tensor.is_cuda else "cpu"


class SbSLayer(torch.nn.Module):
    """Maps a non-negative ``[B, C, rows, columns]`` input to ``h``, ``[B, H, X, Y]``, on the input's device.

    Any optimiser can train it: before each forward pass, weights that have become negative are set to 1e-5
    and each column is scaled to sum to 1. Spikes follow from PyTorch's CPU generator, so
    ``torch.manual_seed`` fixes them.

    Args:
        number_of_input_neurons: C.
        number_of_neurons: H.
        input_size: Not needed: the layer takes any size that its kernel fits.
        forward_kernel_size: Rows and columns of each population's patch.
        number_of_spikes: T.
        epsilon_xy_intitial: A factor of the step size, if ``epsilon_xy_use`` is set.
        epsilon_0: Slot t has the step size ``epsilon_0 / sqrt(t + 1)``.
        weight_noise_range: What the first weights are drawn from.
        is_pooling_layer: Start from the weights of SbS pooling instead.
        w_trainable: Whether the weights get a gradient. As in pytorch-sbs, by default they do not.
        keep_last_grad_scale: Whether the gradient's scale grows to the greatest seen, until ``after_batch``.
        disable_scale_grade: Whether the gradient of ``h`` is left undivided by that scale.
        forgetting_offset: If it is not positive, nothing is forgotten.
        skip_gradient_calculation: Pass no gradient on to the input.
        default_dtype: That of the weights and of ``h``. The arithmetic is float32 whatever it is.
        cooldown_after_number_of_spikes: From this slot on, step sizes are divided by ``reduction_cooldown``.
        spike_full_layer_input_distribution: Draw the T spikes from the whole input, not for each population.
        local_learning: Train the weights to reconstruct the input, instead of by the loss.
        output_layer: With ``local_learning``, use the one-hot ``labels`` of ``forward`` in place of ``h``.

    ``number_of_cpu_processes``, ``gpu_tuning_factor`` and the ``force_*`` arguments tune pytorch-sbs without
    changing its results, and are ignored.
    """

    _last_grad_scale: Tensor

    def __init__(
        self,
        number_of_input_neurons: int,
        number_of_neurons: int,
        input_size: Sequence[int] | None,
        forward_kernel_size: int | Sequence[int],
        number_of_spikes: int,
        epsilon_xy_intitial: float = 0.1,
        epsilon_xy_use: bool = False,
        epsilon_0: float = 1.0,
        weight_noise_range: Sequence[float] = (0.0, 1.0),
        is_pooling_layer: bool = False,
        strides: int | Sequence[int] = (1, 1),
        dilation: int | Sequence[int] = (1, 1),
        padding: int | Sequence[int] = (0, 0),
        number_of_cpu_processes: int = 1,
        w_trainable: bool = False,
        keep_last_grad_scale: bool = False,
        disable_scale_grade: bool = True,
        forgetting_offset: float = -1.0,
        skip_gradient_calculation: bool = False,
        device: torch.device | str | None = None,
        default_dtype: torch.dtype | None = None,
        gpu_tuning_factor: int = 10,
        layer_id: int = -1,
        cooldown_after_number_of_spikes: int = -1,
        reduction_cooldown: float = 1.0,
        force_forward_h_dynamic_on_cpu: bool = True,
        spike_full_layer_input_distribution: bool = False,
        force_forward_spike_on_cpu: bool = False,
        force_forward_spike_output_on_cpu: bool = False,
        *,
        local_learning: bool = False,
        output_layer: bool = False,
    ) -> None:
        super().__init__()
        self.layer = Layer(
            number_of_input_neurons,
            number_of_neurons,
            forward_kernel_size,
            number_of_spikes,
            stride=strides,
            dilation=dilation,
            padding=padding,
            learning="local" if local_learning else "backprop",
            epsilon_0=epsilon_0 * (epsilon_xy_intitial if epsilon_xy_use else 1.0),
            cooldown_after=cooldown_after_number_of_spikes if cooldown_after_number_of_spikes >= 0 else None,
            cooldown_reduction=reduction_cooldown,
            forgetting=forgetting_offset,
            whole_layer=spike_full_layer_input_distribution,
        )
        self.layer_id, self.output_layer = layer_id, output_layer
        self.skip_gradient_calculation = skip_gradient_calculation
        self.keep_last_grad_scale, self.disable_scale_grade = keep_last_grad_scale, disable_scale_grade
        self._populations = 0

        if is_pooling_layer:
            weights = self.layer.pooling_weights()
        else:
            low, high = weight_noise_range
            weights = self.layer.random_weights(int(torch.randint(2**62, (), device="cpu")), low=low, high=high)
        dtype = default_dtype or torch.get_default_dtype()
        # These two have the names that they have in a state_dict of pytorch-sbs.
        self._weights = torch.nn.Parameter(torch.tensor(weights, dtype=dtype, device=device), w_trainable)
        self.register_buffer("_last_grad_scale", torch.tensor(-1.0, dtype=dtype, device=device))

    @property
    def weights(self) -> Tensor:
        """``[S, H]``. Assigning a tensor copies it, and scales each column to sum to 1."""
        return self._weights

    @weights.setter
    def weights(self, value: Tensor) -> None:
        if value.shape != self._weights.shape:
            raise ValueError(f"weights has the shape {list(value.shape)}, but needs {list(self._weights.shape)}")
        self._weights.data.copy_(value.detach())
        self.norm_weights()

    @property
    def number_of_spikes(self) -> int:
        """T. It can be changed between passes."""
        return self.layer.spikes

    @number_of_spikes.setter
    def number_of_spikes(self, spikes: int) -> None:
        self.layer = replace(self.layer, spikes=spikes)

    def forward(self, input: Tensor, labels: Tensor | None = None) -> Tensor:
        """Draws spikes from the input and returns ``h``. Only an ``output_layer`` uses ``labels``."""
        if self._weights.requires_grad:
            self._weights.data.masked_fill_(self._weights.data < 0, _LEAST_WEIGHT)
            self.norm_weights()
        labels = labels if self.output_layer else None
        h: Tensor = _Function.apply(input, self._weights, self, labels)  # type: ignore[no-untyped-call]
        return h

    def norm_weights(self) -> None:
        """Scales each column to sum to 1. One that does so but for rounding keeps its bits, and zeros become even."""
        weights = self._weights.data
        weights.masked_fill_(weights.sum(dim=0, keepdim=True) == 0, 1)
        sums = weights.sum(dim=0, keepdim=True)
        weights /= sums.masked_fill_((sums - 1).abs() <= 16 * torch.finfo(sums.dtype).eps, 1)

    def threshold_weights(self, threshold: float) -> None:
        """Raises every weight to at least ``threshold``."""
        self._weights.data.clamp_(min=threshold)

    def update_pre_care(self) -> None:
        """Before an optimiser's step: turns the weights' gradient from a sum over populations into their mean."""
        if self._weights.grad is not None and self._populations:
            self._weights.grad /= self._populations
        self._populations = 0

    def update_after_care(self, threshold_weight: float) -> None:
        """After an optimiser's step: scales the columns, raises weights to the threshold, and scales again."""
        if self._weights.requires_grad:
            self.threshold_weights(0.0)
            self.norm_weights()
            self.threshold_weights(threshold_weight)
            self.norm_weights()

    def after_batch(self, new_state: bool = False) -> None:
        """Freezes the gradient's scale, unless ``new_state`` says to go on measuring it."""
        self.keep_last_grad_scale = self.keep_last_grad_scale and new_state

    def _scaled(self, grad_h: Tensor) -> Tensor:
        if self.disable_scale_grade or not grad_h.numel():
            return grad_h
        scale = self._last_grad_scale
        if self.keep_last_grad_scale or scale <= 0:
            scale.copy_(torch.maximum(scale, grad_h.abs().max()))
        return grad_h / scale.masked_fill(scale <= 0, 1)

    def extra_repr(self) -> str:
        layer = self.layer
        return f"{layer.channels}, {layer.neurons}, kernel={layer.kernel}, spikes={layer.spikes}"
