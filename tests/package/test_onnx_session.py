"""kingpost.InferenceSession: its interface, plans and stages, and the files that it refuses."""

import kingpost as kp
import numpy as np
import pytest
from onnx_models import assert_agree, model_of, randn

import onnx

WEIGHTS = randn(64, 64)
LINEAR = """g (float[rows, 64] x) => (float[rows, 64] y, float[?] s) {
    y = MatMul(x, w) s = ReduceMax<keepdims=0>(y, one) }"""


def linear():
    return model_of(LINEAR, w=WEIGHTS, one=np.array([1]))


def save_apart(folder):
    path = folder / "model.onnx"
    onnx.save(linear(), path, save_as_external_data=True, location="weights.bin")
    return path


def assert_linear(session, rows=3):
    x = randn(rows, 64)
    np.testing.assert_allclose(session.run(["y"], {"x": x})[0], x @ WEIGHTS, atol=1e-4)


def test_it_describes_and_selects_as_onnx_runtime_does():
    session = assert_agree(linear(), *({"x": randn(rows, 64)} for rows in (1, 5, 1, 40)))
    ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
    matrix = ("tensor(float)", ["rows", 64])
    assert ports == [("x", *matrix), ("y", *matrix), ("s", "tensor(float)", [None])]
    assert [y.shape for y in session.run(["s", "y", "s"], {"x": [[1] * 64]})] == [
        (1,),
        (1, 64),
        (1,),
    ]


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {}, "the input x is missing"),
        (None, {"z": randn(1)}, "no input 'z'; it has x"),
        (["z"], {"x": randn(1, 64)}, "no output 'z'; it has y, s"),
        (None, {"x": randn(2, 3)}, r"has the shape \[2,3\] but must have \[rows,64\]"),
        (None, {"x": np.ones((1, 64), np.int32)}, "x is i32 but must be f32"),
    ],
)
def test_a_wrong_call_is_named(names, feed, message):
    with pytest.raises(ValueError, match=message):
        kp.InferenceSession(linear()).run(names, feed)


def test_arithmetic_on_shapes_takes_no_step():
    model = model_of("""g (float[a, b] x) => (float[n] y) <int64[1] z = {0}, int64[1] o = {1}> {
        s = Shape(x) a = Gather(s, z) b = Gather(s, o) n = Mul(a, b)
        f = Reshape(x, n) y = Exp(f) }""")
    session = assert_agree(model, {"x": randn(2, 3)}, {"x": randn(5, 3)}, {"x": randn(5, 4)})
    assert session.explain().count("step ") == 1


def test_shapes_and_branches_may_depend_on_data():
    model = model_of("""g (float[n] x) => (float[m] y, int64[1, k] places) <float zero = {0}> {
        positive = Greater(x, zero)
        places = NonZero(positive)
        total = ReduceSum<keepdims=0>(x)
        is_up = Greater(total, zero)
        y = If(is_up) <then_branch = t () => (float[m] a) { a = Compress(x, positive) },
                       else_branch = e () => (float[m] b) { b = Concat<axis=0>(x, x) }> }""")
    rows = [[1, -1, 2], [3, 1, -1], [-5, 1, 2], [1, 1, 1], [-1, -1], [1, -1, 2]]
    session = assert_agree(model, *({"x": np.float32(row)} for row in rows))
    assert "depends on data" in session.explain()


def test_a_plan_that_was_dropped_is_made_again():
    session = kp.InferenceSession(linear())
    for rows in [*range(1, 100), 1]:
        assert_linear(session, rows)


def test_local_functions_take_attributes_and_their_defaults():
    model = model_of("""g (float[4] x) => (float[4] y) { t = local.f<slope=0.5>(x) y = local.f(t) }
        <domain: "local", opset_import: ["": 20]>
        f <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""")
    assert kp.InferenceSession(model).run(None, {"x": [-8, 0, 1, 2]})[0].tolist() == [-1, 0, 1, 2]


def test_noise_is_drawn_for_each_run():
    model = model_of(
        "g (float[n] x) => (float[n] y) { y = RandomNormalLike<mean=3.0, scale=2.0>(x) }"
    )
    session = kp.InferenceSession(model)
    first, second = (session.run(None, {"x": randn(40000)})[0] for _ in range(2))
    assert abs(first.mean() - 3) < 0.1 and abs(first.std() - 2) < 0.1
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05


def test_all_that_is_missing_is_listed_at_once():
    model = model_of("""g (float[2, 2] x, int64[1, 1] i) => (double y) {
        a = ScatterND<reduction="mul">(x, i, x) b = local.Mine(a) c = Det(b)
        y = Cast<to=11>(c) }""")
    with pytest.raises(kp.UnsupportedError) as caught:
        kp.InferenceSession(model)
    for lack in ("operator Det", "operator local.Mine", "type double", "reduction=mul"):
        assert lack in str(caught.value)


def test_external_data_may_be_linked_as_in_hugging_faces_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    save_apart(blobs)
    for number, file in enumerate(list(blobs.iterdir())):
        (snapshot / file.name).symlink_to(file.rename(blobs / str(number)))
    assert_linear(kp.InferenceSession(snapshot / "model.onnx"))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_stays_in_the_models_folder(tmp_path, way):
    model = onnx.load(save_apart(tmp_path), load_external_data=False)
    (folder := tmp_path / "inner").mkdir()
    (folder / "link").symlink_to(tmp_path / "weights.bin")
    places = {
        "relative": "../weights.bin",
        "absolute": str(tmp_path / "weights.bin"),
        "link": "link",
    }
    model.graph.initializer[0].external_data[0].value = places[way]
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="outside the model's folder"):
        kp.InferenceSession(folder / "model.onnx")


def test_a_file_may_be_deleted_but_never_gives_anothers_weights(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(linear(), path)
    deleted = kp.InferenceSession(path)
    path.unlink()
    assert_linear(deleted)
    onnx.save(linear(), path)
    overwritten = kp.InferenceSession(path)
    onnx.save(model_of(LINEAR, w=-WEIGHTS, one=np.array([1]), more=WEIGHTS), path)
    with pytest.raises(RuntimeError, match="has changed since it was loaded"):
        assert_linear(overwritten)


def test_a_damaged_file_is_refused(tmp_path):
    whole = linear().SerializeToString()
    for size in (0, 1, 50, len(whole) // 2, len(whole) - 1):
        with pytest.raises(ValueError, match=r"cut off|empty"):
            kp.InferenceSession(whole[:size])
    path = save_apart(tmp_path)
    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(ValueError, match=r"weights\.bin is cut off"):
        kp.InferenceSession(path)
    absurd = linear()
    absurd.graph.initializer[0].dims[0] = 1 << 40
    with pytest.raises(ValueError, match="16384 are stored"):
        kp.InferenceSession(absurd)


@pytest.mark.parametrize(("levels", "message"), [(40, "500000 nodes"), (100, "64 deep")])
def test_functions_that_multiply_are_refused(levels, message):
    head = '<domain: "local", opset_import: ["": 20, "local": 1]>'
    text = "g (float x) => (float y) { y = local.f0(x) }"
    text += f"{head} f{levels} (a) => (b) {{ b = Neg(a) }}"
    for i in range(levels):
        text += f"{head} f{i} (a) => (b) {{ t = local.f{i + 1}(a) b = local.f{i + 1}(t) }}"
    with pytest.raises(ValueError, match=message):
        kp.InferenceSession(model_of(text))


def test_a_real_bin_has_the_phase_of_atan2_as_pytorch_exports_it():
    model = model_of("g (float[1, 20, 1] x) => (float[1, 11, 2] y) { y = DFT<onesided=1>(x) }")
    signal = np.float32([-2, -1] * 10).reshape(1, 20, 1)
    real, imaginary = kp.InferenceSession(model).run(None, {"x": signal})[0][0, ::10].T
    assert real.tolist() == [-30, -10] and all((imaginary > 0) & (imaginary < 1e-12))
    assert kp.InferenceSession(model).run(None, {"x": 0 * signal})[0][..., 1].all()
