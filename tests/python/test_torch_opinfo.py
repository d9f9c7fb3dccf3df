"""The back end on PyTorch's own samples of its operators."""

import os
import random
from functools import cache, partial

import pytest
from torch_compiled import Compiled, torch

tree_map_only = torch.utils._pytree.tree_map_only
pytestmark = pytest.mark.usefixtures("fresh_dynamo")

EXTENSIVE = os.environ.get("KINGPOST_EXTENSIVE") == "1"
SAMPLES = 6 if EXTENSIVE else 1
# Without KINGPOST_EXTENSIVE, each operator is tried in one of its types.
TYPES = [torch.float32, torch.int64, torch.bfloat16, torch.bool, torch.uint8]
PARTS = 8
# Their results are not functions of their arguments.
UNSETTLED = ("empty", "resize", "as_strided", "jiterator", "item")
# PyTorch's own kernels give NaN for a tiny divisor.
FAULTY = {("fmod", torch.bfloat16), ("remainder", torch.bfloat16)}


@cache
def operators():
    from kingpost.torch_backend.operators import translated_names
    from torch.testing._internal.common_methods_invocations import op_db

    return [
        op for op in op_db if not any(word in op.name for word in UNSETTLED)
    ], translated_names()


class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.seen.append(op)
        return op(*args, **(kwargs or {}))


def may_be_taken(op, sample):
    """Whether each of its parts has a translation or a decomposition, and draws no numbers."""
    with Recorder() as recorder:
        op(sample.input, *sample.args, **sample.kwargs)
    return recorder.seen and all(
        (
            part.overloadpacket.__name__ in operators()[1]
            or part in torch._decomp.decomposition_table
        )
        and torch.Tag.nondeterministic_seeded not in part.tags
        and "fft" not in part.__name__
        for part in recorder.seen
    )


def outcome(function, sample, convert=torch.clone):
    """The results, and what became of the arguments."""
    args, kwargs = tree_map_only(
        torch.Tensor, convert, ((sample.input, *sample.args), sample.kwargs)
    )
    return function(*args, **kwargs), [x for x in args if torch.is_tensor(x)]


def widened(x):
    return x.float() if x.dtype == torch.bfloat16 else x.clone()


def check(op, sample, dtype):
    """Returns whether kingpost ran any of it."""
    torch.compiler.reset()
    call = op.op
    # Of equal elements, PyTorch's top-k may give any.
    kept = (lambda results: results[0]) if op.name == "topk" else (lambda results: results)

    def function(*args, **kwargs):
        return kept(call(*args, **kwargs))

    compiled, wanted = Compiled(function), outcome(function, sample)
    try:
        got = outcome(compiled.run, sample)
    except torch._dynamo.exc.BackendCompilerFailed:
        raise
    except torch._dynamo.exc.TorchDynamoException:
        return False  # Dynamo failed before it reached the back end.
    rtol, atol = (0.03, 0.1) if dtype == torch.bfloat16 else (1e-4, 1e-4)
    assert_close = partial(torch.testing.assert_close, rtol=rtol, atol=atol, equal_nan=True)
    try:
        assert_close(got, wanted)
    except AssertionError:
        if dtype != torch.bfloat16:
            raise
        # Some of PyTorch's kernels round more often than ours.
        assert_close(got, outcome(function, sample, widened), check_dtype=False)
    assert not [each.refusal for each in compiled.subgraphs if each.refusal]
    return bool(compiled.subgraphs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", range(PARTS))
def test_samples(part):
    failures, ran = [], 0
    for op in operators()[0][part::PARTS]:
        rng = random.Random(op.formatted_name)
        dtypes = [dtype for dtype in TYPES if dtype in op.supported_dtypes("cpu")]
        dtypes = [dtype for dtype in dtypes if (op.name, dtype) not in FAULTY]
        for dtype in dtypes if EXTENSIVE else rng.sample(dtypes, min(len(dtypes), 1)):
            samples = list(op.sample_inputs("cpu", dtype))
            for sample in rng.sample(samples, min(SAMPLES, len(samples))):
                try:
                    ran += bool(may_be_taken(op, sample)) and check(op, sample, dtype)
                except Exception as error:
                    failures.append(f"{op.formatted_name} of {sample.summary()}: {error}")
    assert not failures, "\n\n".join(failures)
    assert ran > 10
