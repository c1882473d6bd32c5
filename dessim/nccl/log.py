"""Reads the text that nccl-tests and rccl-tests print."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import dropwhile
from math import isclose
from typing import NamedTuple

from dessim.scenarios.errors import Problem, ScenarioError
from dessim.scenarios.text import read_text

LIMIT_BYTES = 2**28  # NCCL_DEBUG=INFO makes long logs
LONGEST_LINE = 1000
ROUNDING_GBPS = 0.005  # bandwidths have two decimals
TIME_ROUNDING = 0.06  # a very long time has two digits

# Patterns are searched for, not matched, so whatever a launcher puts before each line does no harm.
_PROGRAM = re.compile(r"\b([a-z_]+)_perf(?:_mpi)?\b")
_DEVICE = re.compile(
    r"Rank\s+(\d+)\s+(?:Group\s+(\d+)\s+)?Pid\s+\d+\s+on\s+(\S+)\s+device\s+\d+\s+\[[^\]]*\]\s*(.*)",
)
_COLUMNS = re.compile(r"\balgbw\s+busbw\b")
# In older versions, each program printed `redop` and `root` only if it had them.
_ROW = re.compile(r"(?<![\w.])(\d{1,15})\s+(\d{1,15})\s+(u?int\d+|half|b?float\d*|double|b?fp?8\w*)\b\s*([a-z]*)(.*)")
_FIGURE = re.compile(r"-?\d{1,12}(\.\d*)?(e[+-]\d\d)?")
_DEBUG = re.compile(r"\S+:\d+:\d+ \[\d+\] .*NCCL (INFO|WARN|TRACE)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Row(NamedTuple):
    """One size's out-of-place result."""

    size_bytes: int
    elements: int
    dtype: str
    reduces: bool
    time_s: float
    algbw_gbps: float
    busbw_gbps: float


class Device(NamedTuple):
    group: int
    host: str
    name: str


@dataclass
class Run:
    """One run of one program, as far as the log shows it."""

    file: str
    line: int
    program: str | None = None
    devices: dict[int, Device] = field(default_factory=dict)  # by rank
    rows: list[Row] = field(default_factory=list)
    unread: list[int] = field(default_factory=list)  # lines that begin as rows
    opened: bool = False
    closed: bool = False
    failed: bool = False

    def problem(self, message: str) -> Problem:
        return Problem("", message, self.file, self.line)

    def warn(self, message: str) -> None:
        warnings.warn(str(self.problem(message)), stacklevel=2)


def read_log(path: str) -> list[Run]:
    """The runs that have results, with a warning for each that is incomplete."""
    runs = _runs(path, read_text(path, LIMIT_BYTES))
    if not any(run.rows for run in runs):
        begun = any(run.opened or run.unread for run in runs)
        cause = "ends before its first complete result" if begun else "holds no output of nccl-tests"
        message = f"{cause}. Expected rows of size, count, type, time, algbw and busbw, as all_reduce_perf prints them."
        raise ScenarioError([Problem("", message, path)])
    for run in runs:
        _warn_of_gaps(run)
    return [run for run in runs if run.rows]


def _warn_of_gaps(run: Run) -> None:
    name = run.program or "the test"
    if run.opened and not run.closed:
        run.warn(f"{name} was cut short after {len(run.rows)} rows.")
    if run.unread:
        run.warn(f"{name} has {len(run.unread)} incomplete or garbled rows, the first on line {run.unread[0]}.")
    if run.failed:
        run.warn(f"{name} failed its own checks. Its times are used all the same.")


def _runs(path: str, text: str) -> list[Run]:
    runs: list[Run] = []
    for number, line in _lines(text):
        if not runs or _begins_another(runs[-1], line):
            runs.append(Run(path, number))
        _take(runs[-1], number, line)
    return runs


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """A row is printed in pieces, so NCCL's debug lines can land inside it. This joins the pieces again."""
    begun, begun_at = "", 0
    for number, raw in enumerate(text.split("\n"), 1):
        line = " ".join(_COLOUR.sub("", raw[:LONGEST_LINE]).split())
        debug = _DEBUG.search(line) if "NCCL " in line else None
        own = line[: debug.start()] if debug else line
        is_row = bool(_ROW.search(own))
        if begun and not is_row:
            begun = " ".join([begun, *dropwhile(lambda word: not _FIGURE.fullmatch(word), own.split())])
        if begun and (is_row or not debug):
            yield begun_at, begun
            begun = ""
        if debug and is_row:
            begun, begun_at = own, number
        elif own and not debug:
            yield number, own
    if begun:
        yield begun_at, begun


def _program(line: str) -> str | None:
    """The program that a banner or an echoed command announces."""
    match = _PROGRAM.search(line)
    return match[1] if match and "concluded" not in line else None


def _begins_another(run: Run, line: str) -> bool:
    if _program(line) or "nThread" in line:
        return bool(run.rows or run.devices)
    if _COLUMNS.search(line) or _DEVICE.search(line):
        return bool(run.rows)
    if run.rows and (match := _ROW.search(line)):
        # Under a header, sizes also start again for each type and reduction.
        return run.closed or (not run.opened and int(match[1]) < run.rows[-1].size_bytes)
    return False


def _take(run: Run, number: int, line: str) -> None:
    if program := _program(line):
        run.program, run.line = program, number
        run.opened |= "Collective test starting" in line
    elif "nThread" in line:
        run.opened = True
    elif device := _DEVICE.search(line):
        run.devices[int(device[1])] = Device(int(device[2] or 0), device[3], device[4].strip())
        run.opened = True
    elif "Out of bounds values" in line or "Avg bus bandwidth" in line:
        run.closed = True
        run.failed |= "FAILED" in line
    elif (match := _ROW.search(line)) and int(match[1]):  # a size too small to share among the ranks is printed as 0
        if row := _row(match):
            run.rows.append(row)
        else:
            run.unread.append(number)


def _row(match: re.Match[str]) -> Row | None:
    """Finds the time with or without a root before it: it is the figure that gives the next one, algbw."""
    size_bytes, figures = int(match[1]), match[5].split()
    for first in (0, 1):
        columns = figures[first : first + 4]  # the fourth shows that the third is whole
        if len(columns) == 4 and all(_FIGURE.fullmatch(each) for each in columns[:3]):
            time_us, algbw, busbw = map(float, columns[:3])
            if time_us > 0 and isclose(
                size_bytes / time_us / 1e3, algbw, rel_tol=TIME_ROUNDING, abs_tol=2 * ROUNDING_GBPS
            ):
                reduces = match[4] not in ("", "none")
                return Row(size_bytes, int(match[2]), match[3], reduces, time_us * 1e-6, algbw, busbw)
    return None
