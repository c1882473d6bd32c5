"""Warnings about settings that cannot affect their scenario."""

from collections.abc import Iterator

from pydantic import BaseModel

from dessim.scenarios.schema import Scenario
from dessim.topology.cluster import Cluster

Rule = tuple[bool, str, list[str]]  # when it holds, why, and the keys that it makes idle


def idle_settings(scenario: Scenario, cluster: Cluster) -> list[str]:
    reasons: dict[str, str] = {}
    for holds, reason, keys in (*_cluster_rules(cluster), *_job_rules(scenario, cluster)):
        for key in keys:
            if holds and _is_changed(scenario, key) and key.partition(".")[0] not in reasons:
                reasons.setdefault(key, reason)
    warnings = [f"{key} has no effect: {reason}" for key, reason in reasons.items()]
    if unverified := cluster.gpu.unverified:
        warnings.append(f"these figures of the {cluster.gpu.name} preset are unverified: {', '.join(unverified)}")
    return warnings


def _cluster_rules(cluster: Cluster) -> Iterator[Rule]:
    one_domain = cluster.gpus <= cluster.domain
    yield one_domain, "all GPUs are in one NVLink domain", ["cluster.fabric"]
    one_leaf = cluster.nodes <= cluster.nodes_per_leaf
    reason = f"the {cluster.nodes} nodes fit under one leaf of {cluster.nodes_per_leaf}; see nodes_per_leaf"
    yield one_leaf and not one_domain, reason, ["cluster.fabric.oversubscription"]


def _job_rules(scenario: Scenario, cluster: Cluster) -> Iterator[Rule]:
    model, parallel = scenario.model, scenario.parallel
    yield model is None, "the scenario has no model", ["parallel", "training"]
    if model is None:
        return
    shape = [f"model.{key}" for key in sorted(model.model_fields_set - {"layers", "timed"})]
    modelled = ["training.precision", "training.attention", "training.overlap.dp", "parallel.zero"]
    yield model.timed is not None, "a timed model gives its own times and sizes", [*shape, *modelled]
    yield parallel.pp == 1, "there is no pipeline", ["training.overlap.pp"]
    one_replica = cluster.gpus == parallel.tp * parallel.pp and parallel.tp == parallel.ep
    yield one_replica, "there is only one replica of the weights", ["training.overlap.dp", "parallel.zero"]
    yield parallel.tp == 1 and parallel.sequence_parallel is True, "tp is 1", ["parallel.sequence_parallel"]


def _is_changed(scenario: Scenario, key: str) -> bool:
    """Whether the scenario gives this key a value other than its default."""
    *parents, last = key.split(".")
    section: BaseModel | None = scenario
    for parent in parents:
        section = getattr(section, parent, None)
    if section is None or last not in section.model_fields_set:
        return False
    value = getattr(section, last)
    if isinstance(value, BaseModel):
        return any(_is_changed(scenario, f"{key}.{inner}") for inner in value.model_fields_set)
    return bool(value != type(section).model_fields[last].default)
