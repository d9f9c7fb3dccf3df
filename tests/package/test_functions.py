"""The functions that are made from the definitions, and the operators of a graph's values."""

import builtins
import inspect
import operator

import kingpost as kp
import numpy as np
import pytest
import torch
from kingpost import _core
from torch_meaning import OPERATORS, drawn_sample, in_kingpost, listed

X = np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4) / 4
WHOLE = np.arange(-12, 12).reshape(2, 3, 4) + 2**60


def same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)


def in_a_graph(function, *arrays):
    graph = kp.Graph()
    graph.output("y", function(*(graph.input("x", x.shape, x.dtype) for x in arrays)))
    return kp.compile(graph)(*arrays)


@pytest.mark.parametrize("name", OPERATORS)
def test_a_function_takes_its_definitions_names(name):
    op, function = OPERATORS[name], getattr(kp, name)
    assert inspect.getdoc(function).split()[:3] == (op["summary"] + ".").split()[:3]
    for index in range(len(op["samples"])):
        sizes, generator = {"M": 3, "N": 5, "K": 4}, torch.Generator().manual_seed(0)
        inputs, attributes = drawn_sample(name, index, "float32", sizes, generator)
        names = [each[0] for each in op["inputs"]]
        given = [inputs] if names and op["inputs"][0][3] else inputs
        attributes = {"alpha": 2.0} if name == "axpy" else attributes
        got = listed(function(**dict(zip(names, given, strict=False)), **attributes))
        for each, wanted in zip(got, in_kingpost(name, inputs, attributes), strict=True):
            assert torch.equal(torch.as_tensor(each), wanted)


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.sum(x, (0, -1)),
        lambda m, x: m.max(x, None),
        lambda m, x: m.argmax(x, 1),
        lambda m, x: m.cumsum(x, 2),
        lambda m, x: m.where(m.greater(x, 0), x, -1),
        lambda m, x: m.clip(x, None, 2),
        lambda m, x: m.concatenate([x, x, x], -1),
        lambda m, x: m.stack((x, x), 1),
        lambda m, x: m.split(x, 1)[0],
        lambda m, x: m.split(x, [1, 3], 2)[1],
        lambda m, x: m.pad(x, ((0, 1), (2, 0), (1, 1)), "reflect"),
        lambda m, x: m.pad(x, 1, constant_values=7),
        lambda m, x: m.roll(x, 1, 2),
        lambda m, x: m.roll(x, 5),
        lambda m, x: m.repeat(x, 2),
        lambda m, x: m.take(x, 1, 0),
        lambda m, x: m.where(True, x, -x),
        lambda m, x: m.repeat(x, 2, 1),
        lambda m, x: m.tile(x, 2),
        lambda m, x: m.maximum(1, x),
    ],
)
@pytest.mark.parametrize("x", [X, WHOLE], ids=["float32", "int64"])
def test_arguments_are_numpys(call, x):
    same(call(kp, x), call(np, x))
    same(in_a_graph(lambda value: call(kp, value), x), call(np, x))


def test_ranges_and_fills_need_no_array():
    same(kp.arange(5), np.arange(5))
    same(kp.arange(1, 2, 0.25), np.arange(1, 2, 0.25, np.float32))
    same(kp.full((2, 1), 2**60 + 1), np.full((2, 1), 2**60 + 1))


def test_a_number_keeps_the_arrays_type_and_has_its_own_plan():
    for dtype in (torch.bfloat16, torch.int8):
        x = torch.arange(4).to(dtype)
        for number in (2, 3):
            torch.testing.assert_close(kp.sub(number, x), number - x, rtol=0, atol=0)
    same(kp.mul(np.int32([1, 2]), 0.5), np.float32([0.5, 1]))


def test_numbers_and_conversions_follow_the_manuals_rules():
    assert kp.less(np.uint8([1, 200]), 300).all()
    assert not kp.equal(np.float16([0.1]), 0.1).any()
    same(kp.floor_divide(np.int32([7]), 0), np.int32([0]))
    floats = np.float32([np.nan, 1e30, -2.7, 300])
    same(kp.copy(floats, "int64"), np.int64([0, 2**63 - 1, -2, 300]))
    same(kp.copy(floats, "uint8"), np.uint8([0, 255, 254, 44]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: kp.add(1, 2), TypeError, "add: an input must be an array"),
        (lambda: kp.sum(X, ()), ValueError, "sum: axis is empty"),
        (lambda: kp.concatenate([X, X], None), TypeError, "concatenate: axis"),
        (lambda: kp.concatenate([]), ValueError, r"parts\[0\] is missing"),
        (lambda: kp.concatenate([X, "text"]), TypeError, r"parts\[1\] must be"),
        (lambda: kp.pad(X, ((1,), (2,))), TypeError, "pad: pad_width"),
        (lambda: kp.take(X, np.int64([2])), ValueError, "index 2 is outside"),
        (lambda: in_a_graph(lambda x: x[2], X), IndexError, "index 2 is outside axis 0"),
        (lambda: in_a_graph(lambda x: x[0, 0, 0, 0], X), IndexError, "too many"),
        (lambda: in_a_graph(lambda x: x[[0]], X), TypeError, "not list"),
        (lambda: in_a_graph(lambda x: x if x == x else x, X), TypeError, "truth"),
        (lambda: kp.compile(graph_of_relu(), without=["none"]), ValueError, "no pass 'none'"),
    ],
)
def test_a_bad_call_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
    ],
)
def test_a_values_binary_operators_are_numpys(name):
    apply, a, b = getattr(operator, name), np.int32([-7, 2, 5]), np.int32([3, 2, 4])
    same(in_a_graph(apply, a, b), apply(a, b))
    same(in_a_graph(lambda x: apply(x, 2), a), apply(a, 2))
    same(in_a_graph(lambda x: apply(-3, x), b), apply(-3, b))


@pytest.mark.parametrize("apply", [operator.neg, operator.abs, operator.invert])
def test_a_values_unary_operators_are_numpys(apply):
    same(in_a_graph(apply, WHOLE), apply(WHOLE))


@pytest.mark.parametrize(
    "key",
    [
        np.s_[1],
        np.s_[-1, 1:, ::-1],
        np.s_[..., None, 3:0:-2],
        np.s_[None],
        np.s_[:, 2:1],
        np.s_[1, 2, 3],
        (),
        None,
    ],
)
def test_indexing_is_numpys(key):
    same(in_a_graph(lambda x: x[key], X), X[key])


def test_a_value_may_index_another():
    same(in_a_graph(operator.getitem, X, np.int64([[1, -2]])), X[[[1, -2]]])


def graph_of_relu():
    graph = kp.Graph()
    graph.set_layer("encoder.act")
    graph.output("y", kp.relu(graph.input("x", [4]) * 3))
    return graph


def test_values_serve_as_keys_and_beside_none():
    x = kp.Graph().input("x", [2])
    assert x and x not in (None, "x") and {x: 1}[x] == 1


def test_a_pass_can_be_left_out_and_steps_know_their_layer():
    assert "fuse" in kp.pass_names()
    fused, apart = (
        kp.compile(graph_of_relu(), without=names).explain() for names in ([], ["fuse"])
    )
    assert (fused.count("step "), apart.count("step ")) == (1, 2)
    assert "encoder.act" in fused


def test_importing_everything_hides_no_new_builtin():
    assert [name for name in kp.__all__ if hasattr(builtins, name)] == ["compile"]
    missing = {op["name"] for op in _core.definitions()} - set(vars(kp))
    assert missing == {"update"}


def test_a_number_is_not_rounded_to_the_type_of_a_tensor_without_axes():
    got = in_a_graph(lambda x: kp.sum(x) / 100000, np.float16([20000, 30000]))
    same(got, np.array(0.5, np.float16))


def test_an_integer_beyond_64_bits_is_refused():
    with pytest.raises(ValueError, match="does not fit in 64 bits"):
        kp.mul(WHOLE, 0x9E3779B97F4A7C15)


def test_numpy_scalars_are_numbers_beside_a_value():
    same(in_a_graph(lambda x: x / np.float32(4) + np.int64(1), X), X / 4 + 1)


def test_one_hot_takes_indices_as_take_does():
    same(kp.one_hot(np.array([-1, 0]), 3), np.float32([[0, 0, 1], [1, 0, 0]]))
    with pytest.raises(ValueError, match="7"):
        kp.one_hot(np.array([7]), 3)
