"""A GPU's timeline as threads of nested slices: runs of one microbatch, their layers, and the layers' operators."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cache
from itertools import accumulate, groupby, repeat
from operator import itemgetter

import numpy as np

from dessim.sim.program import COMPUTE, Program, Task
from dessim.sim.timeline import GpuTimeline
from dessim.traces.export import labels
from dessim.traces.export.tracks import Label, Slice, Thread

MAX_LONE_STREAMS = 16  # beyond this many, the streams that hold a single task share lanes

_Row = tuple[Task, int, int, int, int, bool]  # task, start_ns, end_ns, microbatch, arrow, critical
_Piece = tuple[str, Label | None, int, int]  # layer, label (none for a transfer), start_ns, end_ns


class Detail(IntEnum):
    """The finest level of slices that is drawn."""

    MICROBATCHES = 0
    LAYERS = 1
    OPERATORS = 2


def estimate_slices(program: Program) -> dict[Detail, int]:
    """About how many slices a GPU that runs this program has, at each level of detail."""
    kinds: dict[object, int] = {}  # of run
    kind = [kinds.setdefault((t.action, t.phase, t.stage) if t.action else t, len(kinds)) for t in program.distinct]
    layers: list[set[str]] = [set() for _ in kinds]
    transfers = operators = 0
    for task, number, count in zip(program.distinct, kind, program.counts, strict=True):
        layers[number].update(kernel.layer for kernel in task.kernels)
        transfers += count * (task.collective is not None)
        operators += count * len(task.kernels)
    runs = set(zip(np.array(kind, int)[program.which].tolist(), program.microbatches, strict=True))
    run_layers = [layers[number] for number, _ in runs if layers[number]]
    added = [transfers + len(run_layers), sum(len(names - {""}) for names in run_layers), operators]
    return dict(zip(Detail, accumulate(added), strict=True))


class Slicer:
    """Draws one GPU. `arrows` holds the arrow of each task that has one, and `critical` a flag for every task."""

    def __init__(self, timeline: GpuTimeline, arrows: dict[int, int], detail: Detail, critical: list[bool]) -> None:
        self._timeline = timeline
        self._program = timeline.program
        self._arrows = arrows
        self._detail = detail
        self._critical = critical
        self._critical_label = cache(labels.critical_label)
        self._task_label = cache(_task_label)
        self._layer_label = cache(Label)
        self._kernels = cache(_kernels)

    def threads(self) -> list[Thread]:
        """The compute stream, its blocking transfers by axis, then the other streams by name."""
        streams = self._visible_streams()
        compute = streams.pop(COMPUTE, [])
        blocking = {
            f"{axis} (blocking)" if axis in streams or axis == COMPUTE else axis: indices
            for axis, indices in self._by_axis(compute).items()
        }
        others = [*blocking.items(), *self._share_lanes(streams)]
        return [Thread(COMPUTE, self._runs(compute)), *(Thread(name, self._tasks(indices)) for name, indices in others)]

    def _visible_streams(self) -> dict[str, list[int]]:
        visible = np.array([_is_visible(task) for task in self._program.distinct], bool)[self._program.which]
        streams = {name: indices[visible[indices]].tolist() for name, indices in self._program.streams.items()}
        return {name: indices for name, indices in sorted(streams.items()) if indices}

    def _by_axis(self, indices: list[int]) -> dict[str, list[int]]:
        transfers = defaultdict(list)
        for index in indices:
            if collective := self._program.tasks[index].collective:
                transfers[collective.axis].append(index)
        return transfers

    def _share_lanes(self, streams: dict[str, list[int]]) -> list[tuple[str, list[int]]]:
        lone = [indices[0] for indices in streams.values() if len(indices) == 1]
        if len(lone) <= MAX_LONE_STREAMS:
            return list(streams.items())
        lanes = _pack((int(self._timeline.start_ns[index]), int(self._timeline.end_ns[index]), index) for index in lone)
        kept = [(name, indices) for name, indices in streams.items() if len(indices) > 1]
        return kept + [(f"lane {number}", lane) for number, lane in enumerate(lanes, 1)]

    def _rows(self, indices: list[int]) -> Iterator[_Row]:
        return zip(
            map(self._program.tasks.__getitem__, indices),
            self._timeline.start_ns[indices].tolist(),
            self._timeline.end_ns[indices].tolist(),
            map(self._program.microbatches.__getitem__, indices),
            map(self._arrows.get, indices, repeat(0)),
            map(self._critical.__getitem__, indices),
            strict=False,
        )

    def _tasks(self, indices: list[int]) -> Iterator[Slice]:
        for task, start_ns, end_ns, microbatch, arrow, critical in self._rows(indices):
            label = self._task_label(task)
            yield self._critical_label(label) if critical else label, 0, start_ns, end_ns, microbatch, arrow

    def _runs(self, indices: list[int]) -> Iterator[Slice]:
        for run in _split_runs(self._rows(indices)):
            work = [row for row in run if row[0].collective is None]
            if not work:
                continue
            task, _, _, microbatch, arrow, _ = work[0]
            lone = _is_lone(task, microbatch)
            label = self._task_label(task) if lone else labels.run_label(task, microbatch)
            if any(critical for *_, critical in work):
                label = self._critical_label(label)
            yield label, 0, run[0][1], run[-1][2], microbatch, arrow
            if self._detail >= Detail.LAYERS and not (lone and len(task.kernels) == 1):
                yield from self._layers(run, task.phase, microbatch)

    def _layers(self, run: list[_Row], phase: str, microbatch: int) -> Iterator[Slice]:
        for layer, group in groupby(self._pieces(run), itemgetter(0)):
            pieces = list(group)
            kernels = [piece for piece in pieces if piece[1] is not None]
            if layer and kernels:
                yield self._layer_label(layer, phase), 1, pieces[0][2], pieces[-1][3], microbatch, 0
            if self._detail >= Detail.OPERATORS:
                depth = 2 if layer else 1
                yield from [(label, depth, start, end, microbatch, 0) for _, label, start, end in pieces if label]

    def _pieces(self, run: list[_Row]) -> list[_Piece]:
        """A run's kernels, stretched to the time that their tasks really took, and the transfers of its layers."""
        pieces: list[_Piece] = []
        for task, start_ns, end_ns, _, _, _ in run:
            if task.collective is not None and task.layer:
                pieces.append((task.layer, None, start_ns, end_ns))
            span_ns, work_ns, from_ns = end_ns - start_ns, task.work_ns or 1, start_ns
            for layer, label, done_ns in self._kernels(task):
                to_ns = start_ns + done_ns * span_ns // work_ns
                if to_ns > from_ns:
                    pieces.append((layer, label, from_ns, to_ns))
                from_ns = to_ns
        return pieces


def _is_visible(task: Task) -> bool:
    return bool(task.kernels) if task.collective is None else task.collective.op != "barrier"


def _is_lone(task: Task, microbatch: int) -> bool:
    """Whether a task is outside any training schedule, as those of a `tasks` scenario are."""
    return microbatch < 0 and not task.action and task.phase != "optimizer"


def _task_label(task: Task) -> Label:
    return labels.lone_label(task) if task.collective is None else labels.transfer_label(task, task.collective)


def _kernels(task: Task) -> list[tuple[str, Label, int]]:
    """Each kernel's layer and label, and the task's work up to its end."""
    done_ns = accumulate(kernel.duration_ns for kernel in task.kernels)
    return [
        (kernel.layer, labels.kernel_label(kernel, task.phase), done)
        for kernel, done in zip(task.kernels, done_ns, strict=True)
    ]


def _split_runs(rows: Iterable[_Row]) -> Iterator[list[_Row]]:
    """Cut a stream where its action, phase, stage or microbatch changes, and where an arrow lands on work under way."""
    run: list[_Row] = []
    current = None
    for row in rows:
        task, _, _, microbatch, arrow, _ = row
        key = (task.action, task.phase, task.stage, microbatch)
        landing = arrow < 0 and any(earlier[0].collective is None for earlier in run)
        if run and (key != current or landing or _is_lone(task, microbatch)):
            yield run
            run = []
        current = key
        # A send or recv that blocks the stream is a wait between runs: an arrow must not point back in time.
        if task.collective is None or task.collective.op not in ("send", "recv"):
            run.append(row)
    yield run


def _pack(spans: Iterable[tuple[int, int, int]]) -> list[list[int]]:
    """Put (start, end, index) spans in as few lanes as keep them apart."""
    lanes: list[list[int]] = []
    free_at: list[tuple[int, int]] = []
    for start_ns, end_ns, index in sorted(spans):
        if free_at and free_at[0][0] <= start_ns:
            _, lane = heapq.heappop(free_at)
        else:
            lane = len(lanes)
            lanes.append([])
        lanes[lane].append(index)
        heapq.heappush(free_at, (end_ns, lane))
    return lanes
