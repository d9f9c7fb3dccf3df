"""The PyTorch peer's programs for every sample: eager, and traced whole for torch.compile."""

import os
import re

import pytest
import torch
from torch_meaning import OPERATORS, PLAIN_FORMS, drawn_sample, in_kingpost

# isort: split
from kingpost_worker.peers.pytorch.ops import Translator
from kingpost_worker.peers.pytorch.vocabulary import torch_type
from kingpost_worker.protocol.arrays import LONG_NAMES
from kingpost_worker.protocol.workload import Definition, Node, TensorType, Workload

TYPE_NAMES = {torch_type(name): name for name in LONG_NAMES}
# Tracing takes a while, and a plain call of PyTorch's has nothing to break a graph.
PLAIN_CALL = r"[\w.]*\.\w+\([\w, =]*\)|.{,6}"


def workload_of(op, inputs, attributes, results):
    """Each float input is first negated twice, so that the operator may work in place."""

    def node(op, inputs, outputs, attributes):
        kinds = {name: kind for name, kind, *_ in op["inputs"]}
        variadic = any(each[3] for each in op["inputs"])
        usual = {name: default for name, _, _, default in op["attributes"]}
        definition = Definition(kinds, variadic, list(usual), op["torch"])
        return Node(op["name"], inputs, outputs, usual | attributes, definition)

    tensors, names, nodes, operands = {}, [], [], []
    for index, x in enumerate(inputs):
        operands.append(None if x is None else f"x{index}")
        names += filter(None, operands[-1:])
        tensors[operands[-1]] = x
        for _ in range(2 if x is not None and x.is_floating_point() and index % 2 == 0 else 0):
            nodes.append(node(OPERATORS["negative"], operands[-1:], [f"-{operands[-1]}"], {}))
            operands[-1] = nodes[-1].outputs[0]
            tensors[operands[-1]] = x
    outputs = [f"y{index}" for index in range(len(results))]
    tensors |= zip(outputs, results, strict=True)
    if op["name"] == "transpose":  # The harness spells its default out.
        attributes = {"perm": list(reversed(range(inputs[0].ndim)))} | attributes
    nodes.append(node(op, operands, outputs, attributes))
    types = {n: TensorType(TYPE_NAMES[x.dtype], tuple(x.shape)) for n, x in tensors.items() if n}
    return Workload(names, frozenset(), nodes, outputs, types)


@pytest.mark.parametrize("name", [name for name in OPERATORS if name not in PLAIN_FORMS])
def test_the_peers_program_agrees_and_has_no_graph_break(name):
    op, generator = OPERATORS[name], torch.Generator().manual_seed(0)
    traces = os.environ.get("KINGPOST_EXTENSIVE") == "1" or not re.fullmatch(
        PLAIN_CALL, op["torch"]
    )
    for index in range(len(op["samples"])):
        inputs, attributes = drawn_sample(
            name, index, "float32", {"M": 5, "N": 7, "K": 4}, generator
        )
        wanted = in_kingpost(name, inputs, attributes)
        workload = workload_of(op, inputs, attributes, wanted)
        given = [x for x in inputs if x is not None]
        before = [x.clone() for x in given]

        eager = Translator(workload, workload.outputs, "eager", widened=False).translate(None)
        runs = [eager(*given, *map(torch.empty_like, wanted))]
        if traces and given:
            torch.compiler.reset()
            function = Translator(workload, [], "compile", widened=False).translate(None)
            runs.append(torch.compile(function, fullgraph=True, backend="eager")(*given))
        for results in runs:
            torch.testing.assert_close(results, wanted)
            assert all(x.is_contiguous() for x in results)
            assert not {x.data_ptr() for x in results} & {x.data_ptr() for x in given}
        torch.testing.assert_close(given, before, rtol=0, atol=0)
