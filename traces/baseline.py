"""What a transfer would take alone on healthy, non-blocking hardware with balanced routing."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from dessim.sim.program import NS_PER_S
from dessim.topology.algorithms import Plan, plan
from dessim.topology.cluster import Cluster, LinkKind
from dessim.topology.collective import Collective, Group
from dessim.topology.patterns import Pattern
from dessim.topology.routes import Loads

FABRIC: tuple[LinkKind, ...] = ("uplink", "core")  # the tiers that a non-blocking network never fills


class Demand(NamedTuple):
    """What one communicator asks of the links."""

    s_per_byte: float  # of the pattern, on its tightest link outside the fabric
    weights: dict[LinkKind, float]  # on its fullest link of each kind, in units of its largest connection


class Baseline:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = replace(cluster, ecmp=False) if cluster.ecmp else cluster
        self._plan = cache(self._balanced_plan)
        self._demands: dict[tuple[Group, int, Pattern], Demand] = {}
        self._communicator = cache(communicator_of)

    def moving_ns(self, collective: Collective, gpu: int) -> float:
        """The time on the wire for this GPU's communicator. Latency follows it, and no rival or fault changes that."""
        how = self._plan(collective)
        return how.size_bytes * max(self.demand(collective, gpu).s_per_byte, 1 / how.top_rate) * NS_PER_S

    def demand(self, collective: Collective, gpu: int) -> Demand:
        group, pattern = collective.group, self._plan(collective).pattern
        if pattern is None:
            return Demand(0.0, {})
        key = group, self._communicator(group, gpu), pattern
        return self._demands.get(key) or self._demands.setdefault(key, self._measure(*key))

    def _balanced_plan(self, collective: Collective) -> Plan:
        if tokens := collective.tokens:
            even = (sum(tokens.shares) / len(tokens.shares),) * len(tokens.shares)
            collective = replace(collective, tokens=replace(tokens, shares=even))
        return plan(self._cluster, collective)

    def _measure(self, group: Group, communicator: int, pattern: Pattern) -> Demand:
        loads = Loads(self._cluster)
        largest = float(np.max(pattern.load(loads, Group(group.name, group.members[[communicator]]))))
        loads.merge()
        _, link, amount = loads.columns()
        tiers = self._cluster.tiers
        fullest = {
            kind: float(amount[(tier.first <= link) & (link < tier.first + tier.size)].max(initial=0))
            for kind, tier in tiers.items()
        }
        s_per_byte = max(fullest[kind] / self._cluster.payload_rate(kind) for kind in tiers if kind not in FABRIC)
        return Demand(s_per_byte, {kind: size / largest for kind, size in fullest.items()})


def communicator_of(group: Group, gpu: int) -> int:
    return int((group.members == gpu).argmax() // group.members[0].size)
