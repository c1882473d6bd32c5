"""Capture a model into a graph file. Importing this needs neither torch nor transformers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from dessim.scenarios.errors import Problem, ScenarioError
from dessim.workloads.capture.rules import graph_of
from dessim.workloads.capture.weights import listed
from dessim.workloads.models.graph import Graph
from dessim.workloads.models.graph_checks import check_graph

if TYPE_CHECKING:
    from dessim.workloads.capture.recorder import Recorder

LONGEST_SEQUENCE = 1024
_CHARACTERS_SHOWN = 240


def config_file(path: Path) -> Path:
    return path / "config.json" if path.is_dir() else path


def capture_graph(
    model: object, width: int | None = None, max_seq_len: int = LONGEST_SEQUENCE, trust_remote_code: bool = False
) -> tuple[Graph, list[str]]:
    """The graph of a config's path or of a module, and warnings."""
    if isinstance(model, str | os.PathLike):
        path = config_file(Path(model))
        _require("torch", "transformers")
        from dessim.workloads.capture.huggingface import trace_config

        with _blamed_on(str(path), "Check its values, and that it describes a causal language model."):
            recorder, notes = trace_config(path, max_seq_len, trust_remote_code)
        name = path.resolve().parent.name if path.name == "config.json" else path.stem
    else:
        name, notes = type(model).__name__, []
        recorder = _trace_module(model, width, max_seq_len)
    if not recorder.flow.nodes or recorder.flow.nodes[0].name not in ("input", "embedding"):
        raise _refusal(name, "it looks up no tokens. If it takes hidden states, give their width.")
    graph, warnings = graph_of(name, recorder.flow, recorder.parameters)
    try:
        check_graph(graph, {})
    except ScenarioError as error:
        raise _refusal(name, f"its trace makes no graph that can run: {error}") from None
    if recorder.uncosted:
        warnings.append(f"products of weights alone are given no time: {listed(recorder.uncosted)}")
    return graph, notes + warnings


def _trace_module(module: object, width: int | None, max_seq_len: int) -> "Recorder":
    _require("torch")
    import torch

    from dessim.workloads.capture.recorder import Recorder

    name = type(module).__name__
    if not isinstance(module, torch.nn.Module):
        raise _refusal(name, "expected a torch.nn.Module, or the path of a Hugging Face config")
    advice = (
        "It must take token ids [batch, seq], or with `width` hidden states [batch, seq, width], "
        f"accept sequences of `max_seq_len` ({max_seq_len}), and never branch on an activation's values."
    )
    with _blamed_on(name, advice):
        recorder = Recorder(module, max_seq_len)
        recorder.run(width)
    return recorder


def _require(*packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name)]:
        message = f"capture needs {' and '.join(missing)}. Install the extra: pip install 'dessim[capture]'"
        raise ScenarioError([Problem("", message)])


@contextmanager
def _blamed_on(name: str, advice: str) -> Iterator[None]:
    """A model's own code may raise anything."""
    try:
        yield
    except ScenarioError as error:
        raise ScenarioError(replace(problem, key="") for problem in error.problems) from None
    except Exception as error:
        cause = " ".join(str(error).split())[:_CHARACTERS_SHOWN]
        raise _refusal(name, f"cannot be traced ({type(error).__name__}: {cause}). {advice}") from error


def _refusal(name: str, reason: str) -> ScenarioError:
    return ScenarioError([Problem("", reason, name)])
