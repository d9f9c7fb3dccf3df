"""The `torch` peer: which routes are worth trying on a case, and how each is made."""

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from kingpost_worker.peers.memory import constants_fit
from kingpost_worker.peers.mxfp4 import expand_products
from kingpost_worker.protocol.arrays import Array, from_torch
from kingpost_worker.protocol.implementation import Call, Case, Tensors, unsupported
from kingpost_worker.protocol.workload import Workload, fuse_products
from kingpost_worker.timing.cuda import and_with_tf32, apply_tf32, captured

from . import mxfp4
from .half_speed import half_precision_stalls
from .llama import prepare_llama
from .ops import Translator, has_mapping, onednn_has, shares_keys, suits_linear

# Operators that are one library call, which torch.compile would only make again.
_LIBRARY_CALLS = ("matmul", "matmul_mxfp4", "attention")
# Operators that take eager PyTorch several calls.
_COMPOSITES = ("rms_norm", "rope", "dequantize_u4", "adamw", "quantize_mxfp4", "dequantize_mxfp4")
# One eager call on fewer elements is over before a compiled function has checked its guards.
_FEWEST_ELEMENTS_TO_COMPILE = 1 << 14
_COMPILED_EXPANSION = " with compiled expansion"
_REPEATED_KEYS = " with repeated keys"
_GRAPHED = " as a CUDA graph"


class TorchPeer:
    uses_torch = True

    def __init__(self) -> None:
        torch.set_grad_enabled(False)
        let_compiler_vectorise()

    def routes(self, case: Case) -> list[str]:
        if case.workload.llama:
            return []
        if case.workload.onnx_path or (case.workload.onnx_node and not case.workload.nodes):
            raise unsupported("PyTorch does not read ONNX")
        if not case.workload.nodes:
            raise unsupported("only the task file defines this operator")
        workload = fuse_products(expand_products(case.workload))
        for node in workload.nodes:
            if not has_mapping(node):
                raise unsupported(f"there is no PyTorch mapping for {node.op}")
        torch.set_num_threads(case.threads)
        if case.backend == "cuda":
            return _gpu_routes(case, workload)
        half = workload.computes_in_half()
        stalls = half and half_precision_stalls(workload)
        routes = [] if stalls else _methods(workload, widened=False)
        if half and (stalls or constants_fit(workload, widened=True)):
            routes += [f"widened {method}" for method in _methods(workload, widened=True)]
        if _expands_in_each_call(case.workload):
            routes += [route + _COMPILED_EXPANSION for route in routes]
        # Compiled loops work in f32 whatever the type, so one compiled route is enough.
        worthwhile = _worth_compiling(fuse_products(case.workload))
        if worthwhile and constants_fit(workload, widened=stalls, copies=3):
            routes.append("widened compile" if stalls else "compile")
        return routes

    def prepare(self, case: Case, route: str, tensors: Tensors) -> Call:
        torch.set_num_threads(case.threads)
        if case.workload.llama:
            return prepare_llama(case, tensors)
        workload = fuse_products(expand_products(case.workload))
        route = apply_tf32(route, case)
        route, graphed, _ = route.partition(_GRAPHED)
        route, repeats_keys, _ = route.partition(_REPEATED_KEYS)
        method = route.removeprefix("widened ").removesuffix(_COMPILED_EXPANSION)
        types, to_torch = workload.types, tensors.as_torch
        # A compiled function would only copy into them.
        outputs = [] if method == "compile" else list(dict.fromkeys(workload.outputs))
        translator = Translator(
            workload,
            outputs,
            method,
            widened=route.startswith("widened "),
            compiles_expansion=route.endswith(_COMPILED_EXPANSION),
            repeats_keys=bool(repeats_keys),
        )
        mxfp4.place_tables(tensors.device)
        with torch.device(tensors.device):  # For the constants that translating makes.
            function = translator.translate(lambda n: to_torch(tensors.fetch(n), types[n].dtype))
        if method == "compile":
            function = _compile(function)

        def bind(variables: dict[str, Array], results: list[Array]) -> Callable[[], Any]:
            places = dict(zip(workload.outputs, results, strict=True))
            arrays = [*variables.items(), *((name, places[name]) for name in outputs)]
            return partial(function, *(to_torch(array, types[n].dtype) for n, array in arrays))

        run = bind(tensors.inputs, tensors.outputs)
        if "compile" in route:
            run()
        call = Call(run, lambda results: [from_torch(result) for result in results], bind)
        return replace(call, run=captured(run)) if graphed else call


def let_compiler_vectorise() -> None:
    """Loads SLEEF if it is not part of PyTorch, as on conda-forge.

    torch.compile tries a vectorised program in a child process. If that cannot find SLEEF, it
    builds scalar code from then on, and does not say so.
    """
    sleef = Path(sys.prefix, "lib/libsleef.so.3")
    if sleef.exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        os.environ["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {sleef}".strip()


def _gpu_routes(case: Case, workload: Workload) -> list[str]:
    routes = ["eager", "widened eager"] if workload.computes_in_half() else ["eager"]
    if workload.variables and not workload.nodes_of("selective_scan"):
        routes.append("compile")
    # Only some of the GPU's fused kernels share keys between heads, and none of those takes f32.
    if any(shares_keys(workload, node) for node in workload.nodes_of("attention")):
        routes += [route + _REPEATED_KEYS for route in routes]
    routes += [route + _GRAPHED for route in routes if workload.variables]
    has_products = workload.nodes_of("matmul", "attention", "conv", "conv_transpose")
    return and_with_tf32(routes, case) if has_products else routes


def _expands_in_each_call(workload: Workload) -> bool:
    products = workload.nodes_of("matmul_mxfp4")
    scales = [name for node in products for name in node.inputs[1::2] if name]
    return any(name not in workload.constants for name in scales)


def _methods(workload: Workload, *, widened: bool) -> list[str]:
    products = [node for node in workload.nodes_of("matmul") if suits_linear(workload, node)]
    convolutions = workload.nodes_of("conv_transpose")
    dtypes = {"f32" if widened else workload.compute_type(n) for n in products + convolutions}
    dtypes |= {"f32" for _ in workload.nodes_of("conv_integer")}
    # oneDNN's packed weights replace the plain ones, a layer at a time. MKL keeps both.
    may_replace = constants_fit(workload, widened=widened, largest_twice=True)
    may_keep_both = constants_fit(workload, widened=widened, copies=2)
    methods = ["eager"]
    if dtypes and may_replace and all(onednn_has(dtype) for dtype in dtypes):
        methods.append("onednn")
    has_weights = any(workload.constants.intersection(node.inputs[:2]) for node in products)
    if has_weights and may_keep_both and dtypes == {"f32"} and torch.backends.mkl.is_available():
        methods.append("mkl")
    if convolutions and all(node.attributes["group"] == 1 for node in convolutions):
        methods.append("col2im")
    return methods


def _worth_compiling(workload: Workload) -> bool:
    # A scan would be unrolled over all its steps, which takes minutes.
    if workload.nodes_of("selective_scan") or not workload.variables:
        return False
    if len(workload.nodes) > 1:
        return True
    node = workload.nodes[0]
    if node.op in _LIBRARY_CALLS:
        return node.op != "attention" and bool(workload.constants or node.attributes.get("relu"))
    sizes = [workload.types[name].elements for name in (*node.inputs, *node.outputs) if name]
    large = max(sizes) >= _FEWEST_ELEMENTS_TO_COMPILE
    return large or node.op in (*_COMPOSITES, "conv", "conv_transpose")


def reset_inductor() -> None:
    """Its modules hold their frozen weights, and `torch.compiler.reset` leaves them loaded."""
    from torch._inductor.codecache import PyCodeCache

    torch.compiler.reset()
    for module in PyCodeCache.modules:
        sys.modules.pop(module.__name__, None)
    PyCodeCache.cache_clear()


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    from torch._inductor import config

    reset_inductor()
    # Dynamo reads this before the back end's options apply, so it cannot be one of them.
    config.freezing = True
    compiled: Callable[..., Any] = torch.compile(function, fullgraph=True, dynamic=False)
    return compiled
