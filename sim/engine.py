"""Run a job on a cluster: build one SimPy process for each stream of each class of GPUs, and let time pass."""

from array import array
from collections.abc import Callable

import numpy as np
from simpy import Environment
from simpy.core import EmptySchedule

from dessim.sim import deadlock
from dessim.sim.connector import Connector
from dessim.sim.folding import Folding
from dessim.sim.folding import fold as find_classes
from dessim.sim.gpu import SimulatedGpu
from dessim.sim.network import Network
from dessim.sim.program import Job
from dessim.sim.timeline import GpuTimeline, Timeline
from dessim.sim.wiring import Wiring, wire
from dessim.topology.cluster import Cluster
from dessim.topology.collective import Ints

Progress = Callable[[str, int, int], None]
EVENTS_PER_REPORT = 50_000


def run(cluster: Cluster, job: Job, fold: bool = True, progress: Progress | None = None) -> Timeline:
    wiring = wire(cluster, [job])
    return Simulation(wiring, find_classes(wiring, fold)).run(progress)


class Simulation:
    def __init__(self, wiring: Wiring, folding: Folding) -> None:
        self.wiring, self.folding, self.env = wiring, folding, Environment()
        self.gpus = self._make_gpus()
        self.network = Network(self.env, wiring.cluster.capacities()[folding.links.first])
        Connector(wiring, folding, self.network).connect(self.gpus)

    def run(self, progress: Progress | None) -> Timeline:
        env = self.env
        finished = env.all_of([env.process(stream.run()) for gpu in self.gpus for stream in gpu.streams])
        total = sum(len(gpu.program.tasks) for gpu in self.gpus)
        try:
            while True:
                for _ in range(EVENTS_PER_REPORT):
                    env.step()
                if progress:
                    progress("simulating", sum(int((_column(gpu.end_ns) >= 0).sum()) for gpu in self.gpus), total)
        except EmptySchedule:
            pass
        step_ns = max(int(_column(gpu.end_ns).max(initial=0)) for gpu in self.gpus)
        if not finished.triggered:
            raise deadlock.report(self.wiring.cluster, self.gpus, self.folding.links.first, step_ns)
        classes = [
            GpuTimeline(gpu.gpus, gpu.program, *map(_column, (gpu.start_ns, gpu.end_ns, gpu.transfer)))
            for gpu in self.gpus
        ]
        return Timeline(self.wiring.cluster, step_ns, classes, *self.folding.links, self.network.traffic())

    def _make_gpus(self) -> list[SimulatedGpu]:
        class_of, slowdowns = self.folding.gpus.class_of, self.wiring.cluster.slowdowns()
        gpus = []
        for job in self.wiring.jobs:
            for program, members in job.programs.items():
                ordered = members[np.lexsort((members, class_of[members]))]
                for alike in np.split(ordered, np.flatnonzero(np.diff(class_of[ordered])) + 1):
                    gpus.append(SimulatedGpu(self.env, alike, program, slowdowns[alike[0]]))
        return sorted(gpus, key=lambda gpu: gpu.gpus[0])


def _column(values: "array[int]") -> Ints:
    return np.frombuffer(values, np.int64)
