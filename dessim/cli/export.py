"""`dessim export`: write a model as an operator graph."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import dessim
from dessim.cli.arguments import UsageError
from dessim.cli.outputs import STDOUT, Outputs, announce, json_path, text_writer, warn
from dessim.scenarios import loader, schema
from dessim.scenarios.values import exists
from dessim.workloads.models.graph_file import write_graph
from dessim.workloads.models.source import graph_of

_SCENARIO_SUFFIXES = (".yaml", ".yml")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SCENARIO_OR_MODEL", help="a YAML scenario, a preset, or a config.json")
    parser.add_argument("-o", "--output", metavar="GRAPH.json", help="the file to write (default: print it)")


def execute(args: Namespace) -> None:
    path = json_path(args.output or STDOUT)
    outputs = Outputs({"--output": path}, Path(args.source))
    text, warnings = _exported(args.source)
    for warning in warnings:
        warn(warning)
    if path is None:
        print(text, end="")
    else:
        outputs.write({"--output": text_writer(lambda: text)})
        announce([path])


def _exported(source: str) -> tuple[str, list[str]]:
    if not source.lower().endswith(_SCENARIO_SUFFIXES):
        is_path = exists(Path(source)) or source.endswith(".json") or "/" in source
        model = schema.Model.model_construct
        return _text(model(config=Path(source)) if is_path else model(preset=source))
    scenario = dessim.load(source)
    if scenario.model is None or scenario.model.timed:
        raise UsageError(f"{source} has no model with a shape, and so no operators to export")
    try:
        return _text(scenario.model)
    except dessim.ScenarioError as error:
        raise loader.locate(scenario, error) from None


def _text(model: schema.Model) -> tuple[str, list[str]]:
    graph, warnings = graph_of(model)
    return write_graph(graph, warnings), warnings
