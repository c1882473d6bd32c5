"""The critical path as a thread of each GPU that it passes through."""

from itertools import repeat

import numpy as np

from dessim.traces.breakdown import KINDS
from dessim.traces.critical_path import CriticalPath
from dessim.traces.export.tracks import Label, Thread

_LABELS = [Label(f"critical: {kind.replace('_', ' ')}", "critical") for kind in KINDS]


def critical_threads(path: CriticalPath, gpu_class: int) -> list[Thread]:
    """One thread, with a slice for each unbroken stretch of one kind, or none if the path is never on these GPUs."""
    rows = np.flatnonzero((path.gpu_class == gpu_class) & (path.end_ns > path.start_ns))
    if not len(rows):
        return []
    kind, start_ns, end_ns = path.kind[rows], path.start_ns[rows], path.end_ns[rows]
    cut = (kind[1:] != kind[:-1]) | (start_ns[1:] != end_ns[:-1])
    first, last = np.append(True, cut), np.append(cut, True)
    labels = [_LABELS[number] for number in kind[first].tolist()]
    slices = zip(labels, repeat(0), start_ns[first].tolist(), end_ns[last].tolist(), repeat(-1), repeat(0))
    return [Thread("critical path", slices)]
