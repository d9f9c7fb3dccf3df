"""What each operator means to PyTorch: its definition's expression, evaluated in f64."""

import sys
from pathlib import Path

import kingpost as kp
import torch
from kingpost import _core

sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))
from kingpost_worker.peers.pytorch.expression import evaluate
from kingpost_worker.peers.pytorch.vocabulary import attribute_value

# The peer has code of its own for these, so their definitions have no expression.
PLAIN_FORMS = {
    "matmul": "a @ b",
    "rms_norm": "F.rms_norm(x, x.shape[-1:], weight, eps)",
    "layer_norm": "F.layer_norm(x, x.shape[-1:], weight, bias, eps)",
    "attention": "F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, enable_gqa=True)",
}
OPERATORS = {
    op["name"]: op | {"torch": op["torch"] or PLAIN_FORMS[op["name"]]}
    for op in _core.definitions()
    if op["torch"] or op["name"] in PLAIN_FORMS
}


def contexts(choices):
    """Those that this build and machine have."""
    found = {}
    for options in choices:
        try:
            found[next(iter(options.values()))] = kp.Context(**options)
        except (ValueError, RuntimeError):
            continue
    return found


PROCESSORS = contexts({"isa": isa, "threads": 2} for isa in ("portable", "avx2", "avx512", "neon"))
# Each program takes them a tenth of a second to compile.
GPUS = contexts({"backend": backend} for backend in ("webgpu", "cuda"))


def drawn(shape, dtype, bounds, generator):
    dtype = getattr(torch, dtype)
    if bounds is None:
        return torch.randn(shape, generator=generator).to(dtype)
    values = bounds[0] + (bounds[1] - bounds[0]) * torch.rand(shape, generator=generator).double()
    if dtype == torch.bool:
        return values >= 0.5
    return (values if dtype.is_floating_point else values.floor()).to(dtype)


def drawn_sample(name, index, dtype, sizes, generator):
    inputs, attributes = _core.sample(name, index, dtype, sizes)
    return [each and drawn(*each, generator) for each in inputs], attributes


def widened(x):
    return x.double() if torch.is_tensor(x) and x.is_floating_point() else x


def in_torch(name, inputs, attributes, *, wide=True):
    """A list of the results. Unless `wide`, they have the types that PyTorch gives them."""
    op = OPERATORS[name]
    inputs = [widened(x) for x in inputs] if wide else inputs
    names = [each[0] for each in op["inputs"]]
    arguments = dict.fromkeys(names) | dict(zip(names, inputs, strict=False))
    if names and op["inputs"][0][3]:
        arguments = {names[0]: inputs}
    for key, _, _, default in op["attributes"]:
        arguments[key] = attribute_value(key, attributes.get(key, default))
    if arguments.get("perm") == []:
        arguments["perm"] = list(reversed(range(inputs[0].ndim)))
    if wide and arguments.get("dtype") and arguments["dtype"].is_floating_point:
        arguments["dtype"] = torch.float64
    torch.set_default_dtype(torch.float64 if wide else torch.float32)
    try:
        results = evaluate(op["torch"], arguments)
    finally:
        torch.set_default_dtype(torch.float32)
    return [results] if torch.is_tensor(results) else list(results)


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


def run_graph(graph, inputs, context=None, **options):
    """Gives tensors even if there is no input to take the framework from."""
    program = kp.compile(graph, context, **options)
    out = [torch.empty(shape, dtype=getattr(torch, dtype)) for _, shape, dtype in program.outputs]
    return program.run(inputs, out)


def in_kingpost(name, inputs, attributes, context=None):
    graph = kp.Graph()
    values = [None if x is None else graph.input("x", x.shape, x.dtype) for x in inputs]
    for result in listed(graph.apply(name, *values, **attributes)):
        graph.output("y", result)
    return run_graph(graph, [x for x in inputs if x is not None], context)


def disagreement(got, wanted, allowed):
    """Describes the first element that is further off than is allowed, if there is one."""
    if got.shape != wanted.shape:
        return f"the shape is {got.shape}, not {wanted.shape}"
    if got.is_floating_point():
        rounded, form = wanted.to(got.dtype).double(), torch.finfo(got.dtype)
        got, allowed = got.double(), allowed + form.eps / 2 * wanted.abs() + form.tiny
        close = ((got - wanted).abs() <= allowed) & wanted.isfinite()
        right = close | (got == rounded) | (got.isnan() & wanted.isnan())
    else:
        right = got == wanted
    right = right | (torch.as_tensor(allowed) == torch.inf) & wanted.isfinite()
    if right.all():
        return None
    place = tuple((~right).nonzero()[0].tolist())
    return (
        f"at {place}, {got[place].item()} is not {wanted[place].item()} ({(~right).sum()} in all)"
    )
