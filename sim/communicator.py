"""Where the members of a collective meet."""

from collections.abc import Iterator
from typing import NamedTuple

from simpy import Event, Timeout

from dessim.sim.network import Network, Route, Transfer
from dessim.sim.work import hand_over
from dessim.topology.collective import Ints


class Launch(NamedTuple):
    """One collective, ready to run."""

    communicator: "Communicator"
    route: Route | None
    amount: int  # bytes on the largest connection, times 1e9: a rate in bytes a second is then one a nanosecond
    latency_ns: int


class Communicator(Transfer):
    """A collective starts when the last class of GPUs arrives.

    A member takes part in one at a time, so a program that uses a group on two streams must order them by waits.
    """

    __slots__ = ("absent", "classes", "latency_ns", "meeting", "network", "numbers", "start_ns")

    def __init__(self, network: Network, numbers: Iterator[int], classes: Ints) -> None:
        super().__init__(network.env)
        self.network, self.numbers, self.classes = network, numbers, classes
        self.absent = len(classes)
        self.meeting = Event(self.env)
        self.start_ns = self.latency_ns = 0

    def arrive(self, now: int, launch: Launch) -> Event:
        """The event that wakes this member when the collective ends; its value is the start and transfer number."""
        self.absent -= 1
        if not self.absent:
            self.start_ns, self.number, self.latency_ns = now, next(self.numbers), launch.latency_ns
            moved = self.network.start(now, self, launch.route, launch.amount) if launch.route else Timeout(self.env, 0)
            moved.callbacks.append(self._moved if launch.route else self._release)
        return self.meeting

    def _moved(self, event: Event) -> None:
        self.network.stop(self.end_ns, self)
        self._release(event)

    def _release(self, _: Event) -> None:
        self.absent = len(self.classes)
        hand_over(self.meeting, Timeout(self.env, self.latency_ns, (self.start_ns, self.number)))
