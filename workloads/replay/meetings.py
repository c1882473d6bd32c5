"""Which ranks' communication kernels are one collective, and which GPUs take part in it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dessim.topology.collective import Group, Ints
from dessim.traces.profiles.profile import Activity, Message, Profile


class Meeting(NamedTuple):
    """One collective: each given rank's kernel, and what that says of it."""

    group: Group
    kernels: dict[int, Activity]
    messages: dict[int, Message]


class Tiling(NamedTuple):
    """Groups of `size` ranks that lie `stride` apart, repeated over the whole job."""

    size: int
    stride: int


class Pair(NamedTuple):
    sender: int
    receiver: int
    group: str


class Listed(NamedTuple):
    ranks: tuple[int, ...]


Shape = Tiling | Pair | Listed
Calls = dict[int, list[tuple[Activity, Message]]]  # by rank, in order


def originals_of(given: list[int], ranks: int) -> Ints:
    """The given rank that each rank runs. A run of given ranks repeats until the next run begins."""
    originals = np.full(ranks, given[0])
    for run in np.split(np.array(given), np.flatnonzero(np.diff(given) > 1) + 1):
        originals[run[0] :] = np.resize(run, ranks - run[0])
    return originals


def find_meetings(profiles: dict[int, Profile], originals: Ints, gpus: Ints) -> Iterator[Meeting]:
    """Kernels are matched in order on each group. Those on which the members disagree are in no meeting."""
    for (shape, _), calls in _channels(profiles, len(gpus)).items():
        for members in _linked(_communicators(shape, originals), originals):
            own = {rank: calls.get(rank, []) for rank in np.unique(originals[members]).tolist()}
            everyone = np.isin(originals, list(own)).sum() == members.size
            if everyone and _agree(own, shape):
                _, first = next(iter(own.values()))[0]
                group = Group(first.description or first.group or "world", gpus[members][:, None, :])
                for row in zip(*own.values(), strict=True):
                    kernels, messages = (dict(zip(own, column, strict=True)) for column in zip(*row, strict=True))
                    yield Meeting(group, kernels, messages)


def _channels(profiles: dict[int, Profile], ranks: int) -> dict[tuple[Shape, int], Calls]:
    """A channel is a group as one stream uses it. Ranks name both differently, so they go by order of first use."""
    channels: dict[tuple[Shape, int], Calls] = defaultdict(lambda: defaultdict(list))
    for rank, profile in profiles.items():
        used: dict[Shape, dict[tuple[str, int], int]] = defaultdict(dict)
        for activity in sorted(profile.activities, key=lambda each: each.issued_ns):
            if (message := activity.message) and message.op:
                shape = _shape(message, profile, ranks)
                number = used[shape].setdefault((message.group, activity.stream), len(used[shape]))
                channels[shape, number][rank].append((activity, message))
    return channels


def _shape(message: Message, profile: Profile, ranks: int) -> Shape:
    if message.peer is not None:
        ends = (profile.rank, message.peer) if message.op == "send" else (message.peer, profile.rank)
        return Pair(*ends, message.group)
    members = message.ranks
    if members is None or len(members) == profile.world_size:
        return Tiling(ranks, 1)
    size, stride = len(members), members[1] - members[0] if len(members) > 1 else 1
    is_even = stride > 0 and members == tuple(range(members[0], members[-1] + 1, stride))
    if is_even and ranks % (size * stride) == 0 and members[0] // stride % size == 0:
        return Tiling(size, stride)
    return Listed(members)


def _communicators(shape: Shape, originals: Ints) -> Ints:
    """Rows of ranks; none where the job cannot hold this shape."""
    ranks, nothing = np.arange(len(originals)), np.empty((0, 2), np.int64)
    if isinstance(shape, Tiling):
        return ranks.reshape(-1, shape.size, shape.stride).swapaxes(1, 2).reshape(-1, shape.size)
    if isinstance(shape, Pair):
        senders, receivers = ranks[originals == shape.sender], ranks[originals == shape.receiver]
        is_paired = len(senders) == len(receivers) and shape.sender != shape.receiver
        return np.column_stack((senders, receivers)) if is_paired else nothing
    fits = max(shape.ranks) < len(ranks) and len(set(shape.ranks)) == len(shape.ranks)
    return np.array([shape.ranks]) if fits else nothing


def _linked(communicators: Ints, originals: Ints) -> Iterator[Ints]:
    """Communicators that hold copies of the same rank run the same collectives, and so form one group."""
    rows = originals[communicators]
    label = np.arange(len(originals))
    for row in np.unique(rows, axis=0):
        label[np.isin(label, label[row])] = label[row[0]]
    labels = label[rows[:, 0]]
    return (communicators[labels == each] for each in np.unique(labels))


def _agree(calls: Calls, shape: Shape) -> bool:
    if isinstance(shape, Pair):
        return len({len(own) for own in calls.values()}) == 1 and all(calls.values())
    return len({tuple(message.op for _, message in own) for own in calls.values()}) == 1 and all(calls.values())
