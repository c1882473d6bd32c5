"""NCCL's three protocols, which trade latency for efficiency on the wire."""

from typing import NamedTuple

from dessim.topology.constants.network import NetworkConstants


class Protocol(NamedTuple):
    fill_s: float
    hop_s: float
    nvlink_efficiency: float
    nic_efficiency: float  # the payload's share of each flagged line


def protocols(network: NetworkConstants) -> tuple[Protocol, Protocol, Protocol]:
    """LL, LL128 and Simple."""
    return (
        Protocol(0.0, network.ll_hop_s, network.ll_efficiency, 4 / 8),
        Protocol(network.ll128_fill_s, network.ll128_hop_s, network.ll128_efficiency, 120 / 128),
        Protocol(network.simple_fill_s, network.simple_hop_s, 1.0, 1.0),
    )
