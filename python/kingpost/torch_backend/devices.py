"""Where a graph runs: on the processor, or on the GPU that its tensors are on."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

import kingpost
from kingpost._torch_tensors import empty

from .nodes import Declined, example

# Of every address that a CUDA kernel is given.
_ALIGNMENT = 16


class Processor:
    device = torch.device("cpu")
    empty = staticmethod(empty)

    def context(self, isa: str, tuning: str | None) -> Any:
        return _context(
            threads=torch.get_num_threads(), isa=isa, tuning=tuning, openmp=torch._C.__file__
        )

    def run(self, program: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        program.run(inputs, outputs)


class Gpu:
    def __init__(self, device: Any) -> None:
        self.device = device

    def empty(self, shape: Any, strides: Any, dtype: Any) -> Any:
        return torch.empty_strided(shape, strides, dtype=dtype, device=self.device)

    def context(self, isa: str, tuning: str | None) -> Any:
        with torch.cuda.device(self.device):  # A context makes its own GPU the current one.
            return _context(backend="cuda", device=self.device.index or 0, tuning=tuning)

    def run(self, program: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """PyTorch reuses memory in its stream's order, so a copy may be freed before it is read."""
        with torch.cuda.device(self.device):
            inputs = [self._dense(x) for x in inputs]
            stream = torch.cuda.current_stream().cuda_stream
            program._enqueue(
                [x.data_ptr() for x in inputs], [y.data_ptr() for y in outputs], stream
            )

    def _dense(self, tensor: Any) -> Any:
        needed = (tensor.storage_offset() + tensor.numel()) * tensor.element_size()
        is_in_place = tensor.is_contiguous() and tensor.data_ptr() % _ALIGNMENT == 0
        if is_in_place and tensor.untyped_storage().nbytes() < needed and tensor.numel():
            raise ValueError("a tensor has less memory than its shape needs")
        return tensor if is_in_place else tensor.clone(memory_format=torch.contiguous_format)


Place = Processor | Gpu


@cache
def _context(**options: Any) -> Any:
    return kingpost.Context(**options)


def is_gpu(device: Any) -> bool:
    return bool(device.type == "cuda")


def place_among(values: Any) -> Place:
    """The first GPU that a tensor is on, or else the processor."""
    return next((Gpu(device) for device in _devices(values) if is_gpu(device)), Processor())


def place_of(graph: Graph) -> Place:
    return place_among([example(node) for node in graph.nodes])


def check_place(node: Node, place: Place) -> None:
    for device in _devices([example(x) for x in (*node.all_input_nodes, node)]):
        if device != place.device:
            raise Declined(f"it is on the device {device}, and the graph runs on {place.device}")


def _devices(values: Any) -> list[Any]:
    return [x.device for x in tree_leaves(values) if isinstance(x, torch.Tensor)]
