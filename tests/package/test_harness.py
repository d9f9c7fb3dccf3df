"""kingpost.check, kingpost.bench and `python -m kingpost`."""

import functools
import importlib.util
import json
import subprocess
import sys
import threading

import kingpost as kp
import numpy as np
import pytest

TINY = {"M": 3, "N": 17}


def test_a_suite_alone(tmp_path):
    results = kp.check("relu", set={"M": [1, 7], "N": 5, "dtype": "bf16"}, threads=1)
    assert results
    assert [row["status"] for row in results] == ["passed", "passed"]
    assert results.document["environment"]["threads"] == 1
    assert "2 passed" in repr(results)
    results.save(tmp_path / "saved.json")
    assert json.loads((tmp_path / "saved.json").read_text())["results"] == results.results


def test_no_other_kind_of_file_is_replaced(tmp_path):
    results = kp.check("relu", set=TINY, json=tmp_path / "results.json")
    results.save(tmp_path / "results.json")
    mine = tmp_path / "mine.json"
    mine.write_text('{"cases": []}')
    with pytest.raises(OSError, match="mine.json"):
        results.save(mine)
    with pytest.raises(ValueError, match="mine.json"):
        kp.check("relu", set=TINY, json=mine)
    assert mine.read_text() == '{"cases": []}'


def test_a_closure_is_timed_and_displayed():
    floor = np.float32(0)

    def mine(x):
        return np.maximum(x, floor)

    results = kp.bench("relu", mine, set=TINY, budget=0.01)
    assert results.passed
    assert [row["implementation"] for row in results] == ["kingpost", "mine.py"]
    assert all(row["median_ns"] > 0 for row in results)
    (comparison,) = results.comparisons
    page = results._repr_html_()
    assert page.count("<table>") == 2
    assert f"<td>{comparison['speedup']:.2f}x</td>" in page


def test_wrong_functions_fail_with_their_reasons():
    def raises(x):
        raise KeyError("<lost>")

    results = kp.check(
        "relu", [lambda x: x + 1, lambda x: np.maximum(x, 0, out=x), raises], set=TINY
    )
    assert not results
    assert {row["implementation"]: row["status"] for row in results} == {
        "kingpost": "passed",
        "lambda.py": "incorrect_numerical",
        "lambda-2.py": "policy_violation",
        "raises.py": "runtime_error",
    }
    assert "&lt;lost&gt;" in results._repr_html_()


def test_prepare_parameters_and_pytorch():
    def prepare(x, *, axis):
        import torch

        return functools.partial(torch.softmax, dim=axis)

    sizes = TINY | {"axis": 0}
    assert kp.check(
        "softmax", lambda x, *, state: state(x), prepare=prepare, framework="torch", set=sizes
    )


def test_what_a_notebook_defines_is_carried(python):
    printed = python("""
        import abc, collections, dataclasses, enum, functools, threading, xml.dom.minidom
        import numpy as np, kingpost as kp

        unused = threading.Lock()
        Pair = collections.namedtuple("Pair", "low high")

        class Side(enum.Enum):
            LOW = 0

        class Base(abc.ABC):
            @abc.abstractmethod
            def bounds(self): ...
            def __call__(self, x):
                assert xml.dom.minidom.parseString
                return np.clip(x, *[np.float32(bound) for bound in self.bounds()])

        @dataclasses.dataclass(frozen=True)
        class Clip(Base):
            pair: Pair
            @property
            def low(self):
                return self.pair[Side.LOW.value]
            def bounds(self):
                return self.low, infinity()
            def __call__(self, x):
                return super().__call__(x)

        @functools.cache
        def infinity():
            return np.inf

        def make():
            def countdown(x, steps=2):
                return countdown(x, steps - 1) if steps else kp.copy(clip(x))
            return countdown

        clip = Clip(Pair(0, None))
        print(kp.check("relu", [make(), clip], set={"M": 3, "N": 17}))
        """)
    assert "countdown.py: 1 passed" in printed
    assert "Clip.py: 1 passed" in printed


def test_a_kernel_with_a_class_is_the_same_code_in_each_process(python):
    script = """
        import kingpost as kp

        class Relu:
            def __call__(self, x):
                return x.clip(0)

        print(kp.check("relu", Relu(), set={"M": 3, "N": 17}).document["identities"]["Relu.py"])
        """
    assert python(script) == python(script)


def test_a_kernel_from_a_module_that_was_loaded_by_its_path(tmp_path, monkeypatch):
    path = tmp_path / "elsewhere.py"
    path.write_text("def helper(x): return x.clip(0)\ndef mine(x): return helper(x)\n")
    spec = importlib.util.spec_from_file_location("elsewhere", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setitem(sys.modules, "elsewhere", module)
    assert kp.check("relu", module.mine, set=TINY)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"suite": "no-such-suite"}, ValueError, "no-such-suite"),
        ({"suite": len}, TypeError, "suite"),
        ({"kernel": 3}, TypeError, "kernel"),
        ({"kernel": functools.partial(print, threading.Lock())}, TypeError, "kernel .*lock"),
        ({"prepare": len}, ValueError, "prepare"),
        ({"framework": "jax"}, ValueError, "framework"),
        ({"no_such_flag": 1}, ValueError, "no-such-flag"),
        ({"filter": "nothing"}, ValueError, "nothing"),
    ],
)
def test_bad_usage_raises(arguments, error, message):
    with pytest.raises(error, match=message):
        kp.check(**({"suite": "relu"} | arguments))


def test_the_command_runs_kernels_in_this_python(tmp_path, monkeypatch):
    monkeypatch.delenv("KINGPOST_PYTHON", raising=False)
    kernel = tmp_path / "mine.py"
    kernel.write_text(
        "import os\n"
        "def kernel(x):\n"
        f"    assert os.environ['KINGPOST_PYTHON'] == {sys.executable!r}\n"
        "    return x.clip(0)\n"
    )
    command = [
        sys.executable,
        "-m",
        "kingpost",
        "check",
        "relu",
        "--set",
        "M=1",
        "--kernel",
        kernel,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "mine.py: 1 passed" in done.stdout


def test_a_notebook_shows_control_characters_as_text(tmp_path):
    kernel = tmp_path / "a\x1b<b>.py"
    kernel.write_text("def kernel(x): raise ValueError('\\u202e')")
    page = kp.check("relu", kernel, set={"M": 1, "N": 8})._repr_html_()
    assert r"a\x1b&lt;b&gt;.py" in page and r"\xe2\x80\xae" in page
    assert "\x1b" not in page and "\u202e" not in page
