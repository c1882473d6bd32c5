"""Reads a schedule from the CSV of `torch.distributed.pipelining`: a row for each rank, a cell for each action."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from dessim.scenarios.errors import Problem, ScenarioError, shown
from dessim.scenarios.text import read_text
from dessim.workloads.schedules.actions import Action, Kind, Pipeline, Schedule, Slot
from dessim.workloads.schedules.validation import Flaw, find_flaws

_LIMIT_BYTES = 64 * 2**20
_ACTION = re.compile(r"(\d{1,9})([FBIW])(\d{1,9})")
_FUSED = re.compile(r"\((.*);(.*)\)OVERLAP_F_B")
# Messages and sharding follow from the order of the passes and from the scenario, so these cells add nothing.
_COMMUNICATION = re.compile(r"\d+((SEND|RECV)_[FB]|UNSHARD|RESHARD|REDUCE_GRAD)\d*")


def read_schedule(path: Path, pipeline: Pipeline) -> Schedule:
    """The file's schedule, checked against the pipeline. It sets the chunks a rank where the pipeline has one."""
    rows = _read_rows(path)
    lines = list(rows)
    schedule: Schedule = [[] for _ in rows]
    flaws = []
    for rank, cells in enumerate(rows.values()):
        for column, cell in enumerate(cells, start=1):
            if (slots := _parse(cell)) is None:
                examples = "0F3, 7B3, 7I0, 7W0 or (0F7;7B3)OVERLAP_F_B"
                flaws.append(Flaw(f"has {shown(cell)} in column {column}. Expected an action like {examples}.", rank))
            schedule[rank] += slots or []
    if flaws := flaws or find_flaws(schedule, pipeline):
        raise ScenarioError(
            Problem("", str(flaw), str(path), None if flaw.rank is None else lines[flaw.rank]) for flaw in flaws
        )
    return schedule


def _read_rows(path: Path) -> dict[int, list[str]]:
    """The rows that hold anything, by line number."""
    text = read_text(path, _LIMIT_BYTES)
    # Spreadsheets separate cells by semicolons where the comma is the decimal mark. A fused cell has one in any case.
    delimiter = next((mark for mark in ",\t" if mark in text), ";")
    reader = csv.reader(text.split("\n"), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = {line: row for line, row in enumerate(reader, start=1) if any(cell.strip() for cell in row)}
    except csv.Error as error:
        raise ScenarioError([Problem("", f"is not a CSV file: {error}.", str(path), reader.line_num)]) from None
    # Excel's own way to name the delimiter.
    return {line: row for line, row in rows.items() if row[0].lower() != "sep="}


def _parse(cell: str) -> list[Slot] | None:
    """The cell's slot, or no slot for idling and communication. None if it cannot be read."""
    cell = "".join(cell.split()).upper()
    if not cell or _COMMUNICATION.fullmatch(cell):
        return []
    if fused := _FUSED.fullmatch(cell):
        pair = tuple(sorted(_actions(*fused.groups()), key=lambda action: action.kind != "F"))
        return [pair] if [action.kind for action in pair] in (["F", "B"], ["F", "I"]) else None
    return [(action,) for action in _actions(cell)] or None


def _actions(*words: str) -> Iterator[Action]:
    for word in words:
        if match := _ACTION.fullmatch(word):
            yield Action(int(match[1]), cast(Kind, match[2]), int(match[3]))
