"""Histories and results files whose times a test chooses, so that none depends on speed."""

import copy
import hashlib
import json
import sqlite3
from contextlib import closing

HISTORY = ".kingpost/history.db"
BENCH = ("bench", "--budget", "0.005", "--threads", "1")

# What each format, or SQL, could take for its own syntax.
AWKWARD_NAMES = [
    "</script><script>document.title='ran'</script>",
    "<img src=x onerror=\"document.title='ran'\">",
    "a|b\\|c `d` *e* [f](g) @h #1 &amp; {{data}}",
    '=1+1,"two";three',
    "'); DROP TABLE results; --",
    "line\nbreak\x1b[31m ]]> \uffff <!-- é日本",
]
SPELLED_NAMES = [*AWKWARD_NAMES[:-1], "line\\x0abreak\\x1b[31m ]]> \uffff <!-- é日本"]


def query(here, text, *values, file=HISTORY):
    with closing(sqlite3.connect(here.folder / file, timeout=60)) as database, database:
        return database.execute(text, values).fetchall()


def git(here, *words, folder="."):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    process = here.start("git", "-C", folder, *identity, "-c", "commit.gpgsign=false", *words)
    return here.finish(process, 0).stdout.strip()


def commit_all(here, folder="."):
    git(here, "add", "--all", folder=folder)
    git(here, "commit", "--allow-empty", "-m", "Change", folder=folder)
    return git(here, "rev-parse", "HEAD", folder=folder)


def digest(text):
    return hashlib.sha1(text.encode()).hexdigest()


class Past:
    """Copies of one real run. A case is a time in nanoseconds, a status, or a dict of fields."""

    def __init__(self, here):
        self.here = here
        here.run(*BENCH, here.suite(here.case("real")), "--json", "real.json")
        self.real = here.read("real.json")
        [(self.setup,)] = query(here, "SELECT setup FROM runs")
        for table in ("results", "series", "revisions", "runs"):
            query(here, f"DELETE FROM {table}")
        self.runs = 0

    def row(self, name, case):
        fields = {int: {"median_ns": case}, str: {"status": case}, dict: case}[type(case)]
        names = {"suite": "tiny", "case": name, "workload": digest(name)}
        row = self.real["results"][0] | names | fields
        if row["status"] != "passed":
            del row["median_ns"]
            return {"message": f"{name} went wrong\nin detail"} | row
        ns = row["median_ns"]
        return row | {"interval_ns": fields.get("interval_ns", [ns - 1, ns + 1])}

    def document(self, cases, code=None, **header):
        self.runs += 1
        return copy.deepcopy(self.real) | {
            "run_id": str(self.runs),
            "started": f"2026-01-01T{self.runs // 60:02}:{self.runs % 60:02}:00Z",
            "identities": {"kingpost": code or str(self.runs)},
            "results": [self.row(name, case) for name, case in cases.items()],
            **header,
        }

    def file(self, name, cases, **header):
        return self.here.write(name, json.dumps(self.document(cases, **header)))

    def record(self, cases, branch="main", commit=None, dirty=False, code=None):
        """Adds a run, of a new commit unless one is given, and returns the commit."""
        commit = commit or digest(str(self.runs))
        code = code or commit
        run = self.document(
            cases, code, revision={"commit": commit, "branch": branch, "dirty": dirty}
        )
        rows = run.pop("results")
        with closing(sqlite3.connect(self.here.folder / HISTORY)) as database, database:

            def insert(table, *values):
                marks = ",".join("?" * len(values))
                database.execute(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", values)

            database.execute("PRAGMA synchronous = OFF")
            number, origin = self.runs, (commit, branch, dirty)
            insert(
                "runs", number, number, run["started"], self.setup, code, *origin, json.dumps(run)
            )
            insert("revisions", number, "kingpost", *origin, code)
            for row in rows:
                key = (row["workload"], "kingpost", self.setup, branch)
                series = int(digest(repr(key))[:12], 16)
                insert("series", series, *key)
                columns = (
                    row["suite"],
                    row["case"],
                    "kingpost",
                    row["status"],
                    row.get("median_ns"),
                )
                insert("results", None, number, series, *columns, json.dumps(row), "[]")
        return commit


def compare(here, *arguments, status=0):
    """The changes that `compare` finds, by case."""
    here.run("compare", *arguments, "--json", "changes.json", status=status)
    return {change["case"]: change for change in here.read("changes.json")["changes"]}


def findings(here, *arguments, status=0):
    return {
        name: each["finding"] for name, each in compare(here, *arguments, status=status).items()
    }
