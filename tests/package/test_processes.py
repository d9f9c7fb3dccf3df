"""Nothing outlives its parent, and Ctrl-C is answered."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

# Each makes a temporary file and a child in a session of its own, says so, and never ends.
ENDLESS_FUNCTION = """
import pathlib, subprocess, tempfile, time
import kingpost

def kernel(x):
    tempfile.mkdtemp()
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path("busy").touch()
    time.sleep(600)

kingpost.bench("relu", kernel, set={"M": 1, "N": 8}, timeout=600, no_history=True)
"""
ENDLESS_COMPILER = "#!/bin/sh\nmktemp; setsid sleep 600 &\ntouch busy; sleep 600\n"
ENDLESS_TASK = """
import pathlib, subprocess, tempfile, time
tempfile.mkdtemp()
subprocess.Popen(["sleep", "600"], start_new_session=True)
pathlib.Path("busy").touch()
time.sleep(600)
"""
PROGRAMS = {
    "kernel": ENDLESS_FUNCTION,
    "compiler": "import kingpost; kingpost.check('relu', 'mine.c')",
    "task": "import kingpost; kingpost.check('task.py')",
}


class Family:
    """A Python program and all that it starts, known by a variable that they inherit."""

    def __init__(self, folder):
        self.folder = folder
        self.temporary = folder / "tmp"
        self.temporary.mkdir()

    def start(self, program, **variables):
        variables |= {"TMPDIR": self.temporary, "FAMILY": self.folder}
        return subprocess.Popen(
            [sys.executable, "-c", program], cwd=self.folder, env=os.environ | variables
        )

    def members(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"FAMILY={self.folder}\0".encode() in (process / "environ").read_bytes():
                    found.append(int(process.name))
        return found


@pytest.fixture
def family(tmp_path):
    started = Family(tmp_path)
    yield started
    for process in started.members():
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


def comes_true(condition):
    deadline = time.monotonic() + 90
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return bool(condition())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
@pytest.mark.parametrize("inside", PROGRAMS)
def test_the_end_of_python_leaves_no_process_or_folder(family, inside, ending):
    compiler = family.folder / "compiler"
    compiler.write_text(ENDLESS_COMPILER)
    compiler.chmod(0o755)
    (family.folder / "mine.c").touch()
    (family.folder / "task.py").write_text(ENDLESS_TASK)
    cache = family.folder / "cache"
    python = family.start(PROGRAMS[inside], CC=compiler, XDG_CACHE_HOME=cache)
    assert comes_true((family.folder / "busy").exists)
    assert len(family.members()) >= 5 and list(family.temporary.iterdir())

    python.send_signal(ending)
    assert python.wait(90) == -ending
    assert comes_true(lambda: not family.members())
    assert not list(family.temporary.iterdir())
    assert not list(cache.rglob("tmp.*")) and not list(cache.rglob("kingpost-*"))


def test_a_run_that_ends_well_leaves_nothing_either(family):
    python = family.start("""if True:
        import kingpost, tempfile
        def kernel(x):
            tempfile.mkdtemp()
            return x.clip(0)
        assert kingpost.check("relu", kernel, set={"M": 1, "N": 8})
        """)
    assert python.wait(90) == 0
    assert not family.members() and not list(family.temporary.iterdir())


def test_ctrl_c_stops_a_graph_between_two_kernels(python):
    printed = python("""
        import os, signal, threading, time
        import kingpost as kp
        import numpy as np

        graph = kp.Graph()
        x = value = graph.input("x", (1024, 1024))
        graph.output("first", kp.relu(x))
        for _ in range(2000):
            value = value @ x
        graph.output("last", value)
        program = kp.compile(graph, kp.Context(threads=1))
        first, last = (np.full((1024, 1024), 7, np.float32) for _ in range(2))

        def interrupt():
            while first[0, 0] == 7:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt, daemon=True).start()
        try:
            program(np.eye(1024, dtype=np.float32), out=(first, last))
        except KeyboardInterrupt:
            print(first[0, 0], last[0, 0], kp.relu(np.ones(1, np.float32))[0])
        """)
    assert printed == "1.0 7.0 1.0\n"
