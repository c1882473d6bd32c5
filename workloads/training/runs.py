"""Find the stretches of a fragment that depend on nothing around them."""

from collections.abc import Hashable, Iterator

from dessim.sim.program import COMPUTE, Run, Task
from dessim.workloads.training.assembly import Fragment

FEWEST_TASKS = 4  # fewer are as quick to simulate as to skip


class RunFinder:
    """Stretches with the same work and waits share a Run, whichever layers they belong to."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Run] = {}

    def mark(self, fragment: Fragment) -> None:
        for first, end in _closed_stretches(fragment):
            tasks = fragment.tasks[first:end]
            key = *map(_timing, tasks), *fragment.waits[first + 1 : end]
            groups = frozenset(task.collective.group for task in tasks if task.collective)
            fragment.runs[first] = self._known.setdefault(key, Run(len(tasks), groups))


def _timing(task: Task) -> Hashable:
    return task.stream, task.collective or (task.work_ns, task.memory_bound, task.host_bound)


def _closed_stretches(fragment: Fragment) -> Iterator[tuple[int, int]]:
    """A stretch is cut at the last point where it had nothing under way, once a task reaches outside it."""
    importing = {index for index, _ in fragment.imports}
    awaited = {index - back for index, waits in enumerate(fragment.waits) for back in waits}
    first, end = -1, -1
    under_way: dict[str, int] = {}
    for index, (task, waits) in enumerate(zip(fragment.tasks, fragment.waits, strict=True)):
        beside = task.stream != COMPUTE
        if index in importing or index - max(waits, default=0) < first or (beside and index not in awaited):
            if end - first >= FEWEST_TASKS:
                yield first, end
            first, end = -1, -1
        if first < 0:
            first, end, under_way = (-1, -1, {}) if task.collective else (index, index + 1, {})
        elif beside:
            under_way[task.stream] = index
        else:
            under_way = {stream: last for stream, last in under_way.items() if index - last not in waits}
            end = end if under_way else index + 1
    if end - first >= FEWEST_TASKS:
        yield first, end
