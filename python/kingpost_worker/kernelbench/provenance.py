"""Tells whether PyTorch's own operators computed all of a solution's output.

The model is called with each operator intercepted, and a fingerprint is kept of each block of
memory as the operators leave it. A block that differs when it is next read was written by something
else, whatever that was: an extension, Triton, Numba, ctypes or NumPy. So was a block that no
operator made, unless a call on other inputs had one with the same values, which makes it a weight
or a constant. The operators pass that mark on, and the question is whether it reaches the output.
"""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from kingpost_worker.protocol.implementation import Case, problem_numbers
from kingpost_worker.user_code.compilers import compiling

from .problem import Problem, tensors_in

_OWN_NAMESPACES = {"aten", "prims", "mkl", "mkldnn", "onednn", "quantized", "_quantized"}
# These read no values from their first argument.
_OVERWRITING = {"copy_", "fill_", "zero_"}
_SAMPLED_BYTES = 4096
# A block is read whole only for a tensor that covers this much of it, so that a loop over its
# slices does not take quadratic time.
_LEAST_COVER = 1 / 16
_FILLER = 0x01


def only_calls_pytorch(model: Any, case: Case, device: Any) -> bool | None:
    """None if the model cannot be called with its operators intercepted."""
    assert case.model_file
    tracer = _Tracer()
    try:
        # These calls are slower than the kernel's own, so --timeout is not for them.
        with compiling(), torch.compiler.set_stance("force_eager"):
            problem = Problem(case.model_file, case.seed, problem_numbers(case))
            for draw in (0, 1):
                inputs = tree_map_only(torch.Tensor, lambda x: x.to(device), problem.draw(draw))
                is_foreign = tracer.call(model, inputs)
    except Exception:
        return None
    return not is_foreign


@dataclass(frozen=True)
class _Fingerprint:
    sample: bytes
    total: int | None

    @staticmethod
    def of(storage: Any, *, whole: bool) -> "_Fingerprint":
        content = _bytes_in(storage)
        sample = content[:: len(content) // _SAMPLED_BYTES | 1].cpu().numpy().tobytes()
        words = content[: len(content) // 8 * 8].view(torch.int64)
        return _Fingerprint(sample, int(words.sum()) if whole else None)

    def matches(self, other: "_Fingerprint") -> bool:
        totals = {self.total, other.total} - {None}
        return self.sample == other.sample and len(totals) <= 1


@dataclass
class _Block:
    fingerprint: _Fingerprint
    is_foreign: bool


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._blocks: WeakKeyDictionary[Any, _Block] = WeakKeyDictionary()
        # For tensors with no plain memory, such as sparse ones: whether each is foreign.
        self._opaque = WeakIdKeyDictionary()
        # The blocks and the numbers that no operator made, in the first call.
        self._constants: set[_Fingerprint | str] = set()
        self._gave_numbers = False
        self._is_first_call = True

    def call(self, model: Any, inputs: list[Any]) -> bool:
        """Whether any output is foreign. The first call only learns what is constant."""
        for tensor in tensors_in(inputs):
            self._write(tensor, is_foreign=False)
        with self, torch.jit.optimized_execution(False):
            outputs = tensors_in(model(*inputs))
        is_foreign = self._read_all(outputs)
        self._is_first_call = False
        return is_foreign

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operator.namespace not in _OWN_NAMESPACES:
            return self._look_inside(operator, args, kwargs)
        name, formals = operator.overloadpacket.__name__, operator._schema.arguments
        if (operator.is_view or name == "set_") and all(map(_has_memory, _tensors(args))):
            return operator(*args, **kwargs)
        given = dict(zip((formal.name for formal in formals), args, strict=False)) | kwargs
        written, read = [], []
        for position, formal in enumerate(formals):
            tensors = _tensors(given.get(formal.name))
            if formal.alias_info and formal.alias_info.is_write:
                written += tensors
            if formal.is_out or (position == 0 and name in _OVERWRITING):
                read += [tensor for tensor in tensors if _cover(tensor) < 1]
            elif position > 0 or not (name.endswith("_like") or name.startswith("new_")):
                read += tensors
        # Batch norm changes its running statistics, though its schema does not say so.
        written += _tensors([given.get("running_mean"), given.get("running_var")])
        is_foreign = self._read_all(read) | self._has_foreign_number(given)
        self._gave_numbers |= name == "_local_scalar_dense"
        result = operator(*args, **kwargs)
        if "empty" in name and _has_memory(result):
            # It might still hold the last call's values, and a kernel would then change nothing.
            _bytes_in(result.untyped_storage()).fill_(_FILLER)
        for tensor in written + _tensors(result):
            self._write(tensor, is_foreign=is_foreign)
        return result

    def _look_inside(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """A custom operator may itself be no more than a few of PyTorch's."""
        on_gpu = any(tensor.is_cuda for tensor in _tensors([args, kwargs]))
        key = torch._C.DispatchKey.CUDA if on_gpu else torch._C.DispatchKey.CPU
        with self:
            return operator.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)

    def _has_foreign_number(self, arguments: dict[str, Any]) -> bool:
        """A kernel may return a number, such as a norm. So may `item()`."""
        numbers = {value.hex() for value in arguments.values() if isinstance(value, float)}
        if self._is_first_call:
            self._constants |= numbers
        return not self._gave_numbers and not numbers <= self._constants

    def _read_all(self, tensors: list[Any]) -> bool:
        """Whether any is foreign. Each must be seen, for the first call to learn it."""
        return sum(map(self._read, tensors)) > 0

    def _read(self, tensor: Any) -> bool:
        """Whether it is foreign."""
        if not _has_memory(tensor):
            return bool(self._opaque.get(tensor, False))
        storage = self._owner(tensor.untyped_storage())
        if (block := self._blocks.get(storage)) is None:
            fingerprint = _Fingerprint.of(storage, whole=True)
            if self._is_first_call:
                self._constants.add(fingerprint)
            block = self._blocks[storage] = _Block(fingerprint, fingerprint not in self._constants)
        elif not block.is_foreign:
            now = _Fingerprint.of(storage, whole=_cover(tensor) >= _LEAST_COVER)
            block.is_foreign = not now.matches(block.fingerprint)
        return block.is_foreign

    def _write(self, tensor: Any, *, is_foreign: bool) -> None:
        if not _has_memory(tensor):
            self._opaque[tensor] = is_foreign
            return
        storage = tensor.untyped_storage()
        fingerprint = _Fingerprint.of(storage, whole=_cover(tensor) >= _LEAST_COVER)
        self._blocks[storage] = _Block(fingerprint, is_foreign)

    def _owner(self, storage: Any) -> Any:
        """A round trip through NumPy or DLPack gives the same memory a new storage."""
        if storage in self._blocks:
            return storage
        start = storage.data_ptr()
        holders = (s for s in self._blocks if 0 <= start - s.data_ptr() < s.nbytes())
        return next(holders, storage)


def _tensors(value: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _has_memory(tensor: Any) -> bool:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and tensor.layout == torch.strided and not tensor.is_meta


def _cover(tensor: Any) -> float:
    """How much of its block a tensor covers."""
    size = tensor.untyped_storage().nbytes() if _has_memory(tensor) else 0
    return float(tensor.numel() * tensor.element_size() / size) if size else 1


def _bytes_in(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
