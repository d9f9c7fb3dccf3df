"""How arrays go in and out, and what is refused."""

import array
import pickle

import kingpost as kp
import ml_dtypes
import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode


def ramp(*shape):
    count = int(np.prod(shape))
    return (np.arange(count, dtype=np.float32) - count // 2).reshape(shape)


def read_only(x):
    x.flags.writeable = False
    return x


def packed_field(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("value", "f4")])
    records["value"] = x
    return records["value"]


def misaligned(x):
    return np.frombuffer(bytearray(b"\0" + x.tobytes()), x.dtype, offset=1).reshape(x.shape)


class OnlyDLPack:
    def __init__(self, inner):
        self.inner = inner

    def __dlpack__(self, **options):
        return self.inner.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self):
        return self.inner.__dlpack__()


@pytest.mark.parametrize(
    "disguise",
    [
        read_only,
        packed_field,
        misaligned,
        memoryview,
        np.asfortranarray,
        OnlyDLPack,
        OldDLPack,
        lambda x: OnlyDLPack(read_only(np.asfortranarray(x))),
        lambda x: x.view(np.recarray),
        lambda x: pickle.loads(pickle.dumps(x)),
    ],
)
def test_any_array_gives_numpy(disguise):
    got = kp.relu(disguise(ramp(3, 5)))
    assert type(got) is np.ndarray
    np.testing.assert_array_equal(got, ramp(3, 5).clip(0), strict=True)


def test_broadcast_scalar_and_plain_buffer():
    np.testing.assert_array_equal(kp.relu(np.broadcast_to(ramp(3), (2, 3))), [[0, 0, 1]] * 2)
    np.testing.assert_array_equal(kp.mul(ramp(3), np.float32(2)), [-2, 0, 2])
    np.testing.assert_array_equal(kp.relu(array.array("f", [-1, 2])), [0, 2])


def test_the_first_argument_decides_the_kind():
    x, tensor = ramp(3), torch.ones(3)
    assert type(kp.add(x, tensor)) is np.ndarray
    assert type(kp.add(tensor, x)) is torch.Tensor


@pytest.mark.parametrize("count", [3, 100_000])
def test_results_are_the_callers_own(count):
    for x in (ramp(count), torch.from_numpy(ramp(count))):
        first, second = kp.relu(x), kp.relu(x)
        first[...] = -1
        np.testing.assert_array_equal(second, ramp(count).clip(0))


def test_a_lazily_negated_tensor_has_its_values():
    negated = torch.tensor([1 + 2j, 3 - 4j]).conj().imag
    assert negated.is_neg()
    assert kp.relu(negated).tolist() == [0, 4]


def test_the_default_device_is_not_the_results():
    x = torch.ones(3)
    with torch.device("meta"):
        assert kp.relu(x).tolist() == [1, 1, 1]


def test_a_changed_weight_is_seen():
    a, b = np.ones((4, 64), np.float32), np.ones((64, 64), np.float32)
    assert (kp.matmul(a, b) == 64).all()
    b *= 2
    assert (kp.matmul(a, b) == 128).all()


def test_calls_that_differ_only_in_layout_or_attribute_do_not_share_a_plan():
    x = ramp(4, 4)
    np.testing.assert_array_equal(kp.matmul(x, x), x @ x)
    np.testing.assert_array_equal(kp.matmul(x, x.T), x @ x.T)
    np.testing.assert_array_equal(kp.matmul(x.T, x), x.T @ x)
    np.testing.assert_array_equal(kp.matmul(x, x, transpose_b=True), x @ x.T)
    np.testing.assert_array_equal(kp.layer_norm(x * 0, x[0], None), x * 0)
    np.testing.assert_array_equal(kp.layer_norm(x * 0, None, x[0]), x * 0 + x[0])


def test_numpy_scalars_and_types_serve_as_attributes():
    x = ramp(2, 3)
    np.testing.assert_array_equal(kp.softmax(x, np.int64(0)), kp.softmax(x, 0))
    np.testing.assert_array_equal(kp.axpy(np.float32(2), x, x), 3 * x)
    np.testing.assert_array_equal(kp.transpose(x, np.array([1, 0])), x.T)
    for dtype in (np.float16, np.dtype("float16"), torch.float16, "float16", "f16"):
        assert kp.copy(x, dtype).dtype == np.float16
    assert kp.copy(x, ml_dtypes.bfloat16).dtype == ml_dtypes.bfloat16


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_out_is_written_in_place_and_returned(convert):
    x, whole = convert(ramp(3, 5)), convert(np.full((5, 7), 9, np.float32))
    out = whole[:, 1::2].T
    assert kp.relu(x, out=out) is out
    np.testing.assert_array_equal(out, ramp(3, 5).clip(0))
    assert (whole[:, ::2] == 9).all()


def test_out_may_overlap_an_input():
    x = ramp(33, 33)
    wanted = x @ x.T
    kp.matmul(x, x.T, out=x)
    np.testing.assert_array_equal(x, wanted)


def test_autograd_notices_a_write_to_out():
    weight, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * x).sum()
    kp.sigmoid(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_are_taken_where_autograd_is_off(mode):
    weight = torch.nn.Parameter(torch.ones(2))
    with mode():
        assert kp.add(weight, weight, out=torch.empty(2)).tolist() == [2, 2]


def fake_tensor():
    with FakeTensorMode():
        return torch.ones(2, 2)


def freed_tensor():
    tensor = torch.ones(3, 2)[1:]
    tensor.untyped_storage().resize_(0)
    return tensor


BAD_ARRAYS = [
    (lambda: [[1.0, 2.0]], TypeError, "not list"),
    (lambda: "text", TypeError, "not str"),
    (lambda: np.ones((2, 2)), TypeError, "float64"),
    (lambda: np.ones((2, 2), np.int16), TypeError, "int16"),
    (lambda: np.ones((2, 2), ">f4"), TypeError, ">f4"),
    (lambda: np.ones((2, 2), object), TypeError, "object"),
    (lambda: np.ones((2, 2), np.uint8), ValueError, "u8"),
    (lambda: np.ma.ones((2, 2), np.float32), TypeError, "masked"),
    (lambda: np.ones((1,) * 9, np.float32), ValueError, "9 dimensions"),
    (lambda: np.ones((3, 2), np.float32), ValueError, "inner size of 3"),
    (lambda: torch.ones(2, 2, dtype=torch.float64), TypeError, "float64"),
    (lambda: torch.ones(2, 2, dtype=torch.complex64), TypeError, "complex64"),
    (lambda: torch.ones((1,) * 9), ValueError, "9 dimensions"),
    (lambda: torch.ones(2, 2, device="meta"), ValueError, "device meta"),
    (lambda: torch.ones(2, 2).to_sparse(), ValueError, "sparse"),
    (lambda: torch.ones(2, 2).to_mkldnn(), ValueError, "mkldnn"),
    (lambda: torch.ones(2, 2, requires_grad=True), ValueError, "gradient"),
    (lambda: torch.empty(2, 2, dtype=torch.quint8), TypeError, "cannot be read: .*$"),
    (fake_tensor, ValueError, "FakeTensor"),
    (freed_tensor, ValueError, "memory"),
    (lambda: OnlyDLPack(None), TypeError, "cannot be read"),
]


@pytest.mark.parametrize(("make", "error", "cause"), BAD_ARRAYS)
def test_a_bad_array_is_named(make, error, cause):
    with pytest.raises(error, match=f"^matmul: b .*{cause}"):
        kp.matmul(ramp(2, 2), make())


@pytest.mark.parametrize(
    ("out", "error", "cause"),
    [
        (ramp(3, 2), ValueError, r"\[3,2\] but must be float32 \[2,3\]"),
        (ramp(2, 3).astype(np.float16), TypeError, "float16"),
        (read_only(ramp(2, 3)), ValueError, "read-only"),
        (packed_field(ramp(2, 3)), ValueError, "in place"),
        (torch.zeros(3).expand(2, 3), ValueError, "stride 0"),
        ((ramp(2, 3), ramp(2, 3)), TypeError, "number 1"),
        (5, TypeError, "not int"),
    ],
)
def test_a_bad_out_is_named(out, error, cause):
    with pytest.raises(error, match=f" out .*{cause}"):
        kp.relu(ramp(2, 3), out=out)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: kp.relu(None), "x"),
        (lambda x: kp.softmax(x, 3), "axis"),
        (lambda x: kp.softmax(x, None), "axis"),
        (lambda x: kp.softmax(x, 1.0), "axis"),
        (lambda x: kp.softmax(x, 2**64), "axis"),
        (lambda x: kp.gelu(x, "fast"), "approximate"),
        (lambda x: kp.rms_norm(x, eps=float("nan")), "eps"),
        (lambda x: kp.rms_norm(x, eps=object()), "eps"),
        (lambda x: kp.copy(x, np.float64), "dtype"),
        (lambda x: kp.conv_transpose(x, x, strides=[0]), "strides"),
        (lambda x: kp.conv_transpose(x, x, strides=[1.5]), "strides"),
        (lambda x: kp.conv_transpose(x, x, strides=2), "strides"),
        (lambda x: kp.conv_transpose(x, x, pads=[1]), "pads"),
        (lambda x: kp.reshape(x, [1] * 9), "reshape"),
    ],
)
def test_a_bad_attribute_is_named(call, name):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        call(ramp(2, 2, 2))


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_an_impossible_result_is_a_memory_error(convert):
    x = convert(ramp(1, 1, 1))
    with pytest.raises(MemoryError):
        kp.conv_transpose(x, x, strides=[2**50], output_padding=[2**50 - 1])


def test_numpy_alone_is_enough(python):
    printed = python("""
        import sys
        sys.modules.update(torch=None, ml_dtypes=None)
        import numpy as np, kingpost as kp
        print(kp.relu(np.float32([-1, 2])))
        for bad in (lambda: kp.copy(np.float32([1]), "bfloat16"), lambda: kp.relu([1])):
            try:
                bad()
            except TypeError as error:
                print(error)
        """)
    assert "[0. 2.]" in printed
    assert "needs the package ml_dtypes" in printed
    assert "relu: x must be" in printed


def test_a_pytorch_without_the_fast_paths_works(python):
    printed = python("""
        import torch, kingpost as kp
        torch.Tensor.__dlpack_c_exchange_api__ = None
        del torch._C._dynamo.guards._empty_strided_cpu
        x = torch.tensor([[-1, 2], [3, -4]], dtype=torch.bfloat16, requires_grad=True)
        with torch.no_grad():
            print(kp.relu(x.T).tolist(), kp.relu(x, out=torch.empty_like(x)).tolist())
        """)
    assert printed == "[[0.0, 3.0], [2.0, 0.0]] [[0.0, 2.0], [3.0, 0.0]]\n"
