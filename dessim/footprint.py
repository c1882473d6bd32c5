"""The memory that a job needs. It follows from the order of the programs, so it is known without simulating."""

from typing import Any

from dessim.preparation import Setup
from dessim.traces import memory

# What the CUDA context, NCCL's buffers and the allocator's fragments take beside a job's tensors.
RESERVE_BYTES = 3 * 2**30


def memory_of(setup: Setup) -> dict[str, Any]:
    """The result's `memory`: the fullest GPU, and each pipeline stage."""
    capacity_bytes = round(setup.cluster.gpu.memory_bytes)
    programs = setup.workload.job.programs  # in a training job, one for each stage in order
    peaks = [memory.peak(program) for program in programs]
    stages: list[dict[str, Any]] = [
        {
            "stage": stage,
            "gpu": int(gpus[0]),
            "peak_bytes": peak.total_bytes,
            "fits": peak.total_bytes + RESERVE_BYTES <= capacity_bytes,
            "at_peak_bytes": peak.by_category,
        }
        for stage, (gpus, peak) in enumerate(zip(programs.values(), peaks, strict=True))
    ]
    fullest = max(stages, key=lambda stage: stage["peak_bytes"])
    return fullest | {
        "excess_bytes": max(0, fullest["peak_bytes"] + RESERVE_BYTES - capacity_bytes),
        "capacity_bytes": capacity_bytes,
        "reserve_bytes": RESERVE_BYTES,
        "by_component_bytes": _by_component(peaks[fullest["stage"]]),
        "stages": stages if setup.scenario.model else [],
    }


def _by_component(peak: memory.Peak) -> dict[str, dict[str, int]]:
    """Each component's bytes by category, largest component first."""
    table: dict[str, dict[str, int]] = {}
    for (category, component), size_bytes in peak.by_component.items():
        table.setdefault(component, dict.fromkeys(memory.CATEGORIES, 0))[category] = size_bytes
    return dict(sorted(table.items(), key=lambda row: -sum(row[1].values())))
