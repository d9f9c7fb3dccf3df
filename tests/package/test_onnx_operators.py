"""What ONNX's node tests leave out, against ONNX Runtime: its own operators above all."""

import numpy as np
import pytest
from onnx_models import assert_agree, model_of, randn

import onnx

X, WIDE = randn(2, 5, 32), randn(2, 7, 32)
GAIN, BIAS = randn(32), randn(1, 32)[0]
LENGTHS = np.int32([5, 3])
MASK = np.int32(np.arange(5) < LENGTHS[:, None])
PAST = randn(2, 2, 4, 3, 8)
COS, SIN = np.cos(randn(16, 8)), np.sin(randn(16, 8))
MS = "com.microsoft."


def grouped(attributes, length, past, totals, rotary=False):
    k, v = randn(2, len(totals), length, 32)
    caches = (
        randn(2, len(totals), 2, past, 16)
        * (np.arange(past) < np.subtract(totals, length)[:, None, None])[..., None]
    )
    inputs = [
        randn(len(totals), length, 64),
        k,
        v,
        *caches,
        np.int32(totals) - 1,
        np.int32(max(totals)),
    ]
    name = f"{MS}GroupQueryAttention<num_heads=4, kv_num_heads=2{attributes}>"
    return name, inputs + [COS, SIN] * rotary, "y, k, v"


def recurrent(name, gates, *more):
    weights = [randn(2, gates * 4, 32) / 4, randn(2, gates * 4, 4), randn(2, gates * 8)]
    return (
        f'{name}direction="bidirectional", hidden_size=4>',
        [randn(5, 2, 32), *weights, *more],
        "y, h",
    )


CASES = [
    (MS + "Gelu", [X], "y"),
    (MS + "BiasGelu", [X, BIAS], "y"),
    (MS + "FastGelu", [X, BIAS], "y"),
    (MS + "QuickGelu", [X], "y"),
    (MS + "FusedMatMul<alpha=0.5, transB=1>", [X, WIDE], "y"),
    ("SimplifiedLayerNormalization<axis=-1, epsilon=1e-6>", [X, GAIN], "y"),
    (MS + "SkipLayerNormalization", [X, X[::-1], GAIN, BIAS, GAIN], "y, , , sum"),
    (MS + "SkipSimplifiedLayerNormalization", [X, X[::-1], GAIN], "y, , , sum"),
    (
        MS + "EmbedLayerNormalization",
        [MASK * 3, MASK, randn(9, 32), randn(8, 32), randn(2, 32), GAIN, BIAS, MASK],
        "y, lengths",
    ),
    (MS + "Attention<num_heads=4>", [X, randn(32, 96) / 4, randn(96), LENGTHS], "y"),
    (MS + "Attention<num_heads=4>", [X, randn(32, 96) / 4, randn(96), MASK], "y"),
    (
        MS + "Attention<num_heads=4, unidirectional=1>",
        [X, randn(32, 96) / 4, randn(96), None, PAST],
        "y, present",
    ),
    (MS + "MultiHeadAttention<num_heads=4>", [X, WIDE, -WIDE, randn(96), LENGTHS], "y"),
    (
        MS + "MultiHeadAttention<num_heads=4, scale=0.2>",
        [X, X, -X, None, MASK, randn(1, 4, 5, 5)],
        "y",
    ),
    (
        MS + "MultiHeadAttention<num_heads=4, unidirectional=1>",
        [X, X, -X, None, None, None, *PAST],
        "y, k, v",
    ),
    (MS + "MultiHeadAttention<num_heads=4>", [X, *PAST], "y"),
    (MS + "RotaryEmbedding", [X, np.int64(MASK) * 3, COS, SIN], "y"),
    (MS + "RotaryEmbedding<interleaved=1>", [randn(2, 3, 5, 16), np.int64([4]), COS, SIN], "y"),
    (
        MS + "RotaryEmbedding<num_heads=1, rotary_embedding_dim=16>",
        [X, np.int64([0]), COS, SIN],
        "y",
    ),
    grouped("", 5, 0, [5, 5]),
    grouped(", do_rotary=1", 5, 0, [5], rotary=True),
    grouped(", do_rotary=1, rotary_interleaved=1", 1, 6, [7, 4], rotary=True),
    grouped(", softcap=2.0", 3, 8, [6]),
    grouped(", local_window_size=2", 5, 0, [5]),
    grouped(", local_window_size=3", 1, 6, [7]),
    recurrent("LSTM<", 4),
    recurrent("LSTM<", 4, LENGTHS, randn(2, 2, 4), -randn(2, 2, 4), randn(2, 12)),
    recurrent("GRU<linear_before_reset=1, ", 3, None, randn(2, 2, 4)),
    recurrent("GRU<", 3, LENGTHS),
    recurrent('RNN<activations=["Relu", "Tanh"], ', 1),
    ('Einsum<equation="bik,bjk->bji">', [X, WIDE], "y"),
    ('Einsum<equation="...k,k,mk">', [X, GAIN, COS.reshape(4, 32)], "y"),
    ('Einsum<equation="bii->b">', [randn(2, 4, 4)], "y"),
    ("Div", [np.int64([7, -7, 7, -7]), np.int64([2, 2, -2, -2])], "y"),
    ("Slice", [X, *np.int64([[-9], [-(2**63)], [1], [-1]])], "y"),
    ("Pad", [X, np.int64([0, -1, 2, 0, 1, -3])], "y"),
    ("ScatterElements<axis=1>", [X, np.int64([[[4, -2]]]), randn(1, 1, 2)], "y"),
    (
        "MaxPool<kernel_shape=[2, 3], pads=[1, 0, 1, 1], strides=[2, 2]>",
        [randn(2, 3, 5, 6)],
        "y, i",
    ),
    ("MatMulInteger", [np.full((2, 3000), 255, np.uint8), np.full((3000, 3), 253, np.uint8)], "y"),
    (
        "ConvInteger<group=2, pads=[1, 1]>",
        [np.uint8(abs(randn(1, 200, 9)) * 50), np.uint8(abs(randn(4, 100, 3)) * 50), np.uint8(7)],
        "y",
    ),
]


@pytest.mark.parametrize("as_constants", [False, True], ids=["fed", "constant"])
@pytest.mark.parametrize(("operator", "inputs", "outputs"), CASES, ids=[case[0] for case in CASES])
def test_operator(operator, inputs, outputs, as_constants):
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: np.array(x, order="C") for name, x in zip(names, inputs, strict=True) if name}
    feed = {"x0": given.pop("x0")} if as_constants else given
    text = f"g () => () {{ {outputs} = {operator}({', '.join(names)}) }}"
    model = model_of(text, **(given if as_constants else {}))
    for name, x in feed.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, x.shape))
    model.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in outputs.split(", ") if name
    )
    assert_agree(model, feed)
