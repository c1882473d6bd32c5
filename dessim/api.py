"""Load a scenario and simulate it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from dessim.preparation import set_up
from dessim.result import Result
from dessim.scenarios import loader
from dessim.scenarios.errors import ScenarioError
from dessim.scenarios.schema import Scenario
from dessim.sim import engine
from dessim.sim.deadlock import DeadlockError
from dessim.topology.gpu import gpu_names
from dessim.workloads.models.presets import model_names

__all__ = ["DeadlockError", "Result", "Scenario", "ScenarioError", "load", "simulate"]


def load(
    source: str | os.PathLike[str] | Mapping[str, object], edits: Sequence[str] | Mapping[str, object] = ()
) -> Scenario:
    """Read a scenario from a YAML file or a mapping. `edits` are `KEY=VALUE` strings, or dotted keys with values."""
    presets = {"cluster.gpu": gpu_names(), "model": model_names()}
    return loader.load(source if isinstance(source, Mapping) else Path(source), edits, presets)


def simulate(scenario: Scenario, *, fold: bool = True, progress: engine.Progress | None = None) -> Result:
    """Simulate one step. `progress(what, done, total)` is called now and then.

    Raises ScenarioError for settings that do not go together, and DeadlockError for a step that cannot end.
    """
    try:
        setup = set_up(scenario)
        return Result.of(setup, engine.run(setup.cluster, setup.workload.job, fold, progress))
    except ScenarioError as error:
        raise loader.locate(scenario, error) from None
