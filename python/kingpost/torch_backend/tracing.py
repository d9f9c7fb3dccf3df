"""From Dynamo's graph to one of ATen's operators in which nothing is written in place.

PyTorch's AOTAutograd does that. Around each call it also writes back the inputs that changed, and
makes the results alias as they should.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource, LocalSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext
from torch.fx import Graph, GraphModule
from torch.fx.experimental.symbolic_shapes import PropagateUnbackedSymInts

from .strides import EagerStrides
from .whole import operators_kept_whole
from .widening import widen_split_operators


def traced(
    module: GraphModule,
    inputs: Sequence[Any],
    compiler: Callable[[GraphModule], Callable[..., Any]],
) -> Callable[..., Any]:
    """A function that does what the module does, by what `compiler` makes of its ATen graph."""
    _check_every_tensor_in_each_call()
    widen_split_operators(module.graph)
    module.recompile()
    backend = aot_autograd(fw_compiler=lambda graph, _: make_boxed_func(compiler(graph)))
    with operators_kept_whole(), torch.no_grad():
        function = backend(_with_eager_strides(module), inputs)
    usual = _kernel_settings()
    return lambda *args: (function if _kernel_settings() == usual else module.forward)(*args)


def _with_eager_strides(module: GraphModule) -> GraphModule:
    """It has the same placeholders, from which AOTAutograd makes its guards."""
    mode = EagerStrides()

    def model(*args: Any) -> Any:
        with mode:
            return PropagateUnbackedSymInts(module).run(*args)

    graph, arguments = Graph(), []
    for node in module.graph.find_nodes(op="placeholder"):
        arguments.append(graph.node_copy(node))
        arguments[-1]._dynamo_source = getattr(node, "_dynamo_source", None)
    graph.output(graph.call_function(model, tuple(arguments)))
    wrapped = GraphModule(torch.nn.Module(), graph)
    wrapped.meta.update(module.meta)
    return wrapped


def _check_every_tensor_in_each_call() -> None:
    """Dynamo skips a tensor's guard while the dict that holds it is unchanged.

    After `weight.data = ...`, which is also how `model.half()` works, it would go on with a graph
    that has the old type and sizes built in. It skips no tensor that has a guard on an attribute.
    """
    context = TracingContext.try_get()
    for guard in list(context.guards_context.dynamo_guards) if context else ():
        source = guard.originating_source
        if guard.create_fn_name() == "TENSOR_MATCH" and not isinstance(source, LocalSource):
            install_guard(AttrSource(source, "dtype").make_guard(GuardBuilder.EQUALS_MATCH))


def _kernel_settings() -> tuple[bool, bool]:
    """PyTorch chooses its kernels, and so its strides, by these. Dynamo has no guard on them."""
    return torch._C._get_mkldnn_enabled(), torch._C._get_flash_sdp_enabled()


class _OtherwiseForKingpost(int):
    """A setting of Dynamo's that is reversed only while it traces for this back end."""

    def __bool__(self) -> bool:
        try:
            backend = InstructionTranslator.current_tx().output.compiler_fn
        except AttributeError:
            backend = None
        for wrapped in ("_torchdynamo_orig_backend", "compiler_fn"):
            backend = getattr(backend, wrapped, backend)
        return bool(int(self)) != (getattr(backend, "__module__", None) == __package__)


# Otherwise Dynamo breaks the graph at nn.LSTM, and splits some operators into parts that round.
for _name, _wanted in {"allow_rnn": True, "enable_dynamo_decompositions": False}.items():
    if getattr(torch._dynamo.config, _name, _wanted) != _wanted:
        setattr(torch._dynamo.config, _name, _OtherwiseForKingpost(not _wanted))
