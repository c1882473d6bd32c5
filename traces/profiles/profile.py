"""What a replay keeps of one rank's profile. Times are on that rank's own clock."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dessim.scenarios.errors import Problem, ScenarioError
from dessim.sim.program import Phase
from dessim.topology.collective import Op


class Message(NamedTuple):
    """What a communication kernel did, as far as the profile says."""

    op: Op | None  # None for sends and receives whose peers are not recorded
    size_bytes: int | None = None
    group: str = ""
    description: str = ""
    ranks: tuple[int, ...] | None = None  # None for the whole job
    peer: int | None = None
    guessed_ranks: bool = False


@dataclass(eq=False, slots=True)
class Activity:
    """A kernel, copy or fill on a GPU's stream."""

    name: str
    kind: str
    stream: int
    start_ns: int
    end_ns: int
    correlation: int  # the number of the host's call that launched it; calls are numbered in order
    message: Message | None = None
    launch_ns: int | None = None
    phase: Phase = "forward"

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def issued_ns(self) -> int:
        return self.start_ns if self.launch_ns is None else self.launch_ns


class StreamWait(NamedTuple):
    """From the call `correlation` on, `stream` waits for what `awaited_stream` was given before the call `recorded`."""

    stream: int
    correlation: int
    awaited_stream: int
    recorded: int


@dataclass(eq=False)
class Profile:
    path: Path
    rank: int = 0
    world_size: int | None = None
    devices: int = 1  # on which it saw activity; only the busiest is kept
    activities: list[Activity] = field(default_factory=list)  # in order of start
    steps: dict[int, int] = field(default_factory=dict)  # when the host began each
    stream_waits: list[StreamWait] = field(default_factory=list)
    wait_calls_ns: list[int] = field(default_factory=list)  # when the host told some stream to wait
    sync_calls_ns: list[int] = field(default_factory=list)  # when the host itself waited for the GPU


def refusal(path: Path, message: str, key: str = "replay") -> ScenarioError:
    return ScenarioError([Problem(key, f"{path} {message}")])
