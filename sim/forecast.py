"""What a simulation will cost, said before it starts."""

import os
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from dessim.scenarios.errors import Problem, ScenarioError
from dessim.scenarios.units import format_bytes, format_time
from dessim.sim.folding import Folding
from dessim.sim.wiring import Wiring

# Measured by benchmarks/; docs/performance.md has the figures. Runs that repeat undisturbed take less time.
TASK_S = 12e-6
TASK_BYTES = 170
WORTH_SAYING_S = 20
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def forecast(wiring: Wiring, folding: Folding, folded: bool) -> None:
    """Warn of a long run, and refuse one that this machine's memory cannot hold."""
    class_of = folding.gpus.class_of
    programs = [(program, gpus) for job in wiring.jobs for program, gpus in job.programs.items()]
    tasks = sum(len(program.tasks) * len(np.unique(class_of[gpus])) for program, gpus in programs)
    time_s, size_bytes, classes = tasks * TASK_S, tasks * TASK_BYTES, len(folding.gpus.first)
    if time_s < WORTH_SAYING_S:
        return
    usual = "the step has many microbatches and layers"
    if len({program.stage for program, _ in programs}) * len(wiring.jobs) < len(programs):
        usual = "a stage's GPUs have different work"
    reason = _why(wiring, folded) if classes > 2 * len(programs) else usual
    cost = f"{classes:,} kinds of GPU run {tasks:,} tasks, because {reason}"
    if size_bytes > (available := memory_bytes()):
        need = f"That needs about {format_bytes(size_bytes)}, and this machine has {format_bytes(available)}"
        raise ScenarioError([Problem("cluster.nodes", f"{cost}. {need}. Try fewer nodes or a smaller batch.")])
    warnings.warn(f"{cost}: expect up to {format_time(time_s)} and {format_bytes(size_bytes)}", stacklevel=2)


def memory_bytes() -> float:
    """The machine's memory, or its container's limit."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _why(wiring: Wiring, folded: bool) -> str:
    cluster = wiring.cluster
    jitter = any(fault.slowest is not None for fault in cluster.gpu_faults)
    faults = len(cluster.link_faults) + sum(fault.slowest is None for fault in cluster.gpu_faults)
    reasons = {
        "folding is off": not folded,
        "jitter gives each group its own speed": jitter,
        "ECMP gives each connection its own path": cluster.ecmp,
        f"{faults} faults set GPUs apart" if faults > 1 else "a fault sets GPUs apart": faults,
        "other jobs load some links": len(wiring.jobs) > 1,
    }
    found = " and ".join(reason for reason, holds in reasons.items() if holds)
    return found or "its groups do not line up with the leaves or NVLink domains"
