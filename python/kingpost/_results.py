"""What `check`, `bench` and `tune` return, and how it shows in a terminal and in a notebook."""

import html
import json
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from ._command import BINARY

Row: TypeAlias = dict[str, Any]
# A column's heading, the field that a row needs in order to have it, and its text.
_Column: TypeAlias = tuple[str, str, Callable[[Row], str]]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


class Results:
    """One run. Iterating gives a dict for each implementation on each case.

    The dicts, and `document`, have the fields of the results file.
    """

    def __init__(self, document: dict[str, Any], tables: str, *, passed: bool) -> None:
        self.document = document
        self.results: list[Row] = document.get("results", document.get("cases", []))
        self.comparisons: list[Row] = document.get("comparisons", [])
        #: Whether the command's exit status was 0.
        self.passed = passed
        self._tables = tables

    def __iter__(self) -> Iterator[Row]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Row:
        return self.results[index]

    def __bool__(self) -> bool:
        """`assert kingpost.check(...)` must not pass merely because there are rows."""
        return self.passed

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a results file, as `--json` does.

        Raises OSError, and changes nothing, if `path` is another kind of file or a run is using it.
        """
        done = subprocess.run(
            [BINARY, "save", os.path.abspath(path)],
            input=json.dumps(self.document, indent=1) + "\n",
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode != 0:
            raise OSError(done.stderr.strip())

    def __repr__(self) -> str:
        return self._tables.strip("\n")

    def _repr_html_(self) -> str:
        environment = self.document["environment"]
        machine = "{cpu}, {isa}, threads: {threads}".format_map(environment)
        if environment["backend"] != "cpu":
            kind = " (software)" if environment.get("software") else ""
            machine = f"{environment['device']}{kind}, {environment['backend']}"
        parts = [_table(machine, _RESULT_COLUMNS, self.results)]
        if self.comparisons:
            caption = "The speed-up is the baseline's time over the subject's"
            parts.append(_table(caption, _COMPARISON_COLUMNS, self.comparisons))
        for row in self.results + self.document.get("invalid_cases", []):
            if row.get("message"):
                title = _escape(f"{row['case']}: {row.get('implementation', 'invalid case')}")
                message = "\n".join(map(_escape, row["message"].expandtabs().split("\n")))
                opened = "" if row.get("status") == "unsupported" else " open"
                parts.append(
                    f"<details{opened}><summary>{title}</summary><pre>{message}</pre></details>"
                )
        return "\n".join(parts)


def _escape(text: str) -> str:
    """HTML, with control characters spelled as the command spells them."""
    return html.escape(
        _CONTROL.sub(lambda found: "".join(f"\\x{byte:02x}" for byte in found[0].encode()), text)
    )


def _duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= size * 0.9995:
            return f"{float(f'{nanoseconds / size:.3g}'):g} {unit}"
    return f"{nanoseconds:.0f} ns"


def _spread(row: Row) -> str:
    if row["samples"] == 1:
        return "once"
    median = max(row["median_ns"], 1)
    return f"±{max(abs(end - median) for end in row['interval_ns']) / median:.1%}"


def _rate(row: Row) -> str:
    by_flops = row.get("roofline_limit") == "compute"
    work, unit = (row["flops"], "GFLOP/s") if by_flops else (row["bytes"], "GB/s")
    return f"{work / max(row['median_ns'], 1):,.1f} {unit}"


def _interval(row: Row) -> str:
    return " to ".join("∞" if end is None else f"{end:.2f}" for end in row["interval"])


def _field(heading: str, name: str, form: str = "{}") -> _Column:
    return heading, name, lambda row: form.format(row[name])


_RESULT_COLUMNS: list[_Column] = [
    _field("case", "case"),
    _field("implementation", "implementation"),
    _field("status", "status"),
    ("time", "median_ns", lambda row: _duration(row["median_ns"])),
    ("95%", "interval_ns", _spread),
    ("rate", "median_ns", _rate),
    _field("roofline", "roofline_fraction", "{:.1%}"),
    ("default", "default_ns", lambda row: _duration(row["default_ns"])),
    ("tuned", "tuned_ns", lambda row: _duration(row["tuned_ns"])),
    _field("speed-up", "speedup", "{:.2f}x"),
    _field("error", "relative_error", "{:.1e}"),
    _field("inexact", "inexact"),
    _field("only PyTorch", "only_pytorch"),
]
_COMPARISON_COLUMNS: list[_Column] = [
    _field("case", "case"),
    _field("subject", "subject"),
    _field("baseline", "baseline"),
    _field("speed-up", "speedup", "{:.2f}x"),
    ("95%", "interval", _interval),
    _field("verdict", "verdict"),
]


def _table(caption: str, columns: list[_Column], rows: list[Row]) -> str:
    shown = [column for column in columns if any(row.get(column[1]) is not None for row in rows)]
    lines = [f"<table><caption>{_escape(caption)}</caption><thead><tr>"]
    lines += [f"<th>{heading}</th>" for heading, _, _ in shown]
    lines.append("</tr></thead><tbody>")
    for row in rows:
        failed = row.get("status", "passed") not in ("passed", "unsupported")
        lines.append('<tr style="color: #d33">' if failed else "<tr>")
        cells = ("" if row.get(name) is None else text(row) for _, name, text in shown)
        lines += [f"<td>{_escape(cell)}</td>" for cell in cells]
        lines.append("</tr>\n")
    return "".join(lines) + "</tbody></table>"
