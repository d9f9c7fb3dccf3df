import gc
import weakref

import kingpost as kp
import numpy as np
import pytest
import torch
import torch.nn.functional as F


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def product(weight):
    graph = kp.Graph()
    graph.output("y", graph.input("x", (2, 8)) @ graph.constant("w", weight))
    return graph


@pytest.mark.parametrize("fuse", [True, False])
def test_a_block_with_constants(fuse):
    x, w, bias = normal(5, 33), normal(17, 33), normal(17)
    graph = kp.Graph()
    value = graph.input("x", x.shape, x.dtype)
    weight = graph.constant("w", torch.nn.Parameter(w))
    hidden = kp.gelu(kp.matmul(value, weight, transpose_b=True) + graph.constant("b", bias.numpy()))
    assert (hidden.shape, hidden.dtype) == ((5, 17), "float32")
    graph.output("y", hidden)
    program = kp.compile(graph, kp.Context(threads=2, isa="portable"), fuse=fuse)

    wanted = F.gelu(F.linear(x.double(), w.double(), bias.double()))
    torch.testing.assert_close(program(x), wanted.float())
    assert program.explain().count("step ") == (1 if fuse else 3)
    assert program.inputs == [("x", (5, 33), "float32")]
    assert program.outputs == [("y", (5, 17), "float32")]


def test_several_outputs_and_out():
    graph = kp.Graph()
    a, b = graph.input("a", [2]), graph.input("b", [2])
    for value in (a - b, a * b, a / b, graph.apply("axpy", a, b, alpha=2)):
        graph.output("y", value)
    program = kp.compile(graph)
    inputs, wanted = np.float32([[6, 1], [2, 4]]), [[4, -3], [12, 4], [3, 0.25], [14, 6]]
    assert type(program(*inputs)) is tuple
    np.testing.assert_array_equal(program(*inputs), wanted)
    np.testing.assert_array_equal(program.run(list(inputs)), wanted)
    out = np.zeros((2, 4), np.float32).T
    program(*inputs, out=tuple(out))
    np.testing.assert_array_equal(out, wanted)


def test_arithmetic_with_numbers_keeps_the_type():
    graph = kp.Graph()
    x = graph.input("x", [2], "float16")
    graph.output("y", (1 - x * 0.5) + 8 / x)
    got = kp.compile(graph)(np.float16([2, 4]))
    np.testing.assert_array_equal(got, np.float16([4, 1]), strict=True)


def test_a_graph_keeps_its_constants_and_a_program_lets_them_go():
    weight = np.ones((8, 3), np.float32)
    alive, graph = weakref.ref(weight), product(weight)
    del weight
    assert alive() is not None
    program = kp.compile(graph)
    del graph
    gc.collect()
    assert alive() is None
    assert (program(np.ones((2, 8), np.float32)) == 8).all()


def test_a_constant_is_packed_once_for_its_graphs():
    weight, x = np.ones((8, 3), np.float32), np.ones((2, 8), np.float32)
    shared = kp.Constant(weight)
    first = kp.compile(product(shared))
    weight *= 2
    assert (first(x) == 8).all()
    assert (kp.compile(product(shared))(x) == 8).all()
    assert (kp.compile(product(weight))(x) == 16).all()


def test_each_compile_reads_an_array_as_it_then_is():
    weight, x = np.ones((8, 3), np.float32), np.ones((2, 8), np.float32)
    graph = product(weight)
    first = kp.compile(graph)
    weight *= 2
    assert (kp.compile(graph)(x) == 16).all()
    assert (first(x) == 8).all()


def test_a_constant_survives_or_reports_a_change_of_storage():
    weight = torch.nn.Parameter(torch.ones(8, 3))
    graph = product(weight)
    weight.data = torch.zeros(8, 3)
    assert (kp.compile(graph)(torch.ones(2, 8)) == 8).all()

    graph = product(weight)
    weight.untyped_storage().resize_(4)
    with pytest.raises(ValueError, match="compile: w "):
        kp.compile(graph)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ([], TypeError, "inputs must number 1, not 0"),
        ([torch.ones(2, 9)], ValueError, r"x is float32 \[2,9\] but must be float32 \[2,8\]"),
        ([torch.ones(2, 8).half()], TypeError, "x is float16"),
        ([None], TypeError, "x must be"),
    ],
)
def test_a_bad_input_is_named(inputs, error, message):
    with pytest.raises(error, match=message):
        kp.compile(product(normal(8, 3)))(*inputs)


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda g, x: g.input("z", 3), TypeError, "z: shape"),
        (lambda g, x: g.input("z", [-1]), ValueError, "z: "),
        (lambda g, x: g.input("z", [1], "float64"), TypeError, "z: dtype"),
        (lambda g, x: g.constant("c", [1.0]), TypeError, "constant: c must be"),
        (lambda g, x: g.apply("fft", x), kp.UnsupportedError, "fft"),
        (lambda g, x: g.apply("relu", x, axis=1), ValueError, "axis"),
        (lambda g, x: kp.add(torch.ones(2), x), TypeError, "add: a must be a Value"),
        (lambda g, x: np.ones(2, np.float32) * x, TypeError, "mul: a must be a Value"),
        (lambda g, x: x + kp.Graph().input("z", [2]), ValueError, "another graph"),
        (lambda g, x: kp.relu(x, out=x), TypeError, "relu: out"),
        (lambda g, x: g.output("y", 1), TypeError, "y must be a Value"),
        (lambda g, x: kp.Context(threads=-1), ValueError, "threads"),
        (lambda g, x: kp.Context(isa="mmx"), ValueError, "mmx"),
        (lambda g, x: kp.Program(), TypeError, "constructor"),
    ],
)
def test_a_bad_declaration_leaves_the_graph_usable(declare, error, message):
    graph = kp.Graph()
    x = graph.input("x", [2])
    with pytest.raises(error, match=message):
        declare(graph, x)
    graph.output("y", kp.relu(x))
    assert kp.compile(graph)(torch.tensor([-1.0, 1.0])).tolist() == [0, 1]
