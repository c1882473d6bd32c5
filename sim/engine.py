"""Run a job on a cluster: build one SimPy process for each stream of each class of GPUs, and let time pass."""

from array import array
from collections.abc import Callable
from itertools import count

import numpy as np
from simpy import Environment
from simpy.core import EmptySchedule

from dessim.sim import deadlock
from dessim.sim.communicator import Communicator, Launch
from dessim.sim.folding import Folding, Partition
from dessim.sim.folding import fold as find_classes
from dessim.sim.gpu import SimulatedGpu
from dessim.sim.network import Network, Route
from dessim.sim.program import NS_PER_S, Job, to_ns
from dessim.sim.timeline import Flow, GpuTimeline, Timeline
from dessim.sim.wiring import Footprint, Wiring, wire
from dessim.topology.cluster import Cluster
from dessim.topology.collective import Collective, Floats, Group, Ints
from dessim.topology.patterns import Pattern

Progress = Callable[[str, int, int], None]
EVENTS_PER_REPORT = 50_000


def run(cluster: Cluster, job: Job, fold: bool = True, progress: Progress | None = None) -> Timeline:
    wiring = wire(cluster, [job])
    return Simulation(wiring, find_classes(wiring, fold)).run(progress)


class Simulation:
    def __init__(self, wiring: Wiring, folding: Folding) -> None:
        self.wiring, self.folding, self.env = wiring, folding, Environment()
        self.gpus = self._make_gpus()
        self._routes = self._make_routes()
        capacity = wiring.cluster.capacities()[folding.links.first]
        self.network = Network(self.env, capacity, list(self._routes.values()))
        self._connect()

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

    def _make_routes(self) -> dict[tuple[Group, Pattern, int], Route]:
        can_bind = self.wiring.can_bind[self.folding.links.first]
        routes = {}
        for (group, pattern), footprint in self.wiring.footprints.items():
            for number, (links, weights) in _folded(footprint, self.folding.communicators[group], self.folding.links):
                flow = Flow(group, self.wiring.job_of[group].name, links, weights)
                routes[group, pattern, number] = Route(flow, can_bind)
        return routes

    def _connect(self) -> None:
        """Give each transfer task of each GPU its communicator and route."""
        numbers = count()
        joined: list[dict[Group, tuple[Communicator, int]]] = [{} for _ in self.gpus]
        for group, partition in self.folding.communicators.items():
            for number, first in enumerate(partition.first):
                classes = np.unique(self.folding.gpus.class_of[group.members[first]])
                communicator = Communicator(self.network, numbers, classes)
                for gpu_class in classes:
                    joined[gpu_class][group] = communicator, number
        for gpu, groups in zip(self.gpus, joined, strict=True):
            launches = {}
            for task in gpu.program.distinct:
                if collective := task.collective:
                    if collective not in launches:
                        launches[collective] = self._launch(collective, *groups[collective.group])
                    gpu.launches[task] = launches[collective]

    def _launch(self, collective: Collective, communicator: Communicator, number: int) -> Launch:
        group, plan = collective.group, self.wiring.plans[collective]
        if plan.pattern is None or not plan.size_bytes:
            return Launch(communicator, None, 0, to_ns(plan.latency_s))
        first = self.folding.communicators[group].first[number]
        largest_bytes = plan.size_bytes * self.wiring.footprints[group, plan.pattern].largest[first]
        route = self._routes.get((group, plan.pattern, number))
        return Launch(communicator, route, round(largest_bytes * NS_PER_S), to_ns(plan.latency_s))


def _folded(footprint: Footprint, communicators: Partition, links: Partition) -> list[tuple[int, tuple[Ints, Floats]]]:
    """For each class of communicators, its link classes, and the sum of its members' weights on one link of each."""
    link_class = links.class_of[footprint.link]
    counted = links.first[link_class] == footprint.link
    codes = communicators.class_of[footprint.owner[counted]] * len(links.first) + link_class[counted]
    pairs, which = np.unique(codes, return_inverse=True)
    owner, link = np.divmod(pairs, len(links.first))
    weight = np.bincount(which, footprint.weight[counted]).astype(float)
    numbers, firsts = np.unique(owner, return_index=True)
    parts = zip(np.split(link, firsts[1:]), np.split(weight, firsts[1:]), strict=True)
    return list(zip(numbers.tolist(), parts, strict=False))


def _column(values: "array[int]") -> Ints:
    return np.frombuffer(values, np.int64)
