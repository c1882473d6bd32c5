"""One rank's kernels as a program."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from dessim.sim.program import COMPUTE, Kernel, Phase, Program, Task
from dessim.topology.collective import Collective
from dessim.traces.profiles.profile import Activity, Profile
from dessim.workloads.host import LAUNCH_GAP
from dessim.workloads.replay.waits import Streams


class Part(NamedTuple):
    """A rank's part in a collective, and the time for which its kernel stays on after that."""

    collective: Collective
    stay_ns: int


@dataclass(eq=False)
class _Draft:
    name: str
    stream: str
    phase: Phase
    after: list["_Draft"]
    kernels: list[Kernel]
    collective: Collective | None = None


class _Drafts:
    """Tasks in the making. Kernels join their stream's last task until something waits, or is waited for."""

    def __init__(self) -> None:
        self.tasks: list[_Draft] = []
        self.open: dict[str, _Draft] = {}

    def add(self, draft: _Draft) -> _Draft:
        last = self.open.pop(draft.stream, None)
        if last and last.phase == draft.phase and not draft.after and not draft.collective:
            last.kernels += draft.kernels
            draft = last
        else:
            self.tasks.append(draft)
        if not draft.collective:
            self.open[draft.stream] = draft
        return draft

    def program(self, name: str) -> Program:
        program, index = Program(name), {draft: number for number, draft in enumerate(self.tasks)}
        for draft in self.tasks:
            task = Task(draft.name, draft.stream, draft.phase, tuple(draft.kernels), draft.collective)
            program.add(task, tuple(index[other] for other in draft.after))
        return program


def build_program(profile: Profile, origin_ns: int, parts: dict[Activity, Part]) -> Program:
    streams = Streams(profile, origin_ns)
    starts = streams.starts()
    awaited = {other for start in starts.values() for other in (*start.held_by, *start.needs)}
    drafts = _Drafts()
    ends: dict[Activity, _Draft] = {}
    for activity in profile.activities:
        start, phase = starts[activity], activity.phase
        stream = COMPUTE if activity.stream == streams.compute else f"stream {activity.stream}"
        held_by, needs = ([ends[other] for other in others] for others in (start.held_by, start.needs))
        if start.gap_ns:
            gap = Kernel(LAUNCH_GAP, "launch", start.gap_ns, bound="launch", component="host")
            drafts.add(_Draft(phase, stream, phase, held_by, [gap]))
        after = needs if start.gap_ns else held_by + needs
        for draft in _drafts_of(activity, parts.get(activity), stream, after):
            ends[activity] = drafts.add(draft)
        if activity in awaited:
            drafts.open.pop(stream, None)
    return drafts.program(f"rank {profile.rank}")


def _drafts_of(activity: Activity, part: Part | None, stream: str, after: list[_Draft]) -> list[_Draft]:
    name, phase = activity.name, activity.phase
    if part is None:
        bound: Literal["compute", "memory"] = "compute" if activity.kind == "kernel" else "memory"
        return [_Draft(phase, stream, phase, after, [Kernel(name, activity.kind, activity.duration_ns, bound=bound)])]
    transfer = _Draft(name, stream, phase, after, [], part.collective)
    stay = _Draft(name, stream, phase, [], [Kernel(name, "wait", part.stay_ns, bound="launch")])
    return [transfer, stay] if part.stay_ns else [transfer]
