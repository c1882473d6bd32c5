"""A process for each traced GPU, at the finest detail that Perfetto still opens with ease."""

from collections.abc import Sequence
from functools import cache

from dessim.sim.timeline import GpuTimeline, Timeline
from dessim.traces.critical_path import find_critical_path
from dessim.traces.export.arrows import find_arrows
from dessim.traces.export.counters import build_counters
from dessim.traces.export.selection import class_of_gpus
from dessim.traces.export.slices import Detail, Slicer, estimate_slices
from dessim.traces.export.tracks import Process

MAX_SLICES = 1_000_000  # about 200 MB of JSON


def build_processes(timeline: Timeline, gpus: Sequence[int]) -> tuple[list[Process], list[str]]:
    """The processes, and warnings of what was left out to keep them small. A folded GPU shows its class's timeline."""
    class_of = class_of_gpus(timeline)
    shown = {gpu: timeline.classes[class_of[gpu]] for gpu in gpus}
    detail, slice_warnings = _choose_detail(list(shown.values()))
    counters, counter_warnings = build_counters(timeline, shown)
    arrows = find_arrows(shown)
    digits = max(4, len(str(timeline.cluster.gpus - 1)))  # so that names sort as numbers do
    path = find_critical_path(timeline)
    processes = []
    for gpu, gpu_class in shown.items():
        threads = Slicer(gpu_class, arrows[gpu], detail, path.marks(class_of[gpu])).threads()
        processes.append(Process(_name(gpu, digits, gpu_class), threads, counters[gpu]))
    return processes, slice_warnings + counter_warnings


def _name(gpu: int, digits: int, gpu_class: GpuTimeline) -> str:
    alike = f" (1 of {len(gpu_class.gpus):,} alike)" if len(gpu_class.gpus) > 1 else ""
    return f"GPU {gpu:0{digits}} {gpu_class.program.name}{alike}"


def _choose_detail(shown: list[GpuTimeline]) -> tuple[Detail, list[str]]:
    estimate = cache(estimate_slices)
    sizes = {detail: sum(estimate(gpu_class.program)[detail] for gpu_class in shown) for detail in Detail}
    detail = max((detail for detail, size in sizes.items() if size <= MAX_SLICES), default=Detail.MICROBATCHES)
    if detail == Detail.OPERATORS:
        return detail, []
    dropped = "operators" if detail == Detail.LAYERS else "layers and operators"
    return detail, [
        f"The trace leaves out {dropped}: with them it would hold about {sizes[Detail.OPERATORS]:,} slices, "
        f"and the limit is {MAX_SLICES:,}. Name fewer GPUs with --trace-gpus to see them."
    ]
