"""What each kernel of one rank waited for, and how much of the idle time before it is left unexplained."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from dessim.traces.profiles.profile import Activity, Profile

ROUNDING_NS = 2_000  # older profiles give starts and durations in whole microseconds
HANDOVER_NS = 30_000  # a kernel that starts this soon after another stream's ends was released by it

_END, _ISSUED, _CORRELATION = attrgetter("end_ns"), attrgetter("issued_ns"), attrgetter("correlation")


class Start(NamedTuple):
    """A kernel starts `gap_ns` after its stream is free and `held_by` have ended, and never before `needs` have."""

    held_by: tuple[Activity, ...]
    gap_ns: int
    needs: tuple[Activity, ...]


class Streams:
    """One rank's streams. A wait is only ever for a kernel that had ended, so that waits cannot form a cycle."""

    def __init__(self, profile: Profile, origin_ns: int) -> None:
        self.origin_ns = origin_ns
        self.queues: dict[int, list[Activity]] = defaultdict(list)
        for activity in profile.activities:
            self.queues[activity.stream].append(activity)
        self.compute = max(self.queues, key=self._computing_ns)
        self.recorded = self._recorded(profile)
        self.after_sync = _next_launched(profile.activities, profile.sync_calls_ns)
        self.after_wait = _next_launched(profile.activities, [] if profile.stream_waits else profile.wait_calls_ns)

    def starts(self) -> dict[Activity, Start]:
        starts = {}
        for queue in self.queues.values():
            free_ns = self.origin_ns
            for activity in queue:
                starts[activity] = self._start(activity, free_ns)
                free_ns = activity.end_ns
        return starts

    def _start(self, activity: Activity, free_ns: int) -> Start:
        recorded = self.recorded.get(activity, [])
        held_by, needs = [], []
        for other in dict.fromkeys([*recorded, *self._just_finished(activity)]):
            in_gap = other.end_ns > free_ns and activity.start_ns - free_ns > ROUNDING_NS
            if in_gap and self._released(activity, other):
                held_by.append(other)
            elif other in recorded or activity in self.after_wait or self._feeds(other, activity):
                needs.append(other)
        ready_ns = max([free_ns, *map(_END, held_by)])
        return Start(tuple(held_by), max(activity.start_ns - ready_ns, 0), tuple(needs))

    def _released(self, activity: Activity, other: Activity) -> bool:
        """Whether the end of `other`, while this kernel's stream stood idle, is what let the kernel start."""
        if activity in self.after_sync:
            return True
        if activity.stream != self.compute and other.stream == self.compute:
            return True  # a side stream gets its work as the compute stream advances, and not by a clock of its own
        if activity.launch_ns is not None:
            return activity.launch_ns <= other.end_ns
        return activity.start_ns - other.end_ns <= HANDOVER_NS

    def _feeds(self, other: Activity, activity: Activity) -> bool:
        return activity.message is not None and other.stream == self.compute

    def _just_finished(self, activity: Activity) -> Iterator[Activity]:
        """Of each other stream, the last kernel that was launched before this one and had ended when it started."""
        for stream, queue in self.queues.items():
            if stream != activity.stream:
                ended = bisect_right(queue, activity.start_ns + ROUNDING_NS, key=_END)
                count = bisect_right(queue, activity.issued_ns, hi=ended, key=_ISSUED)
                if count and _precedes(queue[count - 1], activity):
                    yield queue[count - 1]

    def _recorded(self, profile: Profile) -> dict[Activity, list[Activity]]:
        recorded = defaultdict(list)
        for wait in profile.stream_waits:
            waiting, awaited = self.queues.get(wait.stream, []), self.queues.get(wait.awaited_stream, [])
            first = bisect_right(waiting, wait.correlation, key=_CORRELATION)
            count = bisect_left(awaited, wait.recorded, key=_CORRELATION)
            if count and first < len(waiting) and _precedes(awaited[count - 1], waiting[first]):
                recorded[waiting[first]].append(awaited[count - 1])
        return recorded

    def _computing_ns(self, stream: int) -> int:
        return sum(activity.duration_ns for activity in self.queues[stream] if activity.message is None)


def _precedes(first: Activity, second: Activity) -> bool:
    return first.start_ns < second.start_ns and first.end_ns <= second.start_ns + ROUNDING_NS


def _next_launched(activities: list[Activity], calls_ns: list[int]) -> set[Activity]:
    """The first kernel that the host launched after each of these calls."""
    launched = sorted((activity for activity in activities if activity.launch_ns is not None), key=_ISSUED)
    places = (bisect_left(launched, call_ns, key=_ISSUED) for call_ns in calls_ns)
    return {launched[place] for place in places if place < len(launched)}
