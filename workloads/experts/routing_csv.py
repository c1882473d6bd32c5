"""Reads a table of tokens for each expert, and optionally for each layer, as a script or a spreadsheet saves it."""

import csv
import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dessim.scenarios.errors import Problem, ScenarioError, shown
from dessim.scenarios.text import read_text

_LIMIT_BYTES = 16 * 2**20
_AXIS = re.compile(r"(?:moe[ _-]?)?(layer|expert)s?(?:[ _-]?(?:id|idx|index|no\.?|number|#))?", re.IGNORECASE)
_COUNT = re.compile(r"token|count|load|rows", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?total|sum|mean|average", re.IGNORECASE)
_LABEL = re.compile(r"[^\W\d]\D*(\d{1,9})\D*|(\d{1,9})(?:[.,]0*)?")  # expert_3, or 3
_DECIMAL_POINT = re.compile(r"(?<!\d)0\.\d|\.(?!\d{3}(?!\d))\d|\d{4}\.\d")  # a point that cannot group thousands
_DECIMAL_COMMA = re.compile(r"(?<!\d)0,\d|,(?!\d{3}(?!\d))\d|\d{4},\d")

Counts = list[list[float]]


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _TableError(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        self.message, self.line = message, line


def read_counts(path: Path, experts: int, layers: int) -> Counts:
    """Tokens for each expert: a list for each of the layers, or one list for all."""
    try:
        header, rows = _split_header(_read_rows(path), experts)
        columns = _long_columns(header, rows, experts)
        counts = _long_form(rows, *columns, experts) if columns else _wide_form(header, rows, experts, layers)
        _check_layers(counts, layers)
    except _TableError as error:
        raise ScenarioError([Problem("", error.message, str(path), error.line)]) from None
    return counts


def _read_rows(path: Path) -> list[_Row]:
    """The rows that hold anything but a comment or a total, with plain digits and a point as the decimal mark."""
    lines = unicodedata.normalize("NFKC", read_text(path, _LIMIT_BYTES)).split("\n")
    lines = ["" if line.lstrip('" ').lower().startswith(("# ", "sep=")) else line for line in lines]
    last = next((line for line in reversed(lines) if re.search(r"\d", line)), "")  # a title may hold any mark
    delimiter = next((mark for mark in "\t;|," if mark in re.sub(r'"[^"]*"', "", last)), None)
    if delimiter is None and re.fullmatch(r"[\d.]+( +[\d.]+){2,}", last.strip()):
        lines, delimiter = [line.strip() for line in lines], " "
    reader = csv.reader(lines, delimiter=delimiter or "\t", skipinitialspace=True)
    try:
        rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise _TableError(f"is not a CSV file: {error}.", reader.line_num) from None
    rows = [row for row in rows if any(row.cells) and not _TOTAL.fullmatch(next(filter(None, row.cells)))]
    return _plain_numbers(rows, delimiter)


def _plain_numbers(rows: list[_Row], delimiter: str | None) -> list[_Row]:
    numeric = re.compile(r"[\d.,' \u2019]+([eE][+-]?\d+)?")
    text = ";".join(cell for row in rows for cell in row.cells if numeric.fullmatch(cell))
    # Where nothing shows which is the decimal mark, semicolons between cells mean that a point groups thousands.
    groups = r"[' \u2019.]" if _DECIMAL_COMMA.search(text) else r"[' \u2019,]"
    if delimiter == ";" and not _DECIMAL_COMMA.search(text) and not _DECIMAL_POINT.search(text):
        groups = r"[' \u2019,.]"

    def plain(cell: str) -> str:
        return re.sub(groups + r"(?=\d{3}(?!\d))", "", cell).replace(",", ".") if numeric.fullmatch(cell) else cell

    return [_Row(line, [plain(cell) for cell in cells]) for line, cells in rows]


def _split_header(rows: list[_Row], experts: int) -> tuple[list[str], list[_Row]]:
    """The columns' names, blank where there are none, and the rows of numbers. Titles and empty columns go."""
    start = next(
        (index for index, row in enumerate(rows) if any(_number(cell) is not None for cell in row.cells)), None
    )
    if start is None:
        raise _TableError(f"holds no numbers. Give the tokens of each of the {experts} experts.")
    if start + 1 < len(rows) and _is_numbered_header(rows[start].cells, experts):
        start += 1
    header, body = rows[start - 1].cells if start else [], rows[start:]
    names = dict(enumerate(header))
    filled = sorted({index for row in body for index, cell in enumerate(row.cells) if cell})
    used = [index for index in filled if not _TOTAL.fullmatch(names.get(index, ""))] or filled
    used = _without_notes(used, names)
    body = [_Row(line, [cells[index] if index < len(cells) else "" for index in used]) for line, cells in body]
    return [names.get(index, "") for index in used], body


def _without_notes(columns: list[int], names: dict[int, str]) -> list[int]:
    """Where numbered names mark the counts (e0, e1, ...), those columns alone, after the one that names the rows."""
    numbered = [index for index in columns if _LABEL.fullmatch(names.get(index, ""))]
    axes = [index for index in columns if _AXIS.fullmatch(names.get(index, ""))]
    return axes + numbered if len(axes) == 1 and len(numbered) > 1 else columns


def _is_numbered_header(cells: list[str], experts: int) -> bool:
    """Whether the row numbers the columns, as pandas and pivot tables do."""
    numbers = [cell for cell in cells if _number(cell) is not None]
    corner = not cells[0] or _AXIS.fullmatch(cells[0]) is not None
    names_all_experts = len(numbers) == experts and numbers[0] in ("0", "1")
    return _order(numbers) == list(range(len(numbers))) and (names_all_experts or (corner and len(numbers) > 1))


def _long_columns(header: list[str], rows: list[_Row], experts: int) -> tuple[int | None, int, int] | None:
    """The columns of the layer, the expert and the tokens, if each row holds one count."""
    axes = {match[1].lower(): index for index, name in enumerate(header) if (match := _AXIS.fullmatch(name))}
    others = [index for index in range(len(header)) if index not in axes.values()]
    named = [index for index in others if _COUNT.search(header[index]) and not _LABEL.fullmatch(header[index])]
    if "expert" in axes and len(named or others) == 1:
        return axes.get("layer"), axes["expert"], (named or others)[0]
    if len(header) == 3 and len(rows) > experts and len({row.cells[1] for row in rows}) == experts:
        return 0, 1, 2
    return None


def _long_form(rows: list[_Row], layer: int | None, expert: int, tokens: int, experts: int) -> Counts:
    by_layer: dict[int, dict[int, float]] = {}
    for row in rows:
        counts = by_layer.setdefault(0 if layer is None else _index(row, layer), {})
        if (number := _index(row, expert)) in counts:
            raise _TableError(f"gives expert {number} a second time.", row.line)
        counts[number] = _count(row, tokens)
    for number, counts in by_layer.items():
        if len(counts) != experts or max(counts) - min(counts) != experts - 1:
            found = f"{len(counts)} experts, from {min(counts)} to {max(counts)}"
            where = "" if layer is None else f" in layer {number}"
            raise _TableError(f"has {found}{where}, but the model has {experts}.")
    return [[count for _, count in sorted(counts.items())] for _, counts in sorted(by_layer.items())]


def _wide_form(header: list[str], rows: list[_Row], experts: int, layers: int) -> Counts:
    """A row for each layer and a column for each expert, or the other way round."""
    experts_run_down = header[0].lower().startswith("expert") and _AXIS.fullmatch(header[0]) is not None
    labels = [row.cells[0] for row in rows]
    first = int(_has_index(header, rows, experts, layers))
    if first and (order := _order(labels)):
        rows = [rows[index] for index in order]
    columns = [first + index for index in _order(header[first:]) or range(len(header) - first)]
    table = [[_count(row, column) for column in columns] for row in rows]
    if len(columns) == experts and not (experts_run_down and len(rows) == experts):
        return table
    if len(rows) == experts:
        return [list(column) for column in zip(*table, strict=True)]
    found = f"{len(rows)} row{'s' * (len(rows) > 1)} of {len(columns)} count{'s' * (len(columns) > 1)}"
    raise _TableError(f"has {found}, but the model has {experts} experts. Give each a column or a row.", rows[0].line)


def _has_index(header: list[str], rows: list[_Row], experts: int, layers: int) -> bool:
    """Whether the first column names the rows."""
    labels = [row.cells[0] for row in rows]
    if len(header) == 1:
        return False
    if _AXIS.fullmatch(header[0]) or all(label[:1].isalpha() for label in labels):
        return True
    if not header[0] and all(header[1:]):
        return True
    fits = len(header) == experts + 1 or (len(rows) == experts and len(header) - 1 in (1, layers))
    return fits and _order(labels) is not None and (len(rows) > 1 or labels[0] in ("0", "1"))


def _order(labels: Sequence[str]) -> list[int] | None:
    """The positions of the labels in ascending order, if they hold consecutive numbers."""
    numbers = [int(match[1] or match[2]) for label in labels if (match := _LABEL.fullmatch(label))]
    if not numbers or sorted(numbers) != list(range(min(numbers), min(numbers) + len(labels))):
        return None
    return sorted(range(len(numbers)), key=numbers.__getitem__)


def _check_layers(counts: Counts, layers: int) -> None:
    if len(counts) not in (1, layers):
        found = f"has counts for {len(counts)} layers, but the model has {layers} with experts (MTP layers included)"
        raise _TableError(f"{found}. Give one set of counts for each, or one for all.")
    for number, layer in enumerate(counts, start=1):
        if not any(layer):
            raise _TableError(f"gives no tokens to any expert in layer {number} of {len(counts)}.")


def _index(row: _Row, column: int) -> int:
    if match := _LABEL.fullmatch(row.cells[column]):
        return int(match[1] or match[2])
    raise _TableError(f"has {shown(row.cells[column] or None)} where a layer's or expert's number belongs.", row.line)


def _count(row: _Row, column: int) -> float:
    count = _number(row.cells[column])
    if count is None or count < 0:
        raise _TableError(f"has {shown(row.cells[column] or None)} where a count of 0 or more belongs.", row.line)
    return count


def _number(cell: str) -> float | None:
    try:
        number = float(cell)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
