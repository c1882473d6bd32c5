"""A result or a search as an Excel workbook, and a search as CSV.

A sheet is a list of rows, each a mapping from header to value. Numbers are stored whole, and only shown rounded.
"""

import csv
import io
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from dessim.files import atomic_write
from dessim.scenarios.schema import Scenario
from dessim.what_if import explain

if TYPE_CHECKING:
    from xlsxwriter.worksheet import Worksheet

    from dessim.result import Result
    from dessim.searching import Found

Row = Mapping[str, object]

BYTES_PER_GIB = 2**30
MAX_COLUMN_WIDTH = 80

# A fixed date keeps equal results equal byte for byte.
_CREATED = datetime(2000, 1, 1, tzinfo=UTC)
_FORMULA_STARTS = ("=", "+", "-", "@")
_OPERATOR_HEADERS = {
    "name": "Operator",
    "phase": "Phase",
    "layer": "Layer",
    "kind": "Kind",
    "component": "Component",
    "shape": "Shape",
    "bound": "Bound by",
    "calls": "Calls per GPU",
    "flops": "Work per GPU (FLOPs)",
    "bytes": "Traffic per GPU (bytes)",
    "time_s": "Time per GPU (s)",
}


def write_result(result: "Result", scenario: Scenario, path: str | os.PathLike[str]) -> None:
    operators = result.ops.sort_values("time_s", ascending=False, kind="stable").rename(columns=_OPERATOR_HEADERS)
    sheets: dict[str, Sequence[Mapping[Any, object]]] = {
        "Summary": _summary(result),
        "Operators": operators.to_dict("records"),
        "Memory": _memory(result.memory),
        "Communication": _communication(result),
        "What-ifs": _what_ifs(result, scenario),
        "Settings": _settings(scenario),
    }
    _write(sheets, path)


def write_search(found: "Found", scenario: Scenario, path: str | os.PathLike[str]) -> None:
    facts = {"Search": found.description, "Ranked": len(found.results), "Rejected": len(found.rejected)}
    if found.results:
        best = found.results[0]
        facts |= {f"Winner: {name}": value for name, value in (best["settings"] | _figures(best)).items()}
    sheets: dict[str, Sequence[Row]] = {
        "Summary": _pairs([*facts.items(), *(("Warning", each) for each in found.warnings)]),
        "Results": [
            {"Rank": rank, **each["settings"], "Pareto front": each["pareto"], **_figures(each), **_breakdown(each)}
            for rank, each in enumerate(found.results, start=1)
        ],
        "Rejected": [{**each["settings"], "Reason": each["reason"]} for each in found.rejected],
        "What-ifs": _winners(found),
        "Settings": _settings(scenario),
    }
    _write(sheets, path)


def write_csv(found: "Found", path: str | os.PathLike[str]) -> None:
    frame, text = found.frame(), io.StringIO()
    rows = [list(frame.columns) or ["step_time_s", "pareto"], *frame.itertuples(index=False, name=None)]
    csv.writer(text).writerows([_defused(_cell(value)) for value in row] for row in rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())


def _figures(result: Mapping[str, Any]) -> dict[str, object]:
    return {
        "Step time (s)": result["step_time_s"],
        "Throughput (tokens/s)": result["tokens_per_s"],
        "MFU (%)": result["mfu"] and 100 * result["mfu"],
        "HFU (%)": result["hfu"] and 100 * result["hfu"],
        "Peak memory (GiB)": result["memory"]["peak_bytes"] / BYTES_PER_GIB,
        "Fits": result["memory"]["fits"],
        "GPUs": result["gpus"],
    }


def _breakdown(result: Mapping[str, Any]) -> dict[str, object]:
    return {f"{_label(part)} (s)": time_s for part, time_s in result["breakdown_s"].items()}


def _summary(result: "Result") -> list[Row]:
    fields = result.to_dict()
    facts = {
        "Job": result.description,
        **_figures(fields),
        "Memory capacity (GiB)": result.memory["capacity_bytes"] / BYTES_PER_GIB,
        "Memory reserve (GiB)": result.memory["reserve_bytes"] / BYTES_PER_GIB,
        "Parameters": result.parameters,
        "Active parameters": result.active_parameters,
        **_breakdown(fields),
    }
    causes = ((f"Lost (s): {cause['sentence']}", cause["lost_s"]) for cause in result.causes)
    return _pairs([*facts.items(), *causes, *(("Warning", each) for each in result.warnings)])


def _pairs(pairs: Sequence[tuple[str, object]]) -> list[Row]:
    return [{"Item": name, "Value": value} for name, value in pairs if value is not None]


def _memory(memory: Mapping[str, Any]) -> list[Row]:
    parts = {f"Stage {stage['stage']}": stage["at_peak_bytes"] for stage in memory["stages"]}
    parts |= {f"Fullest GPU: {name}": sizes for name, sizes in memory["by_component_bytes"].items()}
    return [
        {
            "At the peak of": part,
            **{f"{_label(category)} (GiB)": size_bytes / BYTES_PER_GIB for category, size_bytes in sizes.items()},
            "Total (GiB)": sum(sizes.values()) / BYTES_PER_GIB,
        }
        for part, sizes in parts.items()
    ]


def _communication(result: "Result") -> list[Row]:
    return [
        {
            "Axis": axis.upper(),
            "Sent per GPU (bytes)": size_bytes,
            "Under way (s)": result.communication_s[axis],
            "Exposed (s)": result.breakdown_s[f"exposed_{axis}"],
            "Hidden (s)": max(0.0, result.communication_s[axis] - result.breakdown_s[f"exposed_{axis}"]),
        }
        for axis, size_bytes in result.sent_bytes.items()
    ]


def _what_ifs(base: "Result", scenario: Scenario) -> list[Row]:
    return [
        {"Variant": "base", **_figures(base.to_dict())},
        *(
            {
                "Variant": name,
                **_figures(variant.to_dict()),
                "Change in step time (s)": variant.step_time_s - base.step_time_s,
                "Why": explain(base, variant),
                "Edits": scenario.what_if[name],
            }
            for name, variant in (base.what_if or {}).items()
        ),
    ]


def _winners(found: "Found") -> list[Row]:
    best = found.results[0]["settings"] if found.results else None
    return [{"Variant": name, "Winner changes": winner != best, **winner} for name, winner in found.winners.items()]


def _settings(scenario: Scenario) -> list[Row]:
    # Tasks can outnumber a sheet's rows.
    keys = scenario.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"tasks"}, warnings=False)
    return [{"Key": key, "Value (plain times in s, sizes in bytes)": value} for key, value in _flattened(keys, "")]


def _flattened(node: object, key: str) -> Iterator[tuple[str, object]]:
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _flattened(value, f"{key}.{name}" if key else name)
    elif isinstance(node, list) and all(isinstance(item, dict) for item in node):
        for index, item in enumerate(node):
            yield from _flattened(item, f"{key}[{index}]")
    else:
        yield key, node


def _label(field: str) -> str:
    first, *rest = field.split("_")
    return " ".join([first.capitalize(), *(word.upper() if first == "exposed" else word for word in rest)])


def _cell(value: object) -> str | float | None:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return json.dumps(value, ensure_ascii=False)


def _defused(cell: str | float | None) -> str | float | None:
    """CSV has no types, so a leading apostrophe is what stops a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _write(sheets: Mapping[str, Sequence[Row]], path: str | os.PathLike[str]) -> None:
    from xlsxwriter import Workbook

    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"created": _CREATED})
        styles = {
            "header": book.add_format({"bold": True, "bottom": 1, "bg_color": "#E8EDF4"}),
            "large": book.add_format({"num_format": "#,##0"}),
            "small": book.add_format({"num_format": "0.0#####"}),
        }
        for name, rows in sheets.items():
            _fill(book.add_worksheet(name), rows or [{"Nothing to list": None}], styles)
    with atomic_write(path) as file:
        file.write(content.getvalue())


def _fill(sheet: "Worksheet", rows: Sequence[Row], styles: Mapping[str, object]) -> None:
    headers = dict.fromkeys(header for row in rows for header in row)
    for column, header in enumerate(headers):
        cells = [_cell(row.get(header)) for row in rows]
        _write_text(sheet, 0, column, header, styles["header"])
        for row, cell in enumerate(cells, start=1):
            if isinstance(cell, str):
                _write_text(sheet, row, column, cell)
            elif isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif cell is not None:
                is_whole = cell == round(cell) or abs(cell) >= 1000
                sheet.write_number(row, column, cell, styles["large" if is_whole else "small"])
        longest = max(len(f"{cell:,.2f}" if isinstance(cell, int | float) else cell or "") for cell in [header, *cells])
        sheet.set_column(column, column, min(longest + 5, MAX_COLUMN_WIDTH))
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(rows), len(headers) - 1)


def _write_text(sheet: "Worksheet", row: int, column: int, text: str, *style: object) -> None:
    """Never `sheet.write`, which would turn text into formulas and links."""
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter stores such a string as raw XML, but escapes the fragments of a rich one, which needs three.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)
