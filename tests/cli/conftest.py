"""Runs the binary that KINGPOST names, in an empty folder, on tiny suites."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

# With one channel and one tap, a transposed convolution is y = x * w.
SCALE_KERNEL = """
#include <kingpost/kernel.h>
#include <stdio.h>
#include <unistd.h>

int kingpost_kernel(KingpostCall* call) {
  const float* x = call->inputs[0].data;
  const float* w = call->inputs[1].data;
  float* y = call->outputs[0].data;
  const int64_t n = kingpost_elements(&call->outputs[0]);
  for (int64_t i = 0; i < n; ++i) y[i] = x[i] * w[0];
  %s
  return KINGPOST_OK;
}
"""

# On the case of length 7 the kernel says that it has come, and waits while `hold` exists.
HOLD = """
  while (n == 7 && access("hold", F_OK) == 0) {
    fclose(fopen("waiting", "w"));
    usleep(10000);
  }
"""


class Workplace:
    def __init__(self, folder, cache):
        built = Path(__file__).parents[2] / "build" / "kingpost"
        self.binary = os.path.abspath(os.environ.get("KINGPOST", built))
        self.folder = folder
        self.environment = os.environ | {
            "XDG_STATE_HOME": str(folder / "state"),
            "XDG_CACHE_HOME": str(cache),
        }

    def start(self, *words, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        return subprocess.Popen(
            words,
            cwd=self.folder,
            env=self.environment,
            encoding="utf-8",
            start_new_session=True,
            **streams,
        )

    def finish(self, process, status):
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
        assert process.returncode == status, f"{out}\n{err}"
        return subprocess.CompletedProcess(process.args, status, out, err)

    def run(self, *arguments, status=0, **streams):
        return self.finish(self.start(self.binary, *arguments, **streams), status)

    def shell(self, command, status=0):
        return self.finish(self.start("bash", "-c", command), status)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return name

    def read(self, name="out.json"):
        return json.loads((self.folder / name).read_text())

    def statuses(self, implementation="kingpost"):
        rows = self.read()["results"]
        return {r["case"]: r["status"] for r in rows if r["implementation"] == implementation}

    @staticmethod
    def case(name, length=8, **fields):
        def tensor(shape):
            return {"shape": shape, "dtype": "float32", "dist": "normal", "seed": shape[2]}

        return {
            "name": name,
            "inputs": {"x": tensor([1, 1, length]), "w": tensor([1, 1, 1])},
            "outputs": {"y": {"shape": [1, 1, length], "dtype": "float32"}},
        } | fields

    def suite(self, *cases, name="tiny.json"):
        return self.write(name, json.dumps({"op": "ConvTranspose", "cases": cases}, indent=1))

    def kernel(self, afterwards="", name="mine.c"):
        return self.write(name, SCALE_KERNEL % afterwards)

    def start_held(self, command, *flags, before=1, afterwards=""):
        """Runs mine.c on tiny.json, and returns once it waits in the last case but one."""
        cases = [self.case(f"early{i}", 8 + i) for i in range(before)]
        self.suite(*cases, self.case("held", 7), self.case("last", 6))
        self.kernel(HOLD + afterwards)
        self.write("hold", "")
        (self.folder / "waiting").unlink(missing_ok=True)
        process = self.start(self.binary, command, "tiny.json", "--kernel", "mine.c", *flags)
        deadline = time.monotonic() + 100
        while not (self.folder / "waiting").exists() and time.monotonic() < deadline:
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        return process

    def release(self, process, signal_number=None, status=0):
        """Lets a held run go on, or stops it."""
        if signal_number:
            # A terminal sends it to the whole foreground group.
            os.killpg(process.pid, signal_number)
            status = -signal.SIGKILL if signal_number == signal.SIGKILL else 130
            process.wait(timeout=120)
        (self.folder / "hold").unlink()
        return self.finish(process, status)


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def here(tmp_path, kernel_cache):
    return Workplace(tmp_path, kernel_cache)
