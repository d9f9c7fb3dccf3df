"""What `--slurm` says to Slurm, with stand-ins for its commands. test_slurm.py uses a real one."""

import json
import os
import signal
import sys

import pytest
from slurm_cluster import wait_until

# The job is on the cluster `far`. It runs when squeue asks there for the second time.
STAND_IN = """
import json, os, pathlib, subprocess, sys

command, words = os.path.basename(sys.argv[0]), sys.argv[1:]
with open("calls", "a") as calls:
    print(json.dumps([command, *words]), file=calls)
flags = dict(word.split("=", 1) for word in words if "=" in word)
job = pathlib.Path("job")
if command == "sbatch":
    job.write_text(words[-1])
    print("sbatch: welcome to the site", file=sys.stderr)
    print(os.environ.get("ANSWER", "41;far"))
elif flags.get("--clusters") == "far" and job.exists():
    if command == "scancel":
        job.unlink()
    elif os.path.exists("hold") or not os.path.exists("asked"):
        pathlib.Path("asked").touch()
        print("CLUSTER: far\\ntask|PENDING|Priority")
    else:
        subprocess.run(["sh", job.read_text()], env=os.environ | {"SLURM_ARRAY_TASK_ID": "1"})
        job.unlink()
"""


@pytest.fixture
def there(here):
    for command in ("sbatch", "squeue", "scancel"):
        here.write(f"bin/{command}", f"#!{sys.executable} -S\n{STAND_IN}")
        (here.folder / "bin" / command).chmod(0o755)
    kept = {k: v for k, v in here.environment.items() if not k.startswith(("SBATCH_", "SLURM_"))}
    here.environment = kept | {"PATH": f"{here.folder}/bin:{os.environ['PATH']}"}
    here.suite(here.case("a"))
    return here


COMMAND = ("check", "tiny.json", "--slurm", "1", "--json", "out.json")


def count(there, command):
    lines = (there.folder / "calls").read_text().splitlines()
    return [json.loads(line)[0] for line in lines].count(command)


def start_held(there):
    there.write("hold", "")
    process = there.start(there.binary, *COMMAND)
    wait_until((there.folder / "asked").exists, "the job waits")
    return process


@pytest.mark.parametrize("clusters", [{}, {"SBATCH_CLUSTERS": "near,far"}])
def test_a_job_is_followed_to_its_cluster(there, clusters):
    there.environment |= clusters
    assert "job 41 on far" in there.run(*COMMAND).stderr
    assert there.statuses() == {"a": "passed"}
    assert count(there, "sbatch") == 1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=str)
def test_a_job_is_cancelled_on_its_cluster(there, ending):
    process = start_held(there)
    process.send_signal(ending)
    there.finish(process, 130)
    assert not (there.folder / "job").exists()
    assert count(there, "sbatch") == 1


def test_resume_finds_the_cluster_of_a_submitter_that_was_killed(there):
    process = start_held(there)
    process.kill()
    process.communicate()
    process = there.start(there.binary, *COMMAND, "--resume")
    assert "waiting for the earlier job" in process.stderr.readline()
    (there.folder / "hold").unlink()
    there.finish(process, 0)
    assert count(there, "sbatch") == 1


def test_a_job_that_cannot_be_followed_is_not_submitted_again(there):
    there.environment["ANSWER"] = "Queued."
    assert "no job id" in there.run(*COMMAND, status=2).stderr
    assert count(there, "sbatch") == 1


def test_every_word_reaches_the_task_through_sh(there):
    kernel = there.kernel("y[0] *= ONE * TWO / 2;", name="it's $HOME `a` \\n %s \x1b\r\n\".c")
    there.run(*COMMAND, "--kernel", kernel, "--kernel-flags=-DONE=1\t-DTWO='(1\t+ 1)'")
    assert there.statuses(kernel) == {"a": "passed"}
