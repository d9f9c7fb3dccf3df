"""Dynamo skips a tensor's guard while the dict that holds it is unchanged.

After `weight.data = ...`, which is also how `model.half()` works, it would go on with a graph that
has the old type and sizes built in. It skips no tensor that has a guard on an attribute.
"""

from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource, LocalSource
from torch._guards import TracingContext


def check_every_tensor_in_each_call() -> None:
    context = TracingContext.try_get()
    for guard in list(context.guards_context.dynamo_guards) if context else ():
        source = guard.originating_source
        if guard.create_fn_name() == "TENSOR_MATCH" and not isinstance(source, LocalSource):
            install_guard(AttrSource(source, "dtype").make_guard(GuardBuilder.EQUALS_MATCH))
