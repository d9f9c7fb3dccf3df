"""The `openvino` peer. It reads and writes the harness's tensors in place.

Left to itself, OpenVINO computes in bf16 where the processor has that. So it is told the case's
precision, and a 16-bit case also tries that type.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

# Importing OpenVINO would otherwise start its usage reports.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

from kingpost_worker.peers.mxfp4 import expand_products  # noqa: E402
from kingpost_worker.peers.onnxruntime.model_builder import ModelBuilder  # noqa: E402
from kingpost_worker.peers.onnxruntime.ops import Translator, require_mappings  # noqa: E402
from kingpost_worker.peers.onnxruntime.stated import is_stated, stated_model  # noqa: E402
from kingpost_worker.protocol.arrays import Array  # noqa: E402
from kingpost_worker.protocol.implementation import Call, Case, Tensors, unsupported  # noqa: E402
from kingpost_worker.protocol.workload import HALF_TYPES, fuse_products  # noqa: E402

# A model holds its constants, and protobuf holds no more than this.
_MOST_CONSTANT_BYTES = 2 << 30


class OpenVinoPeer:
    def __init__(self) -> None:
        self._core = openvino.Core()

    def routes(self, case: Case) -> list[str]:
        if is_stated(case.workload):
            return ["file" if case.workload.onnx_path else "node"]
        workload = require_mappings(case.workload)
        if sum(workload.types[name].bytes for name in workload.constants) >= _MOST_CONSTANT_BYTES:
            raise unsupported("its constants do not fit in one ONNX file")
        if not workload.computes_in_half():
            return ["graph"]
        native = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        types = {workload.compute_type(node) for node in workload.nodes}
        names = {"f16": "FP16", "bf16": "BF16"}
        own = [
            f"{dtype} graph" for dtype in HALF_TYPES if dtype in types and names[dtype] in native
        ]
        return [*own, "widened graph"]

    def _read(self, case: Case, tensors: Tensors) -> tuple[Any, dict[str, str]]:
        """The model, and the workload's name for each of its inputs."""
        if is_stated(case.workload):
            read = self._core.read_model(stated_model(case, tensors))
            read.reshape({name: list(array.shape) for name, array in tensors.inputs.items()})
            return read, {name: name for name in tensors.inputs}
        workload = fuse_products(expand_products(case.workload))
        types, model = workload.types, ModelBuilder()
        inputs = {
            name: model.embedded(tensors.fetch(name), types[name])
            if name in workload.constants
            else model.name()
            for name in workload.inputs
        }
        outputs = Translator(workload, model, fused_attention=False).translate(
            list(inputs.values())
        )
        fed = {inputs[name]: types[name] for name in workload.variables}
        made = {alias: types[name] for name, alias in zip(workload.outputs, outputs, strict=True)}
        names = {inputs[name]: name for name in workload.variables}
        return self._core.read_model(model.model(fed, made)), names

    def prepare(self, case: Case, route: str, tensors: Tensors) -> Call:
        precision = route.split()[0] if route.split()[0] in HALF_TYPES else "f32"
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": precision,
            "INFERENCE_NUM_THREADS": case.threads,
            "ENABLE_HYPER_THREADING": True,
        }
        try:
            read, names = self._read(case, tensors)
            compiled = self._core.compile_model(read, "CPU", settings)
        except (RuntimeError, openvino.frontend.OpConversionFailure) as error:
            raise unsupported(" ".join(str(error).split())[-200:]) from error

        def bind(variables: dict[str, Array], results: list[Array]) -> Callable[[], Any]:
            request = compiled.create_infer_request()
            for index, port in enumerate(compiled.inputs):
                name = names[next(iter(port.names & names.keys()))]
                request.set_input_tensor(index, _shared(variables[name], port))
            for index, array in enumerate(results):
                request.set_output_tensor(index, _shared(array, compiled.output(index)))
            # The wrapper's own `infer` would look through its arguments, and copy the results.
            infer = openvino._pyopenvino.InferRequest.infer
            return lambda: infer(request, {}, True, False)

        run = bind(tensors.inputs, tensors.outputs)
        return Call(run, lambda _: tensors.outputs, bind, fills_outputs=True)


def _shared(array: Array, port: Any) -> Any:
    """OpenVINO takes only arrays that it could write to, though it writes to no input."""
    address = array.ctypes.data
    interface = {"data": (address, False), "shape": (array.nbytes,), "typestr": "|u1", "version": 3}
    memory = np.asarray(type("Memory", (), {"__array_interface__": interface, "owner": array})())
    return openvino.Tensor(memory, port.shape, port.element_type)
