"""These tests drive the kingpost binary that KINGPOST names, as a user would."""

import itertools
import json
import os
import subprocess
import sys
import textwrap
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest

pytest.register_assert_rewrite("torch_compiled")

CHECKOUT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("KINGPOST", CHECKOUT / "build/kingpost")).resolve()


@dataclass
class Run:
    status: int
    output: str
    document: dict

    def results(self, implementation):
        found = [
            result
            for result in self.document.get("results", [])
            if Path(result["implementation"]).name == Path(implementation).name
        ]
        assert found, self.output
        return found

    def result(self, implementation):
        (only,) = self.results(implementation)
        return only

    def assert_passed(self, implementation):
        failed = [result for result in self.results(implementation) if result["status"] != "passed"]
        assert not failed, self.output


@pytest.fixture(scope="session")
def kingpost(tmp_path_factory):
    """Runs the command. `sizes` becomes --set flags, and `kernels` --kernel flags."""
    assert BINARY.exists(), f"{BINARY} is missing: run make, or set KINGPOST"
    folder = tmp_path_factory.mktemp("runs")
    numbers = itertools.count()
    usual = {"KINGPOST_PYTHON": sys.executable, **os.environ, "XDG_CACHE_HOME": str(folder)}

    def run(*arguments, sizes="", kernels=(), environment=None, binary=BINARY):
        results = folder / f"{next(numbers)}.json"
        command = [binary, *arguments, "--json", results]
        command += [word for size in sizes.split() for word in ("--set", size)]
        command += [word for kernel in kernels for word in ("--kernel", kernel)]
        if arguments[0] == "bench":
            command += ["--budget", "0.05"]
        done = subprocess.run(
            [str(word) for word in command],
            cwd=folder,
            env=usual | (environment or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
            check=False,
        )
        document = json.loads(results.read_text()) if results.exists() else {}
        return Run(done.returncode, done.stdout, document)

    return run


@pytest.fixture(scope="session")
def needs_peer(kingpost):
    """Skips the test unless the binary finds the peer."""
    missing = {}

    def need(peer):
        if peer not in missing:
            run = kingpost("check", "relu", "--against", peer, sizes="M=1 N=1")
            missing[peer] = "make peers" in run.output
        if missing[peer]:
            pytest.skip(f"{peer} is not installed; run `make peers`")

    return need


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.write_text(textwrap.dedent(text))
        return path

    return write_file


@pytest.fixture
def fresh_dynamo():
    """For tests of the torch.compile back end, in which an unexpected fallback is an error."""
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*falls back to PyTorch")
        yield


@pytest.fixture(scope="session")
def checkout():
    return CHECKOUT


@pytest.fixture(scope="session")
def binary():
    return BINARY
