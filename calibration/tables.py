"""Reading measurements, and writing fitted constants."""

import csv
from collections.abc import Mapping
from pathlib import Path

import yaml

PRESETS = {"A100-40": "a100-sxm-40gb", "A100-80": "a100-sxm-80gb", "H100": "h100-sxm"}
DIGITS = 4


def rows_of(path: Path) -> list[dict[str, str]]:
    """A table's rows, with its `gpu` column in the presets' names."""
    with path.open(newline="", encoding="utf-8") as file:
        return [row | {"gpu": PRESETS.get(row["gpu"], row["gpu"].lower())} for row in csv.DictReader(file)]


def write_constants(path: Path, sources: str, values: Mapping[str, Mapping[str, float]]) -> None:
    rounded = {
        owner: {name: float(f"{value:.{DIGITS}g}") for name, value in own.items()} for owner, own in values.items()
    }
    header = "".join(f"# {line}\n" for line in ["Written by `python -m calibration`.", *sources.splitlines()])
    path.write_text(header + yaml.safe_dump(rounded), encoding="utf-8")
