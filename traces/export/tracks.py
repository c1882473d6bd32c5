"""What a trace shows, in terms that both file formats can write."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dessim.topology.collective import Floats, Ints

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, slots=True)
class Label:
    """What many slices have in common, so that a writer encodes it once."""

    name: str
    category: str
    args: dict[str, str | int | float] = field(default_factory=dict)


# Label, depth, start_ns, end_ns, microbatch (-1 for none) and arrow: n on the slice that arrow n leaves, -n on the one
# that it reaches, else 0. A plain tuple, because naming the fields would add a third to the time of an export.
Slice = tuple[Label, int, int, int, int, int]


class Thread(NamedTuple):
    """Slices in order of time, each ahead of those that it nests. They are made as they are read."""

    name: str
    slices: Iterable[Slice]


class Counter(NamedTuple):
    """A value that holds from each time to the next."""

    name: str
    times_ns: Ints
    values: Floats
    peaks: bool = False  # whether its high points matter more than its mean


class Process(NamedTuple):
    """One GPU. Its first thread is the compute stream."""

    name: str
    threads: list[Thread]
    counters: list[Counter]


def numbered_threads(processes: list[Process]) -> Iterator[tuple[int, int, Thread]]:
    """Each thread with its pid and tid, in the order to write them. Processes count from 1.

    Compute threads come last: Perfetto reads simultaneous events in file order, and loses an arrow whose head it meets
    first, as it would when a send takes no time.
    """
    threads = [(pid, thread) for pid, process in enumerate(processes, 1) for thread in process.threads]
    # A tid that equals a pid would be shown as that process's main thread.
    numbered = [(pid, tid, thread) for tid, (pid, thread) in enumerate(threads, len(processes) + 1)]
    yield from sorted(numbered, key=lambda entry: entry[2] is processes[entry[0] - 1].threads[0])
