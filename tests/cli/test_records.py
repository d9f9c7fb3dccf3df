"""`records`, and `--protocol`. KernelIndex's own files are looked for in ../shared."""

import copy
import hashlib
import json
import math
import random
import statistics
import struct
from decimal import Decimal
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"
ABSENT = "sha256:" + "0" * 64

needs_originals = pytest.mark.skipif(
    not (SHARED / "kernelindex").is_dir(), reason=f"{SHARED}/kernelindex is absent"
)


def canonical(value):
    """RFC 8785, written apart from the product."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return "{" + ",".join(f"{canonical(k)}:{canonical(value[k])}" for k in keys) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if type(value) not in (int, float):
        return json.dumps(value, ensure_ascii=False)
    digits = Decimal(repr(float(value) + 0.0)).normalize()
    return format(digits, "f" if value == 0 or 1e-6 <= abs(value) < 1e21 else "e")


def digest(manifest):
    body = {key: manifest[key] for key in ("apiVersion", "kind", "spec")}
    return "sha256:" + hashlib.sha256(canonical(body).encode()).hexdigest()


def document(kind, **spec):
    metadata = {"name": "sample"}
    return {
        "apiVersion": "kernelindex.dev/v1alpha1",
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
    }


def record(product="Sample 9000", problem="level3/1_MLP", **changes):
    measurement = {"timer": "events", "primaryStatistic": "mean"}
    protocol = document("BenchmarkProtocol", harness={"name": "h"}, measurement=measurement)
    hardware = {"vendor": "sample", "product": product, "architecture": "one"}
    environment = document("ExecutionEnvironment", hardware=hardware, software={})
    spec = {
        "implementationDigest": ABSENT,
        "workloadDigest": ABSENT.replace("0", "1"),
        "protocolDigest": digest(protocol),
        "environmentDigest": digest(environment),
        "status": "passed",
        "timing": {"primaryStatistic": "mean", "latencyNs": {"mean": 2500000}},
        "sourceNative": {"source": "kernelbench", "externalId": f"host/eager/{problem}.py"},
        "observedAt": "2024-02-29T08:00:00.000Z",
    }
    run = document("BenchmarkRun", **spec | changes)
    return {"run": run, "protocol": protocol, "environment": environment}


def verdicts(done):
    return [line.split()[0] for line in done.stdout.splitlines()[:-1] if line[:1].strip()]


def validate(here, value, status=0):
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return here.run("records", "validate", here.write("in.json", text), status=status)


def exported(here, role, folder="out"):
    return [json.loads(path.read_text()) for path in (here.folder / folder).glob(f"{role}-*.json")]


def test_each_digest_is_verified_mismatched_or_unchecked(here):
    sample = record()
    sample["protocol"]["metadata"]["title"] = "No part of the digest"
    assert verdicts(validate(here, sample)) == ["verified", "verified", "unchecked", "unchecked"]
    sample["environment"]["spec"]["hardware"]["product"] = "Sample 9001"
    done = validate(here, sample, status=1)
    assert verdicts(done) == ["verified", "mismatched", "unchecked", "unchecked"]
    assert digest(sample["environment"]) in done.stdout


def test_numbers_keys_and_strings_take_the_canonical_form(here):
    draw = random.Random(8785)
    numbers = [struct.unpack("d", draw.randbytes(8))[0] for _ in range(300)]
    numbers += [draw.random() * 10.0**power for power in range(-9, 25)]
    numbers += [-0.0, 1e21, 1e20, 1e-6, 1e-7, 5e-324, 100.0, 2**53 + 1, 2**64, 0.1 + 0.2]
    metrics = {f"m{i}": n for i, n in enumerate(numbers) if math.isfinite(n)}
    run = record(sourceNative={"source": "s", "metrics": metrics})["run"]
    environment = record()["environment"]
    words = ["\ufb33", "\U0001f600", "\u20ac", "\r", "1", "\x7f\x1f", 'a"\\/', "\u00a0\u00ad"]
    environment["spec"]["settings"] = {"environmentVariables": {word: word for word in words}}
    pairs = [{"digest": digest(each), "manifest": each} for each in (run, environment)]
    done = validate(here, pairs)
    assert all(f"verified    {pair['digest']}" in done.stdout for pair in pairs)


def test_durations_and_support_lists_are_normalised_first(here):
    def run(mean, interval):
        latency = {"mean": mean, "confidence95": interval}
        return record(timing={"primaryStatistic": "mean", "latencyNs": latency})["run"]

    def implementation(dtypes):
        return document(
            "ImplementationRevision",
            projectRevision={},
            operation={"specDigest": ABSENT},
            callable={"language": "c"},
            support={"hardwareArchitectures": [], "dtypes": dtypes},
            licensing={},
        )

    for normal, written in (
        (run(8120, [1100000, 2 * 10**9]), run("8.12 µs", ["1.1ms", "2 s"])),
        (implementation(["bf16", "fp32"]), implementation(["fp32", "bf16", "fp32"])),
    ):
        pair = {"digest": digest(normal), "manifest": written}
        assert verdicts(validate(here, pair))[0] == "verified"


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_a_pasted_copy_reads_as_the_clean_one(here, form):
    if form == "yaml":
        text = pytest.importorskip("yaml").safe_dump(record())
    else:
        text = json.dumps(record(), indent=2)
    clean = validate(here, text).stdout
    for pasted in (
        f"Run: 1_MLP [eager]\n\n{text}\nCopy to clipboard\n",
        "\ufeff" + text.replace("\n", "\r\n"),
        text.replace("  ", "\u00a0\u00a0"),
        "\n".join(f"| {line} |" for line in text.splitlines()),
    ):
        assert validate(here, pasted).stdout == clean
    (here.folder / "wide").write_bytes(text.encode("utf-16"))
    assert here.run("records", "validate", "wide").stdout == clean


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"speed": 1}, "spec.speed: unknown field"),
        ({"status": "fine"}, "spec.status: expected one of passed"),
        ({"observedAt": "2025-02-29T08:00:00Z"}, "spec.observedAt: expected a time"),
        ({"workloadDigest": "sha256:12"}, "64 lower-case hexadecimal digits"),
        ({"timing": {"latencyNs": {}}}, "spec.timing.primaryStatistic: this field is missing"),
        ({"timing": {"latencyNs": {"mean": 1.5}}}, "latencyNs.mean: expected whole nanoseconds"),
    ],
)
def test_a_fault_in_the_structure_is_named(here, changes, words):
    assert words in validate(here, record(**changes), status=1).stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ('{"cases": []}', "no KernelIndex document"),
        (json.dumps(record(), indent=1)[:-30], "cut short"),
        ("runs: [\n", "not valid YAML"),
        ("runs: []\nruns: []\n", "line 2: the key"),
        ("runs: &self [*self]\n", "aliases"),
    ],
)
def test_unreadable_input_is_an_error(here, text, words):
    assert words in validate(here, text, status=2).stderr


@pytest.mark.parametrize(
    ("start", "piece", "count", "limit"),
    [
        ("runs:\n", "- {a: 1}\n", 1_500_000, "1000000 values"),
        ("runs: ", "[", 1_000_000, "64 levels"),
        ("runs:\n- &a " + "x" * 100_000 + "\n", "- *a\n", 1000, "32.0 MiB"),
        ("runs:\n", "- 1\n", 20_000, "10000 faults"),
    ],
    ids=["values", "depth", "aliases", "faults"],
)
def test_yaml_past_a_limit_is_refused_by_name(here, start, piece, count, limit):
    assert f"limit of {limit}" in validate(here, start + piece * count, status=2).stderr


@pytest.fixture
def results(here):
    """A pass, a repeat and a kernel's failure, under names that no document may have."""
    suite = here.suite(here.case("Ünï <b>" + "é" * 200, 8), here.case("no", 9), here.case("1", 8))
    kernel = here.kernel("if (n == 9) y[0] += 1;", name="My Kernel.c")
    flags = ["--kernel", kernel, "--budget", "0.01", "--seed", str(2**64 - 1), "--no-history"]
    here.run("bench", suite, *flags, "--json", "out.json", status=1)
    here.run("records", "export", "out.json", "--output", "out")
    return here.read()["results"]


def test_an_export_is_a_whole_chain_and_says_what_was_measured(here, results):
    roles = ("project", "operation", "workload", "implementation", "protocol", "environment", "run")
    documents = {role: exported(here, role) for role in roles}
    assert [len(documents[role]) for role in roles] == [2, 2, 2, 4, 1, 1, 6]
    for run in documents["run"]:
        for role in roles[2:6]:
            assert run["spec"][f"{role}Digest"] in map(digest, documents[role])
    specs = [run["spec"] for run in documents["run"]]
    medians = sorted(spec["timing"]["latencyNs"]["median"] for spec in specs if "timing" in spec)
    assert medians == sorted(row["median_ns"] for row in results if row["status"] == "passed")
    assert [spec["status"] for spec in specs if "timing" not in spec] == ["incorrect_numerical"]

    submission = pytest.importorskip("yaml").safe_load(
        (here.folder / "out/submission.yaml").read_text()
    )
    assert all(each["run"] in documents["run"] for each in submission["runs"])
    assert all(each in documents["workload"] for each in submission["workloads"])
    slugs = {each["projectSlug"] for each in submission["implementations"]}
    assert slugs == {project["metadata"]["name"] for project in submission["projects"]}
    for path in ("out", "out/submission.yaml"):
        assert set(verdicts(here.run("records", "validate", path))) == {"verified"}

    path = next((here.folder / "out").glob("workload-*.json"))
    path.write_text(path.read_text().replace("fp32", "fp16"))
    assert verdicts(here.run("records", "validate", "out", status=1)).count("mismatched") == 1


def test_kernelbench_is_the_mean_of_a_hundred_cold_calls_and_its_own_protocol(here):
    suite = here.suite(here.case("a"))
    here.run("bench", suite, "--protocol", "kernelbench", "--json", "out.json")
    [row] = here.read()["results"]
    samples = row["samples_ns"]
    assert (len(samples), row["cold"], row["calls_per_sample"]) == (100, True, 1)
    mean, deviation = statistics.fmean(samples), statistics.pstdev(samples)
    interval = [max(mean - 0.196 * deviation, min(samples)), mean + 0.196 * deviation]
    assert row["mean_ns"] == pytest.approx(mean, abs=1)

    here.run("records", "export", "out.json", "--output", "out")
    [run], [protocol] = exported(here, "run"), exported(here, "protocol")
    assert run["spec"]["timing"]["primaryStatistic"] == "mean"
    assert run["spec"]["timing"]["latencyNs"]["confidence95"] == pytest.approx(interval, abs=1)
    assert run["spec"]["measurements"][0]["value"] == pytest.approx(deviation, abs=1)
    wanted = {"timer": "steady_clock", "warmupIterations": 3, "samples": 100}
    assert wanted.items() <= protocol["spec"]["measurement"].items()

    here.write("other.json", json.dumps(here.read()).replace("steady clock", "CUDA events"))
    here.run("records", "export", "other.json", "--output", "other")
    assert digest(exported(here, "protocol", "other")[0]) != digest(protocol)

    done = here.run("bench", suite, "--cold", "--json", "out.json", "--resume", status=2)
    assert "kernelbench" in done.stderr
    here.run("bench", suite, "--protocol", "kernelbench", "--budget", "1", status=2)
    here.run("bench", suite, "--protocol", "mine", status=2)


def test_import_says_what_became_of_each_run(here):
    altered = record("Another")
    altered["protocol"]["spec"]["harness"]["name"] = "altered"
    runs = [record(), record(problem="level1/7_Unknown"), record(status="timeout"), altered]
    name = here.write("runs.json", json.dumps(runs))
    done = here.run("records", "import", name, status=1)
    assert verdicts(done) == ["imported", "imported", "skipped", "refused"]
    for words in ("level3/1_MLP", "7_Unknown", "status is timeout", "mismatched"):
        assert words in done.stdout
    assert verdicts(here.run("records", "import", name, status=1))[0] == "known"


def test_an_imported_kernelbench_run_is_shown_with_the_built_in_case(here):
    name = "level3/3_DeepNarrowMLP"
    here.run("records", "import", here.write("in.json", json.dumps(record(problem=name))))
    # The case need not run for that, and at full size it is slow.
    flags = ["--filter", name, "--timeout", "0.000001", "--json", "out.json"]
    assert "2.50 ms" in here.run("bench", "kernelbench", *flags, status=1).stdout
    published = here.read()["results"][0]["published"]
    assert (published["hardware"], published["implementation"]) == ("Sample 9000", "eager")


def test_imported_runs_are_shown_beside_their_case_under_any_name(here):
    flags = ["--budget", "0.01", "--json", "out.json"]
    here.run("bench", here.suite(here.case("old")), *flags)
    theirs = here.read()
    for device, ns in (("Slow 1", 9e6), ("Fast 2", 2e6)):
        theirs["environment"]["device"] = device
        theirs["results"][0]["median_ns"] = ns
        here.run("records", "export", here.write("t.json", json.dumps(theirs)), "--output", "out")
    assert verdicts(here.run("records", "import", "out")) == ["imported", "imported"]

    suite = here.suite(here.case("new"), here.case("other", 9))
    text = " ".join(here.run("bench", suite, *flags).stdout.split())
    assert "Published for new: 2.00 ms (median, kingpost, Fast 2)" in text and "Slow 1" in text
    new, other = here.read()["results"]
    assert new["published"]["ns"] == 2e6 and new["published"]["comparable"] is False
    assert new["also_published"][0]["hardware"] == "Slow 1"
    assert "published" not in other
    assert "Published" not in here.run("bench", suite, *flags, "--no-history").stdout


@pytest.fixture(scope="module")
def schemas():
    jsonschema = pytest.importorskip("jsonschema")
    loaded = [json.loads(path.read_text()) for path in SHARED.glob("kernelindex/schemas/*.json")]
    return {schema["title"]: jsonschema.Draft202012Validator(schema) for schema in loaded}


@needs_originals
def test_every_published_digest_is_reproduced(here):
    path = SHARED / "kernelindex/digests.jsonl"
    assert verdicts(here.run("records", "validate", path)) == ["verified"] * 67
    assert verdicts(here.run("records", "import", path)) == ["skipped"] * 16
    example = SHARED / "kernelindex/example-submission.yaml"
    assert verdicts(here.run("records", "validate", example)) == ["verified"] * 5
    for name in ("shallow-wide-mlp.record.json", "as-pasted/record.txt"):
        done = here.run("records", "validate", SHARED / "suites" / name)
        assert verdicts(done) == ["verified", "verified", "unchecked", "unchecked"]


@needs_originals
def test_exports_satisfy_the_real_schemas(here, results, schemas):
    here.run("check", "iron", "--filter", "*_1_cols_*2048*", "--json", "iron.json")
    here.run("records", "export", "iron.json", "--output", "out")
    documents = [json.loads(path.read_text()) for path in here.folder.glob("out/*.json")]
    assert len({each["kind"] for each in documents}) == 7
    for each in documents:
        schemas[each["kind"]].validate(each)


def sample_of(schema):
    """A value with every field that the schema allows."""
    if "anyOf" in schema:
        return sample_of(schema["anyOf"][0])
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema["enum"][-1]
    if schema["type"] == "object":
        members = schema.get("properties") or {"k": schema["additionalProperties"]}
        return {key: sample_of(member) for key, member in members.items()}
    if schema["type"] == "array":
        return [sample_of(item) for item in schema.get("prefixItems") or [schema["items"]]]
    if schema["type"] != "string":
        return True if schema["type"] == "boolean" else 1
    if schema.get("format") == "date-time":
        return "2024-02-29T23:59Z"
    pattern = schema.get("pattern", "")
    return (
        ABSENT
        if "{64}" in pattern
        else "a" * (40 if "{40}" in pattern else schema.get("maxLength", 1))
    )


def mutants_of(value):
    """Copies that each differ in one place."""
    if not isinstance(value, dict | list):
        longer = (
            [value + "a", "a-b", "a.b", "1a", "3 ms"]
            if isinstance(value, str)
            else [-1, 0, 1.5, 2**53]
        )
        yield from [*longer, None, "A"]
        return
    yield from [type(value)(), 1]
    if isinstance(value, dict):
        yield value | {"Extra": 1}
        yield from ({k: v for k, v in value.items() if k != key} for key in value)
    for key in value if isinstance(value, dict) else range(len(value)):
        for mutant in mutants_of(value[key]):
            changed = copy.copy(value)
            changed[key] = mutant
            yield changed


@needs_originals
def test_validate_agrees_with_the_real_schemas_on_every_field(here, schemas):
    for kind, schema in schemas.items():
        sample = sample_of(schema.schema)
        values = [sample, *(each for each in mutants_of(sample) if each != 1)]
        done = validate(here, json.dumps([{"manifest": each} for each in values]), status=1)
        lines = [line for line in done.stdout.splitlines() if line.startswith("invalid")]
        refused = {int(line.split("[")[1].split("]")[0]) for line in lines}
        # The schema for an interval leaves its length open, and we do not.
        refused -= {i for i, each in enumerate(values) if "'confidence95': []" in str(each)}
        wanted = {i for i, each in enumerate(values) if not schema.is_valid(each)}
        assert 0 not in wanted and refused == wanted, (kind, values[min(refused ^ wanted | {0})])


def test_kernelbenchs_times_are_imported_once(here):
    entry = {"mean": 2.5, "std": 0.1, "hardware": "Some GPU"}
    times = {"level3": {"3_DeepNarrowMLP.py": entry, "9_Other.py": None}}
    path = here.write("baseline_time_torch.json", json.dumps(times))
    first = here.run("records", "import", path).stdout
    assert "1 imported" in first
    assert "9_Other: it has no time" in first
    assert "1 known" in here.run("records", "import", path).stdout
    assert "records import" in here.run("list", path, status=2).stderr
