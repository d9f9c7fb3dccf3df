"""The model of a case that is stated in ONNX: a file, or one node."""

from typing import Any

from kingpost_worker.protocol.implementation import Case, Tensors, unsupported
from kingpost_worker.protocol.workload import Workload
from onnx import AttributeProto, TensorProto, defs, helper

from .model_builder import CONTRIB, ONNX_TYPES, value_info

_NEWEST_OPSET = 23
_OLDEST_OPSET = 11
_IR_VERSION = 10


def is_stated(workload: Workload) -> bool:
    return bool(workload.onnx_path or workload.onnx_node)


def stated_model(case: Case, tensors: Tensors) -> str | bytes:
    """A path, or a model's bytes. Its inputs and outputs have the workload's names."""
    workload, node = case.workload, case.workload.onnx_node
    if workload.onnx_path:
        return workload.onnx_path
    weights = []
    for name in workload.constants:
        tensor, data = workload.types[name], tensors.fetch(name).tobytes()
        kind = ONNX_TYPES[tensor.dtype]
        weights.append(TensorProto(name=name, data_type=kind, dims=tensor.shape, raw_data=data))
    inputs = []
    for place, given in enumerate(node["inputs"]):
        inputs.append(f"input {place}" if isinstance(given, dict) else given or "")
        if isinstance(given, dict):
            kind = ONNX_TYPES[given["dtype"]]
            weights.append(helper.make_tensor(inputs[-1], kind, given["shape"], given["values"]))
    while inputs and not inputs[-1]:
        inputs.pop()
    domain, _, op = node["op"].rpartition(".")
    opset, attributes = _typed(op, domain, node["attributes"])
    graph = helper.make_graph(
        [helper.make_node(op, inputs, workload.outputs, domain=domain, **attributes)],
        "node",
        [value_info(name, workload.types[name]) for name in workload.variables],
        [value_info(name, workload.types[name]) for name in workload.outputs],
        weights,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(CONTRIB, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


def _typed(op: str, domain: str, given: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """The newest opset that has these attributes, with reals where it wants them."""
    if domain or not defs.has(op, _NEWEST_OPSET):
        return _NEWEST_OPSET, given
    for opset in range(_NEWEST_OPSET, _OLDEST_OPSET - 1, -1):
        known = defs.get_schema(op, opset).attributes if defs.has(op, opset) else {}
        if given.keys() <= known.keys():
            reals = [name for name in given if int(known[name].type) == AttributeProto.FLOAT]
            return opset, given | {name: float(given[name]) for name in reals}
    raise unsupported(f"no opset's {op} has all of {', '.join(given)}")
