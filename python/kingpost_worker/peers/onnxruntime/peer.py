"""The `onnxruntime` peer. It reads and writes the harness's tensors in place, by IO binding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from kingpost_worker.peers.memory import constants_fit
from kingpost_worker.peers.mxfp4 import expand_products
from kingpost_worker.protocol.arrays import Array
from kingpost_worker.protocol.implementation import Call, Case, Tensors, unsupported
from kingpost_worker.protocol.workload import TensorType, fuse_products

from .model_builder import ONNX_TYPES, ModelBuilder
from .ops import Translator, require_mappings, suits_fused_attention
from .stated import is_stated, stated_model

_FATAL_ONLY = 4
_PROVIDERS = ["CPUExecutionProvider"]


class OnnxRuntimePeer:
    def routes(self, case: Case) -> list[str]:
        if is_stated(case.workload):
            return ["file" if case.workload.onnx_path else "node"]
        workload = require_mappings(case.workload)
        # A session holds each constant both plain and packed.
        routes = ["graph" if constants_fit(workload, widened=True, copies=2) else "unpacked"]
        if any(suits_fused_attention(workload, node) for node in workload.nodes_of("attention")):
            routes.append("fused attention")
        return [f"widened {route}" for route in routes] if workload.computes_in_half() else routes

    def prepare(self, case: Case, route: str, tensors: Tensors) -> Call:
        if is_stated(case.workload):
            return _as_stated(case, tensors)
        workload = fuse_products(expand_products(case.workload))
        types = workload.types
        arrays = {name: tensors.fetch(name) for name in workload.constants} | tensors.inputs
        # A constant that is fed as an input is never copied.
        packed = [n for n in workload.constants if arrays[n].size and "unpacked" not in route]
        model = ModelBuilder()
        inputs = {
            name: model.external(types[name]) if name in packed else model.name()
            for name in workload.inputs
        }
        translator = Translator(workload, model, route.endswith("fused attention"))
        outputs = translator.translate(list(inputs.values()))
        fed = {alias: types[name] for name, alias in inputs.items() if name not in packed}
        made = {alias: types[name] for name, alias in zip(workload.outputs, outputs, strict=True)}

        options = _options(case.threads)
        weights = [_value(arrays[name], types[name].dtype) for name in packed]
        if weights:
            options.add_external_initializers([inputs[name] for name in packed], weights)
        session = _session(model.model(fed, made), options)
        names = {alias: name for name, alias in inputs.items() if alias in fed}
        # The session has only the addresses of the weights.
        return _bound_call(session, names, fed | made, outputs, tensors, arrays, keep=weights)


def _as_stated(case: Case, tensors: Tensors) -> Call:
    workload = case.workload
    session = _session(stated_model(case, tensors), _options(case.threads))
    names = {name: name for name in workload.variables}
    return _bound_call(session, names, workload.types, workload.outputs, tensors, {})


def _session(model: bytes | str, options: Any) -> Any:
    try:
        return onnxruntime.InferenceSession(model, options, _PROVIDERS)
    except (errors.NotImplemented, errors.InvalidGraph) as error:
        # It lacks the operator for these types, or needs an input that is left out.
        raise unsupported(str(error)) from error


def _bound_call(
    session: Any,
    inputs: dict[str, str],
    types: dict[str, TensorType],
    outputs: list[str],
    tensors: Tensors,
    constants: dict[str, Array],
    keep: Any = None,
) -> Call:
    """`inputs` gives the workload's name for each of the session's. `types` is by the latter."""

    def bind(variables: dict[str, Array], results: list[Array]) -> Callable[[], Any]:
        binding, given = session.io_binding(), constants | variables
        for alias, name in inputs.items():
            binding.bind_input(alias, *_address(given[name], types[alias].dtype))
        for alias, array in zip(outputs, results, strict=True):
            binding.bind_output(alias, *_address(array, types[alias].dtype))
        binding.memory = given, keep
        return partial(session.run_with_iobinding, binding)

    run = bind(tensors.inputs, tensors.outputs)
    return Call(run, lambda _: tensors.outputs, bind, fills_outputs=True)


def _options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    return options


def _value(array: Array, dtype: str) -> Any:
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, ONNX_TYPES[dtype])


def _address(array: Array, dtype: str) -> tuple[str, int, int, tuple[int, ...], int]:
    return "cpu", 0, ONNX_TYPES[dtype], array.shape, array.ctypes.data
