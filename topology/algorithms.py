"""How a collective is carried out: the quickest of its algorithms and protocols, chosen as NCCL's tuner does."""

from collections.abc import Iterator
from math import ceil, inf, log2
from typing import NamedTuple

from dessim.topology.cluster import IN, OUT, Cluster
from dessim.topology.collective import Collective
from dessim.topology.patterns import AllToAll, Direct, Dispatch, Host, InSwitch, Pattern, Ring, Tree, tree_crossings
from dessim.topology.protocols import protocols
from dessim.topology.span import Span, span_of
from dessim.topology.tokens import Tokens


class Plan(NamedTuple):
    """`size_bytes` of a pattern, then `latency_s` in which no link is held. No pattern means no traffic."""

    pattern: Pattern | None
    size_bytes: float = 0.0
    latency_s: float = 0.0
    sms: float = 0.0  # held on each member while it moves
    top_rate: float = inf  # the pattern's bytes a second that its kernel can drive
    time_s: float = 0.0  # an estimate for a quiet, healthy cluster


class Option(NamedTuple):
    """One way to run a collective. Rates are the pattern's bytes a second on idle links."""

    latency_s: float
    nvlink_rate: float
    nic_rate: float
    kernel_rate: float = inf

    @property
    def rate(self) -> float:
        return min(self.nvlink_rate, self.nic_rate, self.kernel_rate)


class Candidate(NamedTuple):
    pattern: Pattern
    size_bytes: float
    option: Option

    @property
    def time_s(self) -> float:
        return self.option.latency_s + self.size_bytes / self.option.rate


def plan(cluster: Cluster, collective: Collective) -> Plan:
    network = cluster.gpu.network
    if collective.op in ("to_host", "from_host"):
        latency_s = 0.0 if cluster.ideal else network.base_latency_s
        time_s = latency_s + collective.size_bytes / cluster.payload_rate("pcie")
        return Plan(Host(OUT if collective.op == "to_host" else IN), collective.size_bytes, latency_s, time_s=time_s)
    if collective.op == "barrier" or collective.group.ranks == 1:
        return Plan(None)
    if cluster.ideal:
        return Plan(*_plain(collective))
    span = span_of(cluster, collective.group)
    pattern, size_bytes, option = min(_candidates(cluster, collective, span), key=lambda each: each.time_s)
    sms = network.collective_sms if collective.sms is None else collective.sms
    latency_s = network.base_latency_s + option.latency_s
    # The widest lane's rate must not hold back lanes that lie better, so their own links pace them.
    top_rate = option.rate if span.uniform else option.kernel_rate
    held = 0.0 if isinstance(pattern, Direct) else sms
    return Plan(pattern, size_bytes, latency_s, held, top_rate, latency_s + size_bytes / option.rate)


def _plain(collective: Collective) -> tuple[Pattern, float]:
    """The pattern that a collective takes unless a better one applies, and its bytes."""
    if collective.op in ("send", "recv"):
        return Direct(), collective.size_bytes
    if collective.tokens:
        return Dispatch(collective.tokens), collective.size_bytes
    if collective.op == "all_to_all":
        return AllToAll(), collective.size_bytes
    return Ring(), collective.sent_bytes


def _candidates(cluster: Cluster, collective: Collective, span: Span) -> list[Candidate]:
    pattern, size_bytes = _plain(collective)
    if collective.tokens and collective.tokens.choice:
        return [Candidate(pattern, size_bytes, _deepep(cluster, span, collective.tokens, collective.sms))]
    if isinstance(pattern, Direct):
        return [Candidate(pattern, size_bytes, _send(cluster, span))]
    if not isinstance(pattern, Ring):
        return [Candidate(pattern, size_bytes, option) for option in _exchanges(cluster, span, collective)]
    by_name: dict[str, list[Candidate]] = {
        "ring": [Candidate(pattern, size_bytes, option) for option in _rings(cluster, span, collective)]
    }
    if collective.op == "all_reduce":
        if span.domains > 1 or cluster.algorithm == "tree":  # in one domain a tree is a chain, and never beats a ring
            by_name["tree"] = [Candidate(Tree(), collective.size_bytes, option) for option in _trees(cluster, span)]
        if cluster.gpu.network.nvls_efficiency and not cluster.mesh and span.rings > 1:
            by_name["nvls"] = [Candidate(InSwitch(), collective.size_bytes, _in_switch(cluster, span))]
    return by_name.get(cluster.algorithm) or [each for named in by_name.values() for each in named]


def _rings(cluster: Cluster, span: Span, collective: Collective) -> Iterator[Option]:
    network = cluster.gpu.network
    if collective.op == "shift":
        hops, nic_hops, copying = 1, min(span.domains - 1, 1), 0.0
    else:
        laps = 2 if collective.op == "all_reduce" else 1
        hops, nic_hops = laps * (span.ranks - 1), laps * (span.domains - 1)
        copying = network.ring_copy_cost / hops
    nvlink_rate = _nvlink_rate(cluster, span.rings) / (1 + copying)
    if span.domains > 1:
        nvlink_rate *= network.relay_efficiency
    return _by_protocol(cluster, hops, nic_hops * network.nic_hop_s, nvlink_rate, _rings_nic_rate(cluster, span))


def _trees(cluster: Cluster, span: Span) -> Iterator[Option]:
    network, levels = cluster.gpu.network, ceil(log2(span.domains))
    hops = 2 * (ceil(span.ranks / span.domains) - 1 + levels)
    nvlink_rate = network.tree_efficiency * _nvlink_rate(cluster, span.rings) / 2
    return _by_protocol(cluster, hops, 2 * levels * network.nic_hop_s, nvlink_rate, _tree_nic_rate(cluster, span))


def _in_switch(cluster: Cluster, span: Span) -> Option:
    """NVLS runs on the Simple protocol alone."""
    network = cluster.gpu.network
    latency_s = network.nvls_latency_s + 2 * ceil(log2(span.domains)) * (network.simple_hop_s + network.nic_hop_s)
    nvlink_rate = network.nvls_efficiency * _nvlink_rate(cluster, span.rings) / (1 + 1 / span.rings)
    return Option(latency_s, nvlink_rate, _tree_nic_rate(cluster, span))


def _send(cluster: Cluster, span: Span) -> Option:
    """A single copy, with no pipeline of ranks to fill."""
    network = cluster.gpu.network
    if span.domains == 1:
        return Option(network.ll_hop_s, cluster.payload_rate("nvlink"), inf)
    return Option(network.ll_hop_s + network.nic_hop_s, *_exchange_rates(cluster, span, 0.0, 1.0))


def _exchanges(cluster: Cluster, span: Span, collective: Collective) -> Iterator[Option]:
    """All-to-alls, built of sends. The rank that receives the most sets the pace."""
    network, near, far = cluster.gpu.network, span.together - 1, span.ranks - span.together
    share = max(collective.tokens.per_rank) if collective.tokens else 1 / span.ranks
    nvlink_rate, nic_rate = _exchange_rates(cluster, span, share * (near + network.exchange_copy_cost), share * far)
    nic_latency_s = network.nic_hop_s + far * network.nic_peer_s if far else 0.0
    return _by_protocol(cluster, 1, nic_latency_s, nvlink_rate, nic_rate)


def _deepep(cluster: Cluster, span: Span, tokens: Tokens, sms: int | None) -> Option:
    network, across = cluster.gpu.network, span.domains > 1
    received = span.ranks * max(tokens.per_rank)
    even = span.rings * span.domains == span.ranks
    far = max(tokens.among(span.domains)) * (span.domains - 1) if even else received * (1 - span.together / span.ranks)
    rates = _exchange_rates(cluster, span, received * (1 - 1 / span.together), far)
    delivering = (sms or network.collective_sms) / (2 if across else 1)
    latency_s = network.dispatch_latency_s + across * network.dispatch_notify_s
    return Option(latency_s, *rates, delivering * network.dispatch_bytes_per_sm_s / received)


def _by_protocol(
    cluster: Cluster, hops: int, nic_latency_s: float, nvlink_rate: float, nic_rate: float
) -> Iterator[Option]:
    for protocol in protocols(cluster.gpu.network):
        latency_s = protocol.fill_s + hops * protocol.hop_s + nic_latency_s
        yield Option(latency_s, nvlink_rate * protocol.nvlink_efficiency, nic_rate * protocol.nic_efficiency)


def _nvlink_rate(cluster: Cluster, members: int) -> float:
    """What a GPU can send to the other members in its domain. One that is alone there is not bound by NVLink."""
    return cluster.payload_rate("nvlink") * (members - 1 if cluster.mesh else 1) if members > 1 else inf


def _rings_nic_rate(cluster: Cluster, span: Span) -> float:
    return cluster.payload_rate("nic") * span.ring_nics if span.domains > 1 else inf


def _tree_nic_rate(cluster: Cluster, span: Span) -> float:
    if span.domains <= 2:  # no inner ranks: the two domains swap their sums
        return _rings_nic_rate(cluster, span)
    return cluster.gpu.network.tree_efficiency * _rings_nic_rate(cluster, span) / int(tree_crossings(span.domains))


def _exchange_rates(cluster: Cluster, span: Span, near: float, far: float) -> tuple[float, float]:
    """The NVLink and NIC rates of a pattern whose busiest rank takes `near` bytes by the one and `far` by the other."""
    network = cluster.gpu.network
    nvlink = network.exchange_nvlink_efficiency * _nvlink_rate(cluster, span.together)
    nic = network.exchange_nic_efficiency * cluster.payload_rate("nic") * span.ring_nics / span.rings
    return nvlink / near if near else inf, nic / far if far else inf
