"""What the peers share about MXFP4. Neither has the product, so both expand its operands first."""

from dataclasses import replace

import numpy as np

from kingpost_worker.protocol.workload import Node, TensorType, Workload

BLOCK = 32
NAN_SCALE = 255
_MAGNITUDES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
_CODES = np.concatenate([_MAGNITUDES, -_MAGNITUDES])
# The two values of each byte of codes, and the value of each scale.
PAIRS = np.stack([np.tile(_CODES, 16), np.repeat(_CODES, 16)], -1)
SCALES = np.append(np.ldexp(1.0, np.arange(NAN_SCALE) - 127), np.nan).astype(np.float32)
# A magnitude's code is the number of these that it exceeds. A tie goes to the even code.
STEPS = (_MAGNITUDES[:-1] + _MAGNITUDES[1:]) / 2
STEPS[1::2] = np.nextafter(STEPS[1::2], np.float32(0))


def expand_products(workload: Workload) -> Workload:
    """Replaces each MXFP4 product by `dequantize_mxfp4` and a plain product.

    If both operands are expanded, those nodes have the attribute `any_order`: a block's elements
    may then come in any order that is the same for both.
    """
    nodes, types = [], dict(workload.types)
    for node in workload.nodes:
        if node.op != "matmul_mxfp4":
            nodes.append(node)
            continue
        # bf16 holds every value exactly.
        dtype = "bf16" if workload.compute_type(node) == "bf16" else "f32"
        factors = []
        for codes, scales in (node.inputs[:2], node.inputs[2:]):
            if not scales:
                factors.append(codes)
                continue
            name = f"{node.outputs[0]}: factor {len(factors)}"
            *rows, width = types[codes or ""].shape
            types[name] = TensorType(dtype, (*rows, 2 * width))
            options = {"any_order": bool(node.inputs[1])}
            nodes.append(Node("dequantize_mxfp4", [codes, scales], [name], options))
            factors.append(name)
        flips = {"transpose_a": False, "transpose_b": True, "transpose_out": False}
        nodes.append(Node("matmul", factors, node.outputs, flips))
    return replace(workload, nodes=nodes, types=types)
