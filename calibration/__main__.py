"""Refit every constant, from kernels up to whole runs."""

import importlib
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

STAGES = ("kernels", "collectives", "runs")
ROUNDS = 3  # of the fit to whole runs


def main() -> None:
    parser = ArgumentParser(prog="python -m calibration", description=__doc__)
    parser.add_argument("folder", type=Path, help="measurements, in the layout that docs/accuracy.md describes")
    parser.add_argument("--only", choices=STAGES, help="run one stage, once")
    args = parser.parse_args()
    if args.only:
        print(*importlib.import_module(f"calibration.{args.only}").fit(args.folder), sep="\n")
        return
    # Each stage is a process of its own, so that it starts from the files that the last one wrote.
    for stage in (*STAGES, *STAGES[-1:] * (ROUNDS - 1)):
        subprocess.run([sys.executable, "-m", "calibration", args.folder, "--only", stage], check=True)


if __name__ == "__main__":
    main()
