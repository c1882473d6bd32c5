"""`dessim schema`: print the scenario's JSON Schema."""

from argparse import ArgumentParser, Namespace

from dessim.cli.outputs import as_json
from dessim.scenarios.loader import json_schema


def add_arguments(_: ArgumentParser) -> None:
    """It takes none."""


def execute(_: Namespace) -> None:
    print(as_json(json_schema()))
