"""Every definition against its PyTorch expression, which shares nothing with the references."""

import math
import os

import pytest
import torch
from torch_meaning import (
    GPUS,
    OPERATORS,
    PROCESSORS,
    disagreement,
    drawn_sample,
    in_kingpost,
    in_torch,
)

EXTENSIVE = os.environ.get("KINGPOST_EXTENSIVE") == "1"
CONTEXTS = PROCESSORS | (GPUS if EXTENSIVE else {})
SIZES = [{"M": 7, "N": 67, "K": 5}, {"M": 33, "N": 4, "K": 17}]
SIZES += [{"M": 3, "N": 1031, "K": 2}, {"M": 130, "N": 129, "K": 31}] if EXTENSIVE else []
# Of f32: what the longest of the scalar functions' approximations needs, with room to spare.
ERROR = 32 * 2.0**-24
MAGNITUDES = [0, 1e-30, 1e-7, 0.5, 1, 1.5, 2, 2.5, 3, 20, 88, 100, 1e4, 2.0**23 + 1, 1e30, 3e38]
SPECIAL = torch.tensor([sign * x for x in [*MAGNITUDES, math.inf] for sign in (1, -1)] + [math.nan])
MAPS = [n for n, op in OPERATORS.items() if op["family"] in ("Element-wise", "Activations")]
REDUCTIONS = [n for n, op in OPERATORS.items() if op["family"] == "Reductions and scans"]
TAKES_ANY = [n for n, op in OPERATORS.items() if any(each[1] == "any" for each in op["inputs"])]


def samples(name, dtype="float32", sizes=SIZES[0]):
    generator = torch.Generator().manual_seed(0)
    for index in range(len(OPERATORS[name]["samples"])):
        yield drawn_sample(name, index, dtype, sizes, generator)


def is_real(x):
    return x is not None and x.is_floating_point()


def assert_agrees(name, inputs, attributes, allowance):
    """`allowance` gives the error that a float result may have, beside its rounding."""
    wanted = in_torch(name, inputs, attributes)
    for where, context in CONTEXTS.items():
        for got, each in zip(in_kingpost(name, inputs, attributes, context), wanted, strict=True):
            problem = disagreement(got, each, allowance(each) if is_real(got) else 0)
            assert (
                not problem
            ), f"{where}, {attributes}, {[x.dtype for x in inputs if x is not None]}: {problem}"


def of_ordinary_numbers(wanted):
    """The samples' inputs are near 1, and a sum's terms are no larger than most results."""
    finite = wanted[wanted.isfinite()]
    return ERROR * (wanted.abs() + 1 + (finite.abs().median() if len(finite) else 0))


@pytest.mark.parametrize("name", OPERATORS)
def test_samples(name):
    for dtype, sizes in zip(["float32", "bfloat16", "float32", "float16"], SIZES, strict=False):
        if name == "attention" and dtype != "float32":
            continue  # It may round its probabilities, which test_operators.py allows for.
        if name == "matmul_quantized" and dtype != "float32":
            continue  # So few bits make ties, which may go either way. The checker allows for that.
        for inputs, attributes in samples(name, dtype, sizes):
            assert_agrees(name, inputs, attributes, of_ordinary_numbers)
            native = in_torch(name, inputs, attributes, wide=False)
            assert [x.dtype for x in in_kingpost(name, inputs, attributes)] == [
                x.dtype for x in native
            ]


@pytest.mark.parametrize("name", TAKES_ANY)
def test_integers_are_exact_over_their_whole_range(name):
    kinds = [each[1] for each in OPERATORS[name]["inputs"]]
    generator = torch.Generator().manual_seed(0)
    wider = () if OPERATORS[name]["family"] == "Quantised" else (torch.int64, torch.int32)
    for dtype in (*wider, torch.int8, torch.uint8):
        limits = torch.iinfo(dtype)
        for inputs, attributes in samples(name):
            if attributes.get("constant_values") == -math.inf:
                continue
            for index, x in enumerate(inputs):
                if x is not None and kinds[min(index, len(kinds) - 1)] == "any":
                    x = torch.randint(limits.min, limits.max, x.shape, generator=generator)
                    # Neighbours that a float cannot tell apart, and no divisor of 0.
                    near = limits.max - 4 + x % 4
                    inputs[index] = torch.where((x % 3 == 0) | (x == 0), near, x).to(dtype)
            results = in_kingpost(name, inputs, attributes)
            if not any(map(is_real, results)):
                assert_agrees(name, inputs, attributes, None)
            else:
                assert [x.shape for x in results] == [
                    x.shape for x in in_torch(name, inputs, attributes)
                ]


@pytest.mark.parametrize("name", [name for name in MAPS if name != "glu"])
def test_special_values_in_maps(name):
    for inputs, attributes in samples(name):
        reals = [index for index, x in enumerate(inputs) if is_real(x)]
        if not reals or "dtype" in attributes:
            continue
        grids = torch.meshgrid(*[SPECIAL] * len(reals), indexing="ij")
        for index, x in enumerate(inputs):
            if index in reals:
                inputs[index] = grids[reals.index(index)].flatten()
            elif x is not None:
                inputs[index] = x.flatten()[torch.arange(grids[0].numel()) % x.numel()]
        if name == "sign":  # PyTorch gives 0 for NaN.
            assert in_kingpost(name, [SPECIAL[-1:]], attributes)[0].isnan()
            inputs = [SPECIAL[:-1]]
        if name == "fma":  # Its product may be rounded, and so may overflow.
            inputs = [torch.where(x.isinf(), x, x.clamp(-1e18, 1e18)) for x in inputs]
        # These two are differences, which have the error of their terms.
        term = inputs[-1].double().abs().nan_to_num(0, 0) if name in ("fma", "tanhshrink") else 0
        assert_agrees(
            name, inputs, attributes, lambda y, term=term: ERROR * (y.abs() + term) + 1e-35
        )
        empty = [None if x is None else x[:0] for x in inputs]
        assert in_kingpost(name, empty, attributes)[0].shape == (0,)


@pytest.mark.parametrize(
    "name", [*REDUCTIONS, "softmax", "log_softmax", "sort", "argsort", "top_k"]
)
def test_special_values_along_an_axis(name):
    specials = torch.tensor([0.0, -0.0, 1e-15, 1e4, -1e4, math.inf, -math.inf, math.nan])
    pairs = torch.cartesian_prod(specials, specials)
    own = {"k": 2} if name == "top_k" else {}
    for length in (2, 3, 37):
        rows = torch.full((len(pairs), length), 0.75)
        rows[:, [length // 2 - 1, -1]] = pairs
        for x, axis in ((rows, 1), (rows.T.contiguous(), 0)):
            sizes = x.abs().nan_to_num(0, 0).amax(axis).double()

            def allowance(wanted, sizes=sizes, axis=axis):
                return ERROR * (
                    wanted.abs() + (sizes if wanted.ndim == 1 else sizes.unsqueeze(axis))
                )

            assert_agrees(name, [x], own | {"axis": axis}, allowance)


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_empty_reductions(name):
    for shape in ((0, 3), (3, 0)):
        inputs, attributes = [torch.empty(shape)], {"axis": 1}
        try:
            in_torch(name, inputs, attributes)
        except IndexError:
            with pytest.raises(ValueError, match="no elements"):
                in_kingpost(name, inputs, attributes)
        else:
            assert_agrees(name, inputs, attributes, lambda _: 0)
