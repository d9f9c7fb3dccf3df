"""A wheel of the last commit, in an environment that has only NumPy. It takes minutes to build."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
RUNTIMES = ("linux-vdso", "libc.", "libm.", "libstdc++.", "libgcc_s.")


@pytest.mark.skipif(
    os.environ.get("KINGPOST_EXTENSIVE") != "1", reason="needs KINGPOST_EXTENSIVE=1"
)
def test_the_wheel_stands_alone(tmp_path, monkeypatch):
    for name in ("PYTHONPATH", "KINGPOST_PYTHON"):
        monkeypatch.delenv(name, raising=False)

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    scripts = tmp_path / "venv/bin"
    run(os.environ.get("PYTHON", sys.executable), "-m", "venv", "venv")
    run(scripts / "pip", "wheel", "--no-deps", f"git+file://{CHECKOUT}")
    run(scripts / "pip", "install", *tmp_path.glob("kingpost-*.whl"))
    installed = {
        line.split()[0].split("==")[0] for line in run(scripts / "pip", "freeze").splitlines()
    }
    assert installed == {"cloudpickle", "kingpost", "numpy"}

    (package,) = tmp_path.glob("venv/lib/*/site-packages/kingpost")
    assert (package / "py.typed").exists()
    assert (package / "_core.pyi").exists()
    for binary in (package / "bin/kingpost", *package.glob("_core*.so")):
        for line in run("ldd", binary).splitlines():
            if "=>" in line and not line.strip().startswith(RUNTIMES):
                assert f"=> {package}" in line

    assert "swiglu" in run(scripts / "kingpost", "list", "nkibench")
    kernel = CHECKOUT / "examples/kernels/rms_norm_numpy.py"
    run(scripts / "kingpost", "check", "rms_norm", "--set", "M=3", "--kernel", kernel)
    program = """if True:
        from importlib.metadata import entry_points, version
        import kingpost
        assert kingpost.__version__ == version("kingpost")
        assert entry_points(group="torch_dynamo_backends").names == {"kingpost"}
        import sys
        ones = [[1.0] * 5] * 2
        assert kingpost.InferenceSession(sys.argv[1]).run(None, {"x": ones})[0] == 10
        assert kingpost.check("silu", lambda x: kingpost.silu(x), set={"M": 3})
        """
    run(scripts / "python", "-c", program, CHECKOUT / "tests/install/sum.onnx")
