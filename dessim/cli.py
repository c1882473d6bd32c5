"""The command line.

It uses argparse and imports each command's machinery inside the command: for a small scenario, start-up is most of
the run. To add a command, write a function that takes the parsed arguments and give it an entry in COMMANDS.
"""

import json
import os
import sys
import tempfile
import time
import warnings
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import dessim
from dessim.files import OutputError, check_writable, write_together
from dessim.scenarios.errors import nearest, shown
from dessim.workers import WorkerError

if TYPE_CHECKING:
    from rich.progress import Progress

FAILURE = 1
BAD_INPUT = 2
DEADLOCK = 3
STDOUT = "-"
PROGRESS_DELAY_S = 1.0
PROGRESS_LOG_PERIOD_S = 10.0


class UsageError(Exception):
    """The arguments parse, but ask for something that cannot be done."""


class Command(NamedTuple):
    purpose: str
    execute: Callable[[Namespace], None]
    add_arguments: Callable[[ArgumentParser], None] | None = None


class _PrintVersion(Action):
    """argparse's own action wants the version up front, and looking it up would slow every run."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("dessim"))
        parser.exit()


def run(argv: Sequence[str]) -> int:
    """Carry out a command line and return its exit status."""
    if argv and argv[0] in COMMANDS:
        parser, argv = _command_parser(argv[0]), argv[1:]
    else:
        parser = _main_parser()
        if not argv:
            parser.print_help(sys.stderr)
            return BAD_INPUT
    args = parser.parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            args.execute(args)
    except (UsageError, OutputError, dessim.ScenarioError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except dessim.DeadlockError as error:
        print(f"error: {error}", file=sys.stderr)
        return DEADLOCK
    except WorkerError as error:
        print(f"error: {error}", file=sys.stderr)
        return FAILURE
    return 0


def _warn(message: object, *_: object, **__: object) -> None:
    """Also shows Python's warnings, without the source line that means nothing to a user."""
    print(f"warning: {message}", file=sys.stderr)


def _main_parser() -> ArgumentParser:
    commands = "".join(f"\n  dessim {name:<15}{command.purpose}" for name, command in COMMANDS.items())
    parser = ArgumentParser(
        prog="dessim",
        description="Simulate one training step of a large model on a GPU cluster.",
        epilog=f"other commands:{commands}\n\nto start:\n  dessim init > job.yaml && dessim job.yaml --trace out.json",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("scenario", metavar="SCENARIO", type=Path, help="a YAML file")
    parser.add_argument("--trace", metavar="FILE", type=Path, help="write a trace: .json, .json.gz or .pftrace")
    parser.add_argument("--json", metavar="FILE", help="write the result as JSON; - prints it in place of the summary")
    parser.add_argument("--open", action="store_true", help="show the trace in Perfetto, in a browser")
    parser.add_argument(
        "--set", metavar="KEY=VALUE", action="append", default=[], help="edit the scenario, as in parallel.tp=4"
    )
    parser.add_argument("--trace-gpus", metavar="GPUS", help="the GPUs to trace, as in 0-3,8 (default: one of a kind)")
    parser.add_argument("--trace-variants", action="store_true", help="also write a trace for each what_if variant")
    parser.add_argument("--workers", metavar="N", type=_count, help="processes for variants and seeds (default: cores)")
    parser.add_argument("--collectives", action="store_true", help="also print each derived collective and its cause")
    parser.add_argument("--no-fold", action="store_true", help="simulate every GPU, not one of each kind")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version and exit")
    parser.set_defaults(execute=_simulate)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number from 1, not {shown(text)}")
    return int(text)


def _command_parser(name: str) -> ArgumentParser:
    command = COMMANDS[name]
    parser = ArgumentParser(prog=f"dessim {name}", description=command.purpose, allow_abbrev=False)
    if command.add_arguments:
        command.add_arguments(parser)
    parser.set_defaults(execute=command.execute)
    return parser


def _simulate(args: Namespace) -> None:
    json_path = None if args.json in (None, STDOUT) else Path(args.json)
    _check_paths(args.scenario, args.trace, json_path)
    scenario = dessim.load(args.scenario, args.set)
    gpus = _traced_gpus(args, scenario)
    variant_traces = _variant_traces(args, scenario, json_path)

    with _progress_bar() as progress:
        result = dessim.simulate(scenario, fold=not args.no_fold, progress=progress, workers=args.workers)
    for warning in _warnings(result):
        _warn(warning)

    writers: dict[Path, Callable[[Path], object]] = {}
    if args.trace:
        writers[args.trace] = partial(result.write_trace, gpus=gpus)
    for name, variant in (result.what_if or {}).items():
        if name in variant_traces:
            writers[variant_traces[name]] = partial(variant.write_trace, gpus=gpus)
    if json_path:
        writers[json_path] = lambda draft: draft.write_text(_as_json(result.to_dict()) + "\n", encoding="utf-8")
    write_together(writers)

    print(_as_json(result.to_dict()) if args.json == STDOUT else _summary(result, args.collectives), flush=True)
    if args.trace:
        print(f"Wrote {args.trace}: open it at https://ui.perfetto.dev", file=sys.stderr)
    for name, path in variant_traces.items():
        print(f"Wrote {path} for {shown(name)}", file=sys.stderr)
    if args.open:
        _open_trace(result, args.trace, gpus)


def _warnings(result: "dessim.Result") -> Iterator[str]:
    yield from result.warnings
    for name, variant in (result.what_if or {}).items():
        yield from (f"what_if {shown(name)}: {each}" for each in variant.warnings if each not in result.warnings)


def _variant_traces(args: Namespace, scenario: "dessim.Scenario", json_path: Path | None) -> dict[str, Path]:
    if not args.trace_variants:
        return {}
    if not args.trace:
        raise UsageError("--trace-variants names its files after the base's trace: add --trace FILE")
    if not scenario.what_if:
        raise UsageError("--trace-variants needs variants, but the scenario has no what_if")
    from dessim.traces.export import check_suffix
    from dessim.what_if import trace_paths

    paths = trace_paths(args.trace, check_suffix(args.trace), scenario.what_if)
    for path in paths.values():
        _check_paths(args.scenario, path, json_path)
    return paths


def _check_paths(scenario: Path, trace: Path | None, json_path: Path | None) -> None:
    if not scenario.suffix and not os.path.lexists(scenario):
        raise UsageError(f"{scenario} is neither a scenario file nor a command.{nearest(str(scenario), COMMANDS)}")
    if trace:
        from dessim.traces.export import check_suffix

        check_suffix(trace)
    owners = {os.path.realpath(scenario): "the scenario"}
    for flag, path in (("--trace", trace), ("--json", json_path)):
        if path:
            owner = owners.setdefault(os.path.realpath(path), flag)
            if owner != flag:
                raise UsageError(f"{flag} {path} would overwrite the file given as {owner}")
            check_writable(path)


def _traced_gpus(args: Namespace, scenario: "dessim.Scenario") -> Sequence[int] | None:
    from dessim.scenarios.units import parse_indices
    from dessim.topology.gpu import load_gpu

    if args.trace_gpus is None:
        return None
    if not (args.trace or args.open):
        raise UsageError("--trace-gpus chooses the GPUs of a trace: add --trace FILE or --open")
    try:
        gpus = parse_indices(args.trace_gpus)
    except ValueError as error:
        raise UsageError(f"--trace-gpus: {error}") from None
    cluster = scenario.cluster
    count = cluster.nodes * (cluster.gpus_per_node or load_gpu(cluster.gpu.preset).gpus_per_node)
    if max(gpus) >= count:
        raise UsageError(f"--trace-gpus: there is no GPU {max(gpus)}: the cluster has 0 to {count - 1}")
    return gpus


def _summary(result: "dessim.Result", collectives: bool) -> str:
    from dessim.summary import summarize

    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return summarize(result, encoding=sys.stdout.encoding, color=color, collectives=collectives)


def _open_trace(result: "dessim.Result", written: Path | None, gpus: Sequence[int] | None) -> None:
    from dessim.viewer import open_in_perfetto

    if written:
        open_in_perfetto(written)
        return
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "step.json")
        write_together({trace: partial(result.write_trace, gpus=gpus)})
        open_in_perfetto(trace)


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A progress callback that draws on stderr, and loads rich, only once a run has proved long."""
    quiet_until_s = time.monotonic() + PROGRESS_DELAY_S
    bar: Progress | None = None

    def show(what: str, done: int, total: int) -> None:
        nonlocal bar
        if time.monotonic() < quiet_until_s:
            return
        if bar is None:
            bar = cleanup.enter_context(_new_bar())
        bar.update(bar.task_ids[0], description=what, completed=done, total=total)

    with ExitStack() as cleanup:
        yield show if sys.stderr.isatty() else _log_progress(quiet_until_s)


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
    bar.add_task("")
    return bar


def _log_progress(due_s: float) -> Callable[[str, int, int], None]:
    """In a log file, a line now and then stands in for the bar."""

    def show(what: str, done: int, total: int) -> None:
        nonlocal due_s
        if time.monotonic() >= due_s:
            due_s = time.monotonic() + PROGRESS_LOG_PERIOD_S
            print(f"{what}: {done / max(total, 1):.0%}", file=sys.stderr)

    return show


def _list_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", type=str.lower, choices=list(CATALOGS), help="default: all of them")


def _list(args: Namespace) -> None:
    if args.kind:
        print(_two_columns(CATALOGS[args.kind]()))
    else:
        print("\n\n".join(f"{kind}:\n{_two_columns(entries(), indent='  ')}" for kind, entries in CATALOGS.items()))


def _two_columns(entries: dict[str, str], indent: str = "") -> str:
    width = max(map(len, entries))
    return "\n".join(f"{indent}{name:<{width}}  {text}".rstrip() for name, text in entries.items())


def _gpus() -> dict[str, str]:
    from dessim.topology.gpu import gpu_names, load_gpu

    return {name: load_gpu(name).description for name in gpu_names()}


def _models() -> dict[str, str]:
    from dessim.workloads.models.presets import model_names, read_preset

    def shape(preset: dict[str, object]) -> str:
        experts = f", {preset['top_k']} of {preset['experts']} experts" if preset.get("experts") else ""
        return f"{preset['layers']} layers, hidden {preset['hidden']}{experts}"

    return {name: shape(read_preset(name)) for name in model_names()}


def _schedules() -> dict[str, str]:
    from dessim.workloads.schedules import SCHEDULES

    return {name: (generate.__doc__ or "").partition("\n")[0] for name, generate in SCHEDULES.items()}


def _examples() -> dict[str, str]:
    from dessim.examples import example_names, example_title

    return {name: example_title(name) for name in example_names()}


def _init_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("example", metavar="EXAMPLE", nargs="?", help="one of `dessim list examples`")


def _init(args: Namespace) -> None:
    from dessim.examples import DEFAULT, example_names, example_text

    name, known = (args.example or DEFAULT).lower().removesuffix(".yaml"), example_names()
    if name not in known:
        raise UsageError(f"no example is named {args.example}.{nearest(name, known)}")
    print(example_text(name), end="")


def _schema(_: Namespace) -> None:
    from dessim.scenarios.loader import json_schema

    print(_as_json(json_schema()))


def _validate_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--source", metavar="NAME", type=str.lower, action="append", help="only this source's runs")
    parser.add_argument("--json", metavar="FILE", help="write the comparison as JSON; - prints it in place of the text")
    parser.add_argument("--workers", metavar="N", type=_count, help="processes for the runs (default: cores)")


def _validate(args: Namespace) -> None:
    from dessim.validation.report import as_text, report
    from dessim.validation.runs import predict, published_runs

    entries = published_runs()
    known = dict.fromkeys(entry["source"] for entry in entries)
    for name in args.source or ():
        if name not in known:
            raise UsageError(f"no source is named {shown(name)}.{nearest(name, known)}")
    entries = [entry for entry in entries if entry["source"] in (args.source or known)]
    json_path = None if args.json in (None, STDOUT) else Path(args.json)
    if json_path:
        check_writable(json_path)

    with _progress_bar() as progress:
        found = report(entries, predict(entries, args.workers, progress))
    if json_path:
        write_together({json_path: lambda draft: draft.write_text(_as_json(found) + "\n", encoding="utf-8")})
    print(_as_json(found) if args.json == STDOUT else as_text(found))


def _as_json(data: object) -> str:
    return json.dumps(data, indent=2)


CATALOGS = {"gpus": _gpus, "models": _models, "schedules": _schedules, "examples": _examples}

COMMANDS = {
    "list": Command("list the GPUs, models, schedules and examples", _list, _list_arguments),
    "init": Command("print an example scenario to start from", _init, _init_arguments),
    "schema": Command("print the scenario's JSON Schema, for editors", _schema),
    "validate": Command("simulate published runs, and print predicted beside measured", _validate, _validate_arguments),
}
