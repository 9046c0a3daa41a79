"""Arrays of any library, layout and numeric type, as the native module takes them.

It takes contiguous NumPy arrays on the host, and DLPack capsules of contiguous tensors on a GPU.
PyTorch and CuPy are never imported here: whoever has one of their arrays has imported them.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Path: TypeAlias = str | os.PathLike[str]
Array: TypeAlias = Any
"""Whatever NumPy can make an array of, or an array of PyTorch or CuPy."""

_DLPACK_CUDA = (2, 13)
# `dtype.name` takes longer than a small job.
_NAMES = {np.dtype(name): name for name in ("int8", "uint8", "uint16", "int32", "int64", "float32")}


def _is_torch(array: object) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(array, torch.Tensor)


def _is_cupy(array: object) -> bool:
    return (cupy := sys.modules.get("cupy")) is not None and isinstance(array, cupy.ndarray)


def _is_other_gpu_array(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _DLPACK_CUDA


def to_numpy(array: Array) -> NDArray[Any]:
    """The values on the host, in their own type. A host array is not copied."""
    if type(array) is np.ndarray:
        return array
    if isinstance(array, np.ndarray) and np.ma.is_masked(array):
        raise ValueError("an array has masked values: say what they stand for with its method `filled`")
    if _is_torch(array):
        array = array.float() if array.is_floating_point() and array.element_size() < 4 else array
        array = array.numpy(force=True)
    elif _is_cupy(array):
        array = array.get()
    elif hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        array = np.from_dlpack(array)
    return np.asarray(array)


def _is_same(values: NDArray[Any], whole: NDArray[Any]) -> bool:
    """Whether the values have survived their conversion to whole numbers."""
    if not values.size or np.can_cast(values.dtype, whole.dtype):
        return True
    if values.dtype.kind == "f":
        return bool((whole == values).all())
    limits = np.iinfo(whole.dtype)
    return limits.min <= int(values.min()) and int(values.max()) <= limits.max


def host(name: str, array: Array, dtype: str) -> NDArray[Any]:
    """A contiguous host array of ``dtype``. Reals are rounded; whole numbers must fit exactly."""
    values = to_numpy(array)
    if values.dtype != dtype:
        # A table's columns of mixed types arrive as objects.
        values = np.array(values.tolist()) if values.dtype == object else values
        if values.dtype.kind not in "biuf":
            raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
        with np.errstate(invalid="ignore", over="ignore"):
            converted: NDArray[Any] = values.astype(dtype, order="C")
        if converted.dtype.kind != "f" and not _is_same(values, converted):
            limits, at = np.iinfo(converted.dtype), np.argwhere(np.atleast_1d(converted != values))[0].tolist()
            value = np.atleast_1d(values)[tuple(at)]
            raise ValueError(f"{name}{at} is {value}, not a whole number from {limits.min} to {limits.max}")
        return converted
    flags = values.flags
    return values if flags.c_contiguous and flags.aligned else values.copy()


def indices(name: str, array: Array, dtype: str = "uint32") -> NDArray[Any]:
    """A list of whole numbers. A mask or a table is refused, since it would be misread."""
    array = to_numpy(sorted(array) if isinstance(array, set | frozenset) else array)
    if array.dtype.kind == "b" or (array.ndim > 1 and array.size != len(array)):
        raise ValueError(f"{name} must be a list of whole numbers, not {array.dtype} of shape {array.shape}")
    return host(name, array, dtype).reshape(-1)


def reals(name: str, array: Array) -> list[float]:
    """One number or several, as a list."""
    return list(host(name, list(array) if isinstance(array, Iterator) else array, "float64").reshape(-1).tolist())


class Space:
    """Where a call runs, and which library its arrays are from. This one is for NumPy."""

    is_on_gpu = False
    library: Any = np
    _names: Mapping[Any, str] = _NAMES

    def __init__(self, device: str) -> None:
        self.device = device

    @property
    def stream(self) -> int | None:
        """The stream on which that library now queues its work, if the arrays are on a GPU."""
        return None

    def typed(self, name: str, array: Array, dtype: str) -> Array:
        """An array of this space, contiguous and as ``dtype``."""
        return host(name, array, dtype)

    def lend(self, name: str, array: Array, dtype: str) -> object:
        """The array as ``dtype``, for the native module."""
        return host(name, array, dtype)

    def dtype(self, array: Array) -> str:
        """NumPy's name for the type of its elements, or "" for a list."""
        dtype = getattr(array, "dtype", "")
        return self._names.get(dtype) or str(dtype).removeprefix("torch.")

    def empty(self, shape: list[int], dtype: str) -> tuple[Array, object]:
        """A new array, and what lends it."""
        array = np.empty(shape, dtype)
        return array, array

    def copy(self, name: str, array: Array) -> tuple[Array, object]:
        """A float32 copy, and what lends it."""
        values = host(name, array, "float32")
        copy, lent = self.empty(list(values.shape), "float32")
        np.copyto(to_numpy(lent), values)
        return copy, lent


class _TorchHost(Space):
    def empty(self, shape: list[int], dtype: str) -> tuple[Array, object]:
        array = np.empty(shape, dtype)
        return sys.modules["torch"].from_numpy(array), array


class _Gpu(Space):
    """Arrays on the GPU stay there. Any that are on the host are uploaded by the engine."""

    is_on_gpu = True

    def _is_ready(self, array: Array, dtype: str) -> bool:
        """Whether it is one of this library's, contiguous and of that type."""
        raise NotImplementedError

    def _adopt(self, array: Array) -> Array | None:
        """A GPU array as one of this library's, without a copy; None for a host array."""
        raise NotImplementedError

    def _dense(self, array: Array, dtype: str) -> Array:
        """A contiguous copy on the GPU."""
        raise NotImplementedError

    def _capsule(self, array: Array) -> object:
        raise NotImplementedError

    def typed(self, name: str, array: Array, dtype: str) -> Array:
        if self._is_ready(array, dtype):
            return array
        if (given := self.dtype(array)).startswith("complex"):
            raise TypeError(f"{name} must hold real numbers, not {given}")
        converted = self._dense(array, dtype)
        if dtype not in (given, "float32") and bool((converted != array).any()):
            host(name, array, dtype)  # It names the element.
        return converted

    def lend(self, name: str, array: Array, dtype: str) -> object:
        if self._is_ready(array, dtype):
            return self._capsule(array)
        own = self._adopt(array)
        return host(name, array, dtype) if own is None else self._capsule(self.typed(name, own, dtype))

    def copy(self, name: str, array: Array) -> tuple[Array, object]:
        own = self._adopt(array)
        copy = self._dense(host(name, array, "float32") if own is None else own, "float32")
        return copy, self._capsule(copy)


class _TorchGpu(_Gpu):
    def __init__(self, index: int) -> None:
        self.library = torch = sys.modules["torch"]
        self.device, self._index, self._device = f"cuda:{index}", index, torch.device("cuda", index)
        self._types = {name: getattr(torch, name) for name in _NAMES.values()}
        self._names = {dtype: name for name, dtype in self._types.items()}

    @property
    def stream(self) -> int:
        # Triton and Inductor make this call too: `cuda.current_stream` takes as long as a small kernel.
        return self.library._C._cuda_getCurrentRawStream(self._index)  # type: ignore[no-any-return]

    def _is_ready(self, array: Array, dtype: str) -> bool:
        is_own = isinstance(array, self.library.Tensor) and array.is_cuda
        return is_own and array.dtype is self._types[dtype] and array.is_contiguous()

    def _adopt(self, array: Array) -> Array | None:
        if isinstance(array, self.library.Tensor):
            return array if array.is_cuda else None
        return self.library.from_dlpack(array) if _is_other_gpu_array(array) else None

    def _dense(self, array: Array, dtype: str) -> Array:
        tensor = self.library.as_tensor(array).detach()
        return self.library.empty(tensor.shape, dtype=self._types[dtype], device=self._device).copy_(tensor)

    def _capsule(self, array: Array) -> object:
        return self.library.to_dlpack(array)

    def empty(self, shape: list[int], dtype: str) -> tuple[Array, object]:
        tensor = self.library.empty(shape, dtype=self._types[dtype], device=self._device)
        return tensor, self._capsule(tensor)


class _CupyGpu(_Gpu):
    def __init__(self, index: int) -> None:
        self.library = cupy = sys.modules["cupy"]
        self.device, self._index = f"cuda:{index}", index
        self._current_stream = cupy.cuda.get_current_stream

    @property
    def stream(self) -> int:
        return self._current_stream(self._index).ptr  # type: ignore[no-any-return]

    def _is_ready(self, array: Array, dtype: str) -> bool:
        return isinstance(array, self.library.ndarray) and _NAMES.get(array.dtype) == dtype and array.flags.c_contiguous

    def _adopt(self, array: Array) -> Array | None:
        if isinstance(array, self.library.ndarray):
            return array
        if not _is_other_gpu_array(array):
            return None
        with self.library.cuda.Device(self._index):
            return self.library.from_dlpack(array.detach() if _is_torch(array) else array)

    def _dense(self, array: Array, dtype: str) -> Array:
        with self.library.cuda.Device(self._index):
            return self.library.array(array, dtype, order="C")

    def _capsule(self, array: Array) -> object:
        # -1 asks for no ordering: the call waits for `self.stream`, once for all its arrays.
        return array.__dlpack__(stream=-1)

    def empty(self, shape: list[int], dtype: str) -> tuple[Array, object]:
        with self.library.cuda.Device(self._index):
            array = self.library.empty(shape, dtype)
        return array, self._capsule(array)


_torch_gpu, _cupy_gpu = cache(_TorchGpu), cache(_CupyGpu)


def space_of(device: str, *arrays: Array) -> Space:
    """The space of the first array that is on a GPU, or else of the first."""
    for array in arrays:
        if array is None or type(array) is np.ndarray:
            continue
        space: Space
        if _is_torch(array):
            if not array.is_cuda:
                continue
            space = _torch_gpu(array.get_device())
        elif _is_cupy(array):
            space = _cupy_gpu(array.device.id)
        elif _is_other_gpu_array(array):
            raise TypeError(f"pass a {type(array).__name__} through torch.from_dlpack or cupy.from_dlpack")
        else:
            continue
        if device.lower() not in ("auto", "cuda", space.device):
            raise ValueError(f"the arrays are on {space.device}, but the job is to run on {device}")
        return space
    return _TorchHost(device) if _is_torch(arrays[0]) else Space(device)
