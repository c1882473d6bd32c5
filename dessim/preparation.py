"""From a scenario to a cluster and the programs that run on it."""

from dataclasses import dataclass

import numpy as np

from dessim.advice import idle_settings
from dessim.scenarios.errors import Problem, ScenarioError
from dessim.scenarios.schema import Scenario
from dessim.topology.build import build_cluster, with_faults
from dessim.topology.cluster import Cluster
from dessim.topology.collective import Ints
from dessim.workloads.cost import CostModel
from dessim.workloads.tasks import tasks_workload
from dessim.workloads.training.job import Trainer
from dessim.workloads.workload import Workload


@dataclass(frozen=True)
class Setup:
    scenario: Scenario
    cluster: Cluster
    workload: Workload
    warnings: list[str]


def set_up(scenario: Scenario) -> Setup:
    cluster = build_cluster(scenario.cluster)
    problems: list[Problem] = []
    try:
        cluster = with_faults(cluster, scenario.faults)
    except ScenarioError as error:
        problems += error.problems
    try:
        workload = _workload(scenario, np.arange(cluster.gpus), CostModel(cluster.gpu, cluster.ideal))
    except ScenarioError as error:
        problems += error.problems
    if problems:
        raise ScenarioError(problems)
    return Setup(scenario, cluster, workload, [*workload.warnings, *idle_settings(scenario, cluster, workload.job)])


def _workload(scenario: Scenario, gpus: Ints, cost: CostModel) -> Workload:
    if scenario.model and scenario.training:
        return Trainer(
            scenario.model, scenario.parallel, scenario.training, scenario.moe, scenario.seed, gpus, cost
        ).workload()
    return tasks_workload(scenario.tasks or (), gpus, cost)
