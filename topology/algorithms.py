"""How a collective is carried out: its pattern of traffic, its bytes and its latency."""

from math import inf
from typing import NamedTuple

import numpy as np

from dessim.topology.cluster import IN, OUT, Cluster
from dessim.topology.collective import Collective, Group
from dessim.topology.patterns import AllToAll, Direct, Dispatch, Host, Pattern, Ring, rows_of


class Plan(NamedTuple):
    """`size_bytes` of a pattern, then `latency_s` in which no link is held. No pattern means no traffic."""

    pattern: Pattern | None
    size_bytes: float = 0.0
    latency_s: float = 0.0
    sms: float = 0.0  # held on each member while it moves
    top_rate: float = inf  # the pattern's bytes a second that its kernel can drive
    time_s: float = 0.0  # an estimate for a quiet, healthy cluster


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
    sms = network.collective_sms if collective.sms is None else collective.sms
    hop_s = network.nic_hop_s if domains > 1 else network.nvlink_hop_s
    if collective.op in ("send", "recv"):
        chosen = Plan(Direct(), collective.size_bytes, hop_s)
    elif collective.op == "shift":
        chosen = Plan(Ring(), collective.size_bytes, hop_s, sms)
    elif tokens := collective.tokens:
        chosen = Plan(Dispatch(tokens), collective.size_bytes, hop_s, sms)
        if tokens.choice:
            delivered = sms * network.dispatch_bytes_per_sm_s / (2 if domains > 1 else 1)
            chosen = chosen._replace(top_rate=delivered / (ranks * max(tokens.per_rank)))
    elif collective.op == "all_to_all":
        chosen = Plan(AllToAll(), collective.size_bytes, hop_s, sms)
    else:
        lap_s = (ranks - domains) * network.nvlink_hop_s + (domains - 1) * network.nic_hop_s
        chosen = Plan(Ring(), collective.sent_bytes, lap_s * (2 if collective.op == "all_reduce" else 1), sms)
    if cluster.ideal:
        return Plan(chosen.pattern, chosen.size_bytes)
    latency_s = network.base_latency_s + chosen.latency_s
    rate = cluster.payload_rate("nic" if domains > 1 else "nvlink")
    return chosen._replace(latency_s=latency_s, time_s=latency_s + collective.sent_bytes / rate)
