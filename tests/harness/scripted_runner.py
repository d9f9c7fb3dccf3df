"""A runner for relu(x + bias) in f32, whose routes misbehave as their names say.

Usage: scripted_runner.py ROUTE...
"""

import json
import os
import sys
import time
from array import array

CHANNEL, MEMORY = 3, 4
ROUTES = sys.argv[1:]
requests = os.fdopen(CHANNEL)


def send(kind, **fields):
    os.write(CHANNEL, json.dumps({"type": kind, **fields}).encode() + b"\n")


def fetch(index, size):
    data = b""
    while len(data) < size:
        send("fetch", input=index, offset=len(data))
        data += os.pread(MEMORY, json.loads(requests.readline())["bytes"], 0)
    return array("f", data)


class Prepared:
    def __init__(self, case, route):
        self.case, self.route, self.calls, self.first, self.seen = case, route, 0, None, set()
        self.seen_inputs, self.skips = set(), False
        self.size = 4 * case["workload"]["outputs"][0]["shape"][0]
        self.bias = fetch(0 if route == "fetches_input" else 1, self.size)

    def compute(self, x):
        y = [max(a + b, 0) for a, b in zip(x, self.bias, strict=True)]
        self.first = self.first or y
        self.seen_inputs.add(x.tobytes())
        self.skips = self.route == "skips_once" and len(self.seen_inputs) == 7
        if self.route == "caches" or self.skips:
            return self.first
        if self.route == "positive_only":
            return [max(abs(a) + b, 0) for a, b in zip(x, self.bias, strict=True)]
        if self.route == "wrong" or self.case["parameters"].get("tile") == 13:
            return [*y[:-1], y[-1] + 1]
        if self.route == "needs_new_inputs":
            assert x.tobytes() not in self.seen or self.calls == 1
            self.seen.add(x.tobytes())
        return y

    def misbehave(self, x_at, y_at):
        if self.route == "crashes" or (self.route == "crashes_later" and self.calls == 3):
            print("something is amiss", flush=True)
            os.abort()
        if self.route == "hangs":
            time.sleep(600)
        if self.route == "hoards":
            self.hoard = b"x" * (120 << 20)
        stray = {"overruns": y_at + self.size, "underruns": y_at - 4, "scribbles": x_at + 8}
        if self.route in stray:
            os.pwrite(MEMORY, b"\x01\x02\x03\x04", stray[self.route])

    def run(self, frame):
        layout = self.case["frame"]
        x_at, y_at = (frame * layout["bytes"] + layout[key][0] for key in ("inputs", "outputs"))
        self.calls += 1
        y = self.compute(array("f", os.pread(MEMORY, self.size, x_at)))
        if self.route != "lazy":
            os.pwrite(MEMORY, array("f", y), y_at)
        self.misbehave(x_at, y_at)
        # The times are made up, so that no test depends on the machine's speed.
        if self.skips:
            return 4000
        return {"slow": 9000, "dawdles": 9000, "instant": 1}.get(self.route, 5000)


def answer_run(prepared, frames):
    if prepared.route == "dawdles":
        time.sleep(0.1)
    if prepared.route == "babbles":
        os.write(CHANNEL, b"\xff\xfe not JSON\n")
    elif prepared.route == "nests":
        os.write(CHANNEL, b'{"type": "times", "ns": ' + b"[" * 10**5 + b"]" * 10**5 + b"}\n")
    elif prepared.route == "miscounts":
        send("times", ns=[])
    elif prepared.route == "misshapes":
        send("error", status="incorrect_shape", message="y is [3]")
    else:
        send("times", ns=[prepared.run(frame) for frame in range(frames)])


def main():
    case = prepared = None
    while line := requests.readline():
        request = json.loads(line)
        if request["type"] == "hello":
            device = {"backend": "npu", "device": "Mock 9000"} if "npu" in ROUTES else {}
            send("hello", protocol=99 if "futuristic" in ROUTES else 1, timer="mock", **device)
        elif request["type"] == "case":
            case = request
            send("routes", routes=ROUTES)
        elif request["type"] == "prepare" and request["route"] == "declines":
            send("error", status="unsupported", message="not today")
        elif request["type"] == "prepare":
            prepared = Prepared(case, request["route"])
            send("ready")
        elif request["type"] == "run":
            answer_run(prepared, request["frames"])
        else:
            send("released")


main()
