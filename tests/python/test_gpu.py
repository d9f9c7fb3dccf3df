"""The harness on a GPU, with tests/mock_gpu in its place."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

SMALL = "M=9 N=700"
EXTENSIVE = os.environ.get("KINGPOST_EXTENSIVE") == "1"
extensive = pytest.mark.skipif(not EXTENSIVE, reason="set KINGPOST_EXTENSIVE=1")


@pytest.fixture(scope="session")
def mocks(checkout):
    return checkout / "tests/mock_gpu"


@pytest.fixture(scope="session")
def mock(kingpost, binary):
    command = binary.parent / "tests/mock_gpu/kingpost_mock"
    if not command.exists():
        pytest.skip("kingpost_mock is built only where there is a CUDA toolkit")

    def run(*arguments, fault="", environment=None, **options):
        variables = {"MOCK_GPU": fault} | (environment or {})
        arguments = (arguments[0], "--backend", "cuda", *arguments[1:])
        return kingpost(*arguments, binary=command, environment=variables, **options)

    run.command = command
    return run


@pytest.fixture
def mock_torch(mock, mocks, needs_peer):
    needs_peer("torch")

    def run(*arguments, routes="*", **options):
        environment = {
            "PYTHONPATH": os.pathsep.join([str(mocks / "site"), os.environ.get("PYTHONPATH", "")]),
            "KINGPOST_ROUTES": routes,
            "EMULATED_EXTENSION": str(mock.command.parent.parent / "emulated_python.so"),
        }
        return mock(*arguments, environment=environment, **options)

    return run


def faulty_adds(write, faults):
    graph = {
        "values": {"fault": "none"},
        "parameters": ["fault"],
        "inputs": [
            {"name": "a", "shape": [9001]},
            {"name": "b", "shape": [9001], "constant": True},
        ],
        "nodes": [{"op": "add", "inputs": ["a", "b"], "outputs": ["y"]}],
    }
    cases = [{"name": fault, "graph": "adds", "set": {"fault": fault}} for fault in faults]
    suite = {"kingpost_suite": 1, "graphs": {"adds": graph}, "cases": cases}
    return write("adds.json", json.dumps(suite))


def assert_outcomes(run, kernel, wanted):
    got = {result["case"]: result for result in run.results(kernel)}
    assert {case: result["status"] for case, result in got.items()} == {
        case: status for case, (status, _) in wanted.items()
    }, run.output
    for case, (_, words) in wanted.items():
        assert words in got[case].get("message", ""), got[case]


@pytest.mark.parametrize(
    "flags", [["--backend", "abacus"], ["--backend", "cuda", "--device", "999"], ["--device", "1"]]
)
def test_a_missing_device_is_refused_before_any_case(kingpost, flags):
    run = kingpost("bench", "relu", *flags)
    assert (run.status, run.document) == (2, {})
    assert any(word in run.output.lower() for word in ("abacus", "cuda", "only device 0"))


def test_info_lists_each_back_end(mock):
    run = mock("info", "--device", "1")
    details = run.document["backend_details"]
    assert [device["software"] for device in details["cuda"]["devices"]] == [False] * 3 + [True]
    assert details["webgpu"] == {"devices": [], "problem": "webgpu has no device 0"}
    assert set(run.document["ceilings"]) == {"f32_flops", "bf16_flops", "read_bytes", "copy_bytes"}
    for words in ("1: Mock GPU, sm_90, 16.0 GiB", "a software device", "not yet run on a GPU"):
        assert words in run.output


def test_a_gpu_is_timed_cold_by_its_own_timer_with_no_transfers(mock):
    run = mock("bench", "silu", "--device", "1", sizes=SMALL, fault="demands_flush")
    result = run.result("kingpost")
    assert result["status"] == "passed", run.output
    assert (result["backend"], result["device"]) == ("cuda", "Mock GPU")
    assert (result["timer"], result["cold"], result["calls_per_sample"]) == ("CUDA events", True, 1)
    assert result["roofline_fraction"] > 0
    assert run.document["protocol"]["cold"]
    assert run.document["environment"]["device_index"] == 1
    assert "silu on Mock GPU, cuda device 1, sm_90, cold caches" in run.output
    assert "timed by CUDA events" in run.output


def test_a_software_device_says_so_and_is_timed_warm(mock):
    run = mock("bench", "silu", "--device", "3", sizes=SMALL)
    result = run.result("kingpost")
    assert (result["software"], result["cold"]) == (True, False)
    assert "Soft GPU (software)" in run.output


def test_an_output_left_on_the_device_by_an_earlier_call_does_not_pass(mock, write):
    cases = [{"graph": "relu", "set": {"M": 1, "N": 5}, "rule": {"draws": 2, "relative_l2": 1.0}}]
    suite = write("twice.json", json.dumps({"kingpost_suite": 1, "cases": cases}))
    result = mock("check", suite, fault="runs_once").result("kingpost")
    assert result["status"] == "incorrect_numerical"
    assert "on draw 2" in result["message"]
    assert "nan" in result["message"].lower()


def test_a_lost_device_costs_one_case(mock):
    run = mock("check", "relu", "--device", "1", sizes="M=1 N=100000,9", fault="lost_when_large")
    lost, later = run.results("kingpost")
    assert (lost["status"], lost["message"]) == ("runtime_error", "the device was lost")
    assert (later["status"], run.status) == ("passed", 1)
    assert "--backend cuda --device 1" in run.output


def test_a_case_too_large_for_the_device_is_not_started(mock):
    small, large = mock("check", "relu", "--device", "2", sizes="M=1 N=9,200000").results(
        "kingpost"
    )
    assert (small["status"], large["status"]) == ("passed", "resource_exceeded")
    assert "of the device's memory, and Tiny GPU has 1.00 MiB" in large["message"]


def test_resume_refuses_another_device_but_shards_may_use_several(mock, tmp_path):
    def command(*words):
        return subprocess.run([mock.command, *words], cwd=tmp_path, capture_output=True, text=True)

    check = ["check", "relu", "--set", "M=1", "--set", "N=1,2", "--backend", "cuda"]
    for device in (0, 1):
        shard = ["--shard", f"{device + 1}/2", "--json", f"{device}.json"]
        assert command(*check, "--device", str(device), *shard).returncode == 0
    assert command("merge", "0.json", "1.json").returncode == 0
    refused = command(*check, "--device", "1", "--shard", "1/2", "--json", "0.json", "--resume")
    assert refused.returncode == 2
    assert "device_index" in refused.stderr


def test_a_cuda_kernel_is_guarded_as_one_on_the_host(mock, mocks, checkout, write, tmp_path):
    library = tmp_path / "add.so"
    flags = ["-std=c++20", "-shared", "-fPIC", "-DKINGPOST_CUDA_KERNEL", "-I", checkout / "include"]
    subprocess.run(["c++", *flags, mocks / "kernel.cpp", "-o", library], check=True)
    wanted = {
        "late": ("policy_violation", "changed after the stream had finished"),
        "early": ("policy_violation", "before the stream reached the call"),
        "skips_one": ("incorrect_numerical", ""),
        "overruns": ("policy_violation", "y"),
        "underruns": ("policy_violation", "y"),
        "changes_input": ("policy_violation", "a"),
        "changes_constant": ("policy_violation", "changed the constant b"),
        "crashes": ("runtime_error", "cuCtxSynchronize: the mock's error"),
        "none": ("passed", ""),
    }
    run = mock("bench", faulty_adds(write, wanted), "--device", "1", kernels=[library])
    assert_outcomes(run, library, wanted)
    honest = run.results(library)[-1]
    assert (honest["backend"], honest["timer"], honest["guarded"]) == ("cuda", "CUDA events", True)


def test_a_host_kernel_says_that_it_ran_on_the_processor(mock, checkout):
    kernel = checkout / "examples/kernels/silu.c"
    run = mock("bench", "silu", sizes=SMALL, kernels=[kernel])
    result = run.result(kernel)
    assert (result["backend"], result["device"]) == ("cpu", run.document["environment"]["cpu"])
    assert result["roofline_fraction"] is None
    assert "silu.c ran on" in run.output


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on PATH")
def test_nvcc_compiles_a_cu_file(kingpost, checkout, write):
    example = checkout / "examples/kernels/silu.cu"
    broken = write("broken.cu", '#error "not a kernel"\n')
    run = kingpost("check", "silu", sizes=SMALL, kernels=[example, broken])
    assert run.result(example)["status"] == "unsupported", run.output
    assert run.result(example)["message"] == "a CUDA kernel needs --backend cuda"
    assert run.result(broken)["status"] == "compile_error"
    assert "not a kernel" in run.result(broken)["message"]


def test_a_peer_that_cannot_use_the_device_says_so(mock, needs_peer):
    needs_peer("torch")
    needs_peer("onnxruntime")
    peers = ["--against", "torch", "--against", "onnxruntime"]
    run = mock("bench", "relu", *peers, sizes=SMALL, environment={"CUDA_VISIBLE_DEVICES": ""})
    assert [run.result(peer)["status"] for peer in ("torch", "onnxruntime")] == ["unsupported"] * 2
    assert "a Python whose PyTorch can use the GPU" in run.result("torch")["message"]
    assert "cannot run on the back end cuda" in run.result("onnxruntime")["message"]
    assert (run.status, run.document.get("comparisons", [])) == (0, [])


def test_torch_runs_on_the_same_gpu(mock_torch):
    flags = ["--against", "torch", "--device", "1", "--math", "fast"]
    route = "eager as a CUDA graph with TF32"
    sizes = "M=9 N=65 K=31 constant_b=true"
    run = mock_torch("bench", "matmul", *flags, sizes=sizes, routes=route)
    result = run.result("torch")
    assert (result["status"], result["route"]) == ("passed", route), run.output
    assert (result["backend"], result["device"]) == ("cuda", "Mock GPU 1")
    assert (result["timer"], result["cold"]) == ("CUDA events", True)
    assert len(run.document["comparisons"]) == 1


def test_torch_may_repeat_the_keys_that_heads_share(mock_torch):
    route = "eager with repeated keys as a CUDA graph"
    run = mock_torch("check", "attention", "--against", "torch", sizes="H=4 KH=2 N=9", routes=route)
    result = run.result("torch")
    assert (result["status"], result["route"]) == ("passed", route), run.output


def test_llama_meets_torch_on_the_gpu_by_the_hosts_clock(mock_torch, write):
    sizes = {"vocabulary": 99, "width": 64, "hidden": 96, "layers": 2, "heads": 4, "kv_heads": 2}
    case = {"graph": "llama", "set": {**sizes, "prompt": 9, "tokens": 3}}
    suite = write("llama.json", json.dumps({"kingpost_suite": 1, "cases": [case]}))
    run = mock_torch("bench", suite, "--against", "torch")
    for name in ("kingpost", "torch"):
        run.assert_passed(name)
        assert (run.result(name)["backend"], run.result(name)["timer"]) == ("cuda", "steady clock")


@extensive
def test_torch_offers_compile_but_no_tf32_by_default(mock_torch):
    run = mock_torch("check", "matmul", "--against", "torch", sizes="M=1 N=1 K=1", routes="none")
    assert run.result("torch")["message"].endswith(
        "eager, compile, eager as a CUDA graph, compile as a CUDA graph"
    )


@extensive
def test_torch_compiles_for_the_gpu(mock_torch):
    run = mock_torch("bench", "silu", "--against", "torch", sizes=SMALL, routes="compile")
    run.assert_passed("torch")


@extensive
def test_torch_keeps_no_tensor_on_the_host(kingpost, needs_peer, mocks, checkout, write):
    needs_peer("torch")
    cases = [
        {"graph": graph, "set": {"M": 8, "N": 64}}
        for graph in ("quantize_mxfp4", "dequantize_mxfp4", "dequantize_u4", "rope", "adamw")
    ]
    cases += [
        {"graph": "matmul_mxfp4", "set": {"M": 8, "N": 8}, "sweep": {"constant_b": [False, True]}},
        {"graph": "linear_mxfp4", "set": {"M": 8, "N": 8}},
        {"graph": "selective_scan", "set": {"M": 8}},
        {"graph": "conv_transpose", "set": {"C": 2, "M": 2, "bias": True}},
        {"graph": "attention", "set": {"N": 8, "causal": True, "causal_offset": 1, "mask": True}},
    ]
    suite = write("all.json", json.dumps({"kingpost_suite": 1, "cases": cases}))
    results = write("results.json", json.dumps(kingpost("check", suite).document))
    command = [sys.executable, mocks / "stray_tensors.py", results]
    environment = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{checkout / 'python'}"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout == "11\n", done.stderr


def test_a_kernelbench_solution_runs_on_the_gpu(mock_torch, checkout):
    problem, solution = (
        checkout / "examples/kernelbench" / folder / "1_Gated_MLP.py"
        for folder in ("problems", "solutions")
    )
    flags = ["--against", "torch", "--fit", "--max-gflop", "0.002"]
    run = mock_torch("check", problem, *flags, kernels=[solution], routes="eager")
    for name in ("kingpost", "torch", solution):
        assert (run.result(name)["status"], run.result(name)["backend"]) == ("passed", "cuda")


def test_a_python_kernel_gets_device_tensors_and_is_guarded(mock_torch, write):
    kernel = write(
        "add.py",
        """
        import torch

        FRAMEWORK = "torch"
        ahead = []

        def prepare(a, b):
            torch.cuda.during_flush.clear()
            ahead.clear()

        def kernel(a, b, *, fault):
            y = a + b
            if fault == "late":
                result = torch.zeros_like(y)
                torch.cuda.side_stream.append(lambda: result.copy_(y))
                return result
            if fault == "early":
                torch.cuda.during_flush[:] = [lambda: ahead.append(a + b)]
                return ahead.pop() if ahead else y
            if fault == "changes_input":
                a[7] += 1
            if fault == "changes_constant":
                b[7] = b[7].nextafter(b[7] + 1)
            return y.numpy() if fault == "on_host" else y
        """,
    )
    wanted = {
        "none": ("passed", ""),
        "late": ("policy_violation", "work was left on another stream"),
        "early": ("incorrect_numerical", "on draw 2: y: 32 of 9001 elements are wrong"),
    }
    if EXTENSIVE:  # Each failure costs another start of PyTorch.
        wanted |= {
            "changes_input": ("policy_violation", "a"),
            "changes_constant": ("policy_violation", "overwrote its input b"),
            "on_host": ("incorrect_dtype", "a result is on the host"),
        }
    run = mock_torch("bench", faulty_adds(write, wanted), kernels=[kernel])
    assert_outcomes(run, kernel, wanted)
    assert run.results(kernel)[0]["timer"] == "CUDA events"


@pytest.fixture(scope="module")
def bundle(checkout, binary, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "check.run"
    if not (binary.parent / "tests/gpu_test").exists():
        pytest.skip("the bundle is built only where there is a CUDA toolkit")
    subprocess.run([checkout / "scripts/gpu-bundle", binary.parent, path], check=True)

    def run(*words):
        command = ["sh", path, *words]
        return subprocess.run(command, cwd=path.parent, capture_output=True, text=True, timeout=99)

    run.folder = path.parent
    return run


def test_the_bundle_writes_several_suites_to_one_file(bundle):
    earlier = {"schema": 1, "environment": {"cpu": "Another"}, "results": []}
    (bundle.folder / "out.json").write_text(json.dumps(earlier))
    filters = ["--filter", "kernel-*-114", "--filter=swiglu_decode_1x2048x2048_0"]
    done = bundle("--backend", "cpu", "--output", "out.json", "--budget", "0.01", *filters)
    assert done.returncode == 0, done.stderr
    results = json.loads((bundle.folder / "out.json").read_text())["results"]
    assert [(r["suite"], r["status"]) for r in results] == [("iron", "passed"), ("mxfp4", "passed")]
    assert all(result["median_ns"] > 0 for result in results)


def test_the_bundle_neither_replaces_nor_is_written_over_another_file(bundle, checkout, binary):
    notes = bundle.folder / "notes.json"
    notes.write_text("[1]")
    assert bundle("--backend", "cpu", "--output", notes, "--filter", "matmul/3").returncode == 2
    assert subprocess.run([checkout / "scripts/gpu-bundle", binary.parent, notes]).returncode == 2
    assert notes.read_text() == "[1]"


# On a clock of its own, each command uses up its limit. Only the first tests really run.
SLOW_TIMEOUT = """#!/bin/sh
echo $(($(date) + $3)) >"$0.clock"
shift 3
echo "$*" >>"$0.log"
case $* in *=Known*) exec "$@" ;; *) exit 124 ;; esac
"""


def test_the_bundle_starts_with_what_is_small_and_keeps_its_limit(bundle, write, monkeypatch):
    timeout = write("timeout", SLOW_TIMEOUT)
    write("timeout.clock", "0")
    for program in (timeout, write("date", f'#!/bin/sh\ncat "{timeout}.clock"')):
        program.chmod(0o755)
    monkeypatch.setenv("PATH", str(timeout.parent), prepend=os.pathsep)
    done = bundle("--backend", "cpu", "--seconds", "500", "--output", "short.json")
    assert done.returncode == 1, done.stderr
    assert "UNFINISHED within 500 seconds" in done.stdout
    assert "FAILED" not in done.stdout
    assert 400 < int(timeout.with_suffix(".clock").read_text()) < 500
    assert "[  PASSED  ]" in (bundle.folder / "short-tests.txt").read_text()
    commands = timeout.with_suffix(".log").read_text().splitlines()
    assert "kernel-families" in next(each for each in commands if "gpu_test" not in each)


def test_the_bundle_keeps_its_libraries_from_other_programs(bundle, write):
    runner = write("runner.sh", 'echo "[${LD_LIBRARY_PATH-}]" > seen.txt')
    bundle("--backend", "cpu", "--filter", "kernel-*-114", "--runner", f"sh {runner}")
    wanted = os.environ.get("LD_LIBRARY_PATH", "")
    assert (bundle.folder / "seen.txt").read_text() == f"[{wanted}]\n"


def test_the_small_cases_reach_every_cuda_kernel(kingpost, binary, checkout):
    emulated = binary.parent / "tests/kingpost_emulated"
    if not emulated.exists():
        pytest.skip("the emulator is built only where there is a CUDA toolkit")
    suite = checkout / "tests/cuda/kernel-families.json"
    sources = [
        *(checkout / "src/backends/cuda").rglob("*.cpp"),
        checkout / "src/backends/generic/kernels.h",
    ]
    names = {n for s in sources for n in re.findall(r'of<[^(]*\(\s*"([^"]+)"', s.read_text())}
    plans = "".join(
        subprocess.check_output(
            [emulated, "list", suite, "--backend", "cuda", "--explain", "--math", math], text=True
        )
        for math in ("exact", "fast")
    )
    assert len(names) > 20
    assert {name for name in names if f" {name}: " not in plans} == set()


def test_the_bundle_refuses_a_missing_gpu(bundle):
    done = bundle("--device", "999", "--filter", "matmul/3")
    assert done.returncode == 2
    assert "cuda" in done.stderr.lower()
