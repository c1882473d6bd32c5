"""A meeting's axis and size."""

import re
from dataclasses import replace

from dessim.sim.program import NS_PER_S
from dessim.topology.algorithms import plan
from dessim.topology.cluster import Cluster
from dessim.topology.collective import Collective, Op
from dessim.topology.span import span_of
from dessim.workloads.replay.meetings import Meeting

MOST_ROUNDS = 12
CLOSE_ENOUGH = 1e-6
PROBE_BYTES = 2.0**40  # large enough that the protocol with the best rate is chosen

# As Megatron-LM and PyTorch's device meshes describe their groups. The first match wins.
_AXES = {
    "dp": "data_parallel|mesh_dp|fsdp",
    "ep": "expert|mesh_ep",
    "tp": "tensor|mesh_tp",
    "cp": "context|mesh_cp",
    "pp": "pipeline|mesh_pp",
}
_USUAL_AXES = {"all_to_all": "ep", "barrier": "ep", "send": "pp", "recv": "pp"}


def transfer_ns(meeting: Meeting) -> int:
    """The last rank to arrive waits for nobody, so its kernel is the shortest."""
    return min(kernel.duration_ns for kernel in meeting.kernels.values())


def recorded_bytes(meeting: Meeting) -> int | None:
    return max(message.size_bytes or 0 for message in meeting.messages.values()) or None


def collectives_of(meeting: Meeting, cluster: Cluster) -> dict[int, Collective]:
    """Each given rank's part. Measured kernels were already slowed by what ran beside them, so these take no SMs."""
    ops: dict[int, Op] = {rank: message.op for rank, message in meeting.messages.items() if message.op}
    op = next(iter(ops.values()))
    named = (axis for axis, words in _AXES.items() if re.search(words, meeting.group.name.lower()))
    collective = Collective(op, 0, meeting.group, next(named, _USUAL_AXES.get(op, "dp")), sms=0)
    size_bytes = recorded_bytes(meeting) or _size_lasting(collective, transfer_ns(meeting) / NS_PER_S, cluster)
    return {rank: replace(collective, op=own, size_bytes=size_bytes) for rank, own in ops.items()}


def _size_lasting(collective: Collective, time_s: float, cluster: Cluster) -> float:
    """Newton's method. Time is the least of a few straight lines in the size, so it ends in a few rounds."""
    if collective.op == "barrier":
        return 0.0
    size_bytes = PROBE_BYTES
    for _ in range(MOST_ROUNDS):
        latency_s, moving_s = _times_s(replace(collective, size_bytes=size_bytes), cluster)
        if abs(latency_s + moving_s - time_s) <= CLOSE_ENOUGH * time_s:
            break
        size_bytes = max(size_bytes * (time_s - latency_s) / moving_s, 1.0)
    return size_bytes


def _times_s(collective: Collective, cluster: Cluster) -> tuple[float, float]:
    """The latency, and the time in which bytes move. An ideal cluster's plans carry no estimate: its links decide."""
    planned = plan(cluster, collective)
    if not cluster.ideal:
        return planned.latency_s, planned.time_s - planned.latency_s
    span = span_of(cluster, collective.group)
    peers = span.together - 1
    if collective.op == "all_to_all":
        near, far = peers / span.ranks, (1 - span.together / span.ranks) * span.rings / span.ring_nics
    else:
        near, far = min(peers, 1), (span.domains > 1) / span.ring_nics
    links = max(peers, 1) if cluster.mesh and collective.op not in ("send", "recv") else 1
    return 0.0, planned.size_bytes * max(
        near / links / cluster.payload_rate("nvlink"), far / cluster.payload_rate("nic")
    )
