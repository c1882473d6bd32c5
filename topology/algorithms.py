"""How a collective is carried out: its pattern of traffic, its bytes and its latency."""

from typing import NamedTuple

import numpy as np

from dessim.topology.cluster import IN, OUT, Cluster
from dessim.topology.collective import Collective, Group
from dessim.topology.patterns import AllToAll, Direct, Host, Pattern, Ring, rows_of


class Plan(NamedTuple):
    """`size_bytes` of a pattern, then `latency_s` in which no link is held. No pattern means no traffic."""

    pattern: Pattern | None
    size_bytes: float = 0.0
    latency_s: float = 0.0


def domains_spanned(cluster: Cluster, group: Group) -> int:
    """The most NVLink domains that one of the group's collectives passes through."""
    _, members = rows_of(group)
    return 1 + int(np.count_nonzero(np.diff(members // cluster.domain, axis=1), axis=1).max())


def plan(cluster: Cluster, collective: Collective) -> Plan:
    if collective.op in ("to_host", "from_host"):
        latency_s = 0.0 if cluster.ideal else cluster.gpu.network.base_latency_s
        return Plan(Host(OUT if collective.op == "to_host" else IN), collective.size_bytes, latency_s)
    if collective.op == "barrier" or collective.group.ranks == 1:
        return Plan(None)
    network, ranks = cluster.gpu.network, collective.group.ranks
    domains = domains_spanned(cluster, collective.group)
    hop_s = network.nic_hop_s if domains > 1 else network.nvlink_hop_s
    if collective.op in ("send", "recv"):
        chosen = Plan(Direct(), collective.size_bytes, hop_s)
    elif collective.op == "all_to_all":
        chosen = Plan(AllToAll(), collective.size_bytes, hop_s)
    else:
        lap_s = (ranks - domains) * network.nvlink_hop_s + (domains - 1) * network.nic_hop_s
        chosen = Plan(Ring(), collective.sent_bytes, lap_s * (2 if collective.op == "all_reduce" else 1))
    return chosen._replace(latency_s=0.0 if cluster.ideal else network.base_latency_s + chosen.latency_s)
