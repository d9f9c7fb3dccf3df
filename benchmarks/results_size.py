#!/usr/bin/env python3
"""Shows how saving, reading and comparing results grow with the number of cases.

    benchmarks/results_size.py [--cases 1000 10000] [--build build]

It checks that many tiny cases, gives them the timing of one real run, and uses the file as both
sides of a comparison. The bytes are all that the command and its workers write, to pipes too.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path


def bytes_written() -> int:
    """By this process, and by the children that it has waited for."""
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["wchar"])


def measure(binary: Path, cases: int, folder: Path) -> None:
    def run(command: str, *more: str) -> None:
        start, before = time.perf_counter(), bytes_written()
        words = [str(binary), *command.split(), *more]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        seconds, megabytes = time.perf_counter() - start, (bytes_written() - before) / 1e6
        print(f"{cases:6} cases {seconds:8.2f} s {megabytes:9.1f} MB   kingpost {command}")

    rows = ",".join(str(n + 1) for n in range(max(1, cases // 100)))
    columns = ",".join(str(n + 1) for n in range(100))
    run("check relu --threads 1 --json all.json", f"--set=M={rows}", f"--set=N={columns}")
    run("bench relu --threads 1 --budget 0.005 --set M=1 --set N=1 --no-history --json one.json")
    checked, timed = (json.loads((folder / name).read_text()) for name in ("all.json", "one.json"))
    results = [timed["results"][0] | row for row in checked["results"]]
    timed |= {"results": results, "workloads": checked["workloads"]}
    (folder / "timed.json").write_text(json.dumps(timed))

    run("compare timed.json timed.json")
    run("merge timed.json --json merged.json --history .kingpost/history.db")
    run("compare latest latest")
    for name in ("markdown", "html", "csv", "junit"):
        run(f"report --base timed.json --format {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--cases", type=int, nargs="+", default=[1000, 10_000], help="each a multiple of 100"
    )
    parser.add_argument("--build", type=Path, default=Path("build"))
    options = parser.parse_args()
    for cases in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            measure(options.build.resolve() / "kingpost", cases, Path(folder))


if __name__ == "__main__":
    main()
