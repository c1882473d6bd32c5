"""From a scenario's `faults` to the GPUs and links that they touch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dessim.scenarios import schema
from dessim.scenarios.errors import Problem, ScenarioError
from dessim.topology.cluster import FOREVER, IN, OUT, Cluster, GpuFault, LinkFault
from dessim.topology.collective import Ints

FASTEST = 0.1  # the least slowdown that a draw of jitter can give


def check_faults(cluster: Cluster, faults: Sequence[schema.Fault]) -> None:
    in_tiers = {kind: tier.resources for kind, tier in cluster.tiers.items()}
    counts = {"gpu": cluster.gpus, "spine": cluster.spines} | in_tiers
    problems = []
    for index, fault in enumerate(faults):
        for kind, count in counts.items():
            if (highest := max(getattr(fault, kind) or [-1])) >= count:
                has = f"has 0 to {count - 1}" if count else "has no third tier; see cluster.fabric.nodes_per_pod"
                problems.append(Problem(f"faults[{index}].{kind}", f"there is no {kind} {highest}: the cluster {has}."))
    if problems:
        raise ScenarioError(problems)


def with_faults(cluster: Cluster, faults: Sequence[schema.Fault], teams: Sequence[Ints] = ()) -> Cluster:
    """Each row of each of `teams` lists GPUs that compute in lockstep."""
    gpu_faults, link_faults = [], list[LinkFault]()
    for index, fault in enumerate(faults):
        span = round(fault.start * 1e9), FOREVER if fault.end is None else round(fault.end * 1e9)
        if fault.jitter is not None:
            gpu_faults.append(_jitter(cluster, fault.jitter, index, teams, span))
        elif fault.slowdown is not None:
            gpu_faults.append(GpuFault(np.array(fault.gpu), fault.slowdown, *span))
        else:
            link_faults += (LinkFault(links, factor, *span) for links, factor in _weakened(cluster, fault))
    return replace(cluster, gpu_faults=tuple(gpu_faults), link_faults=tuple(link_faults))


def _jitter(cluster: Cluster, deviation: float, index: int, teams: Sequence[Ints], span: tuple[int, int]) -> GpuFault:
    """A team computes at its slowest member's pace. Its collectives would force that anyway, and it can then fold."""
    draws = np.maximum(np.random.default_rng([cluster.seed, index]).normal(1, deviation, cluster.gpus), FASTEST)
    slowest = np.arange(cluster.gpus)
    for members in teams:
        slowest[members] = np.take_along_axis(members, draws[members].argmax(axis=1, keepdims=True), axis=1)
    return GpuFault(np.arange(cluster.gpus), draws[slowest], *span, slowest)


def _weakened(cluster: Cluster, fault: schema.Fault) -> Iterator[tuple[Ints, float]]:
    left = fault.bandwidth or 0.0
    for kind in cluster.tiers:
        if (resources := getattr(fault, kind)) is not None:
            yield cluster.links_of(kind, np.array(resources)), left
    if fault.spine is not None:
        uplink = cluster.tiers["uplink"]
        leaves = np.arange(uplink.resources)
        if cluster.ecmp:
            ports = np.array(fault.spine)[:, None]
            yield np.concatenate([uplink.link(leaves, direction, ports).ravel() for direction in (OUT, IN)]), left
        else:  # adaptive routing spreads the loss over every leaf's pool
            yield cluster.links_of("uplink", leaves), 1 - (1 - left) * len(fault.spine) / cluster.spines
