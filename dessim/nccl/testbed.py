"""The cluster that some runs were made on, and each of their rows as a collective on it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from dessim.nccl.inference import PROGRAMS, gpu_named, infer_program, possible_ranks
from dessim.nccl.log import Run
from dessim.scenarios import schema
from dessim.scenarios.errors import Problem, ScenarioError
from dessim.scenarios.values import Context
from dessim.topology.build import build_cluster
from dessim.topology.cluster import Cluster
from dessim.topology.collective import Collective, Group, Ints, Op
from dessim.topology.gpu import Gpu, gpu_names, load_gpu

DEFAULT_GPU = "h100-sxm"
OPS: dict[str, Op] = {
    "all_reduce": "all_reduce",
    "all_gather": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "sendrecv": "shift",
}


class Given(NamedTuple):
    """What the user says. `gpu` overrides the logs; the rest only fills their gaps."""

    program: str | None = None
    gpu: str | None = None
    nodes: int | None = None
    gpus_per_node: int | None = None


class Timing(NamedTuple):
    title: str
    collective: Collective
    time_s: float
    crosses_fabric: bool


class Testbed(NamedTuple):
    cluster: Cluster
    timings: list[Timing]
    assumptions: list[str]


class _Placed(NamedTuple):
    run: Run
    program: str
    per_node: tuple[int, ...]  # the ranks on each node


def assemble(runs: Sequence[Run], given: Given) -> Testbed:
    assumptions: list[str] = []
    gpu = load_gpu(given.gpu or _listed_gpu(runs) or _guessed_gpu(runs, assumptions))
    placed = [each for run in runs if (each := _place(run, given, gpu, assumptions))]
    if not placed:
        message = f"has no test to fit. Run one of {', '.join(PROGRAMS)} on two GPUs or more."
        raise ScenarioError(Problem("", message, file) for file in dict.fromkeys(run.file for run in runs))
    hosts = [_on_hosts(each.run) or each.per_node for each in placed]
    nodes = max(given.nodes or 1, *map(len, hosts))
    gpus_per_node = max(given.gpus_per_node or 1, *map(max, hosts))
    if gpus_per_node < gpu.gpus_per_node and not given.gpus_per_node:
        assumptions.append(f"GPUs in a node: the {gpus_per_node} that the tests use. --gpus-per-node sets more.")
    if gpu.rack_domain and nodes > 1:
        assumptions.append(f"NVLink joins {gpu.rack_domain} consecutive GPUs, as in the preset.")
    cluster = _cluster(gpu, nodes, gpus_per_node)
    return Testbed(cluster, _timings(cluster, placed, assumptions), list(dict.fromkeys(assumptions)))


def _cluster(gpu: Gpu, nodes: int, gpus_per_node: int) -> Cluster:
    """Built from a scenario, to get the defaults that the printed block will get."""
    block = {"gpu": gpu.name, "nodes": nodes, "gpus_per_node": gpus_per_node}
    return build_cluster(schema.Cluster.model_validate(block, context=Context(Path(), {"cluster.gpu": gpu_names()})))


def _listed_gpu(runs: Sequence[Run]) -> str | None:
    found = None
    for run in runs:
        for name in sorted({device.name for device in run.devices.values()}):
            preset = gpu_named(name)
            if not preset:
                message = f"no preset matches the GPU {name!r}. Give the closest as --gpu: {', '.join(gpu_names())}."
                raise ScenarioError([run.problem(message)])
            if found not in (None, preset):
                message = f"this test ran on {preset}, and another on {found}. Calibrate one cluster at a time."
                raise ScenarioError([run.problem(message)])
            found = preset
    return found


def _guessed_gpu(runs: Sequence[Run], assumptions: list[str]) -> str:
    named = gpu_named(" ".join(Path(run.file).name for run in runs))
    reason = "by the file's name" if named else "by default"
    assumptions.append(f"No log lists its devices, so the GPU is {named or DEFAULT_GPU} {reason}. --gpu sets it.")
    return named or DEFAULT_GPU


def _place(run: Run, given: Given, gpu: Gpu, assumptions: list[str]) -> _Placed | None:
    largest = max(run.rows)
    if largest.algbw_gbps > 1 and not largest.busbw_gbps:
        run.warn("left out: a test on one GPU uses no link.")
        return None
    program = run.program or given.program or infer_program(run)
    if program not in PROGRAMS:
        run.warn(f"left out: {program} is not an operation that dessim simulates.")
        return None
    if not (run.program or given.program):
        assumptions.append(f"{Path(run.file).name} does not name its test, which was read as {program}. --op sets it.")
    possible = possible_ranks(run, program)
    if not possible.size:
        raise ScenarioError([run.problem(f"these columns are not those of {program}. Name the right test with --op.")])
    per_node = _on_hosts(run, group=0)
    if sum(per_node) not in possible:  # no devices are listed, or only some
        per_node = _inferred_nodes(run, possible, given, gpu)
        if not (given.nodes and given.gpus_per_node):
            assumptions.append(
                f"{Path(run.file).name} does not list all its devices. Its columns fit {sum(per_node)} ranks, "
                f"taken as {len(per_node)} × {per_node[0]} GPUs. --nodes and --gpus-per-node set that."
            )
    return _Placed(run, program, per_node)


def _on_hosts(run: Run, group: int | None = None) -> tuple[int, ...]:
    """NCCL_TESTS_SPLIT runs several groups side by side, and the log gives the times of the first."""
    return tuple(Counter(each.host for each in run.devices.values() if group in (None, each.group)).values())


def _inferred_nodes(run: Run, possible: Ints, given: Given, gpu: Gpu) -> tuple[int, ...]:
    per_node = given.gpus_per_node or gpu.gpus_per_node
    if given.nodes and given.nodes * per_node in possible:
        return (per_node,) * given.nodes
    if given.nodes:
        fitting = possible[possible % given.nodes == 0] if not given.gpus_per_node else possible[:0]
    else:
        fitting = possible[(possible % per_node == 0) | (possible < per_node)]
    if len(fitting) != 1:
        counts = f"{possible[0]:,}" + (f" to {possible[-1]:,}" if len(possible) > 1 else "")
        message = f"the devices are not all listed, and the columns fit {counts} ranks."
        raise ScenarioError([run.problem(f"{message} Give --nodes and --gpus-per-node to match.")])
    ranks = int(fitting[0])
    nodes = given.nodes or max(ranks // per_node, 1)
    return (ranks // nodes,) * nodes


def _timings(cluster: Cluster, placed: Sequence[_Placed], assumptions: list[str]) -> list[Timing]:
    """Repeats of a size count once, by their median."""
    times_s: dict[tuple[str, tuple[int, ...]], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run, program, per_node in placed:
        for row in run.rows:
            times_s[program, per_node][row.size_bytes].append(row.time_s)
    timings = [timing for test, by_size in times_s.items() for timing in _of_test(cluster, *test, by_size)]
    collectives = [each for each in timings if each.collective.op not in ("send", "shift")]
    # NCCL gives a lone peer few channels, so sendrecv understates what collectives get from the same links.
    covered = {each.crosses_fabric for each in collectives}
    sends = [each for each in timings if each.collective.op in ("send", "shift") and each.crosses_fabric not in covered]
    if len(collectives) + len(sends) < len(timings):
        assumptions.append("sendrecv is left out where collectives measure the same links: it drives them less hard.")
    return collectives + sends


def _of_test(cluster: Cluster, program: str, per_node: Sequence[int], by_size: dict[int, list[float]]) -> list[Timing]:
    gpus = np.concatenate([node * cluster.gpus_per_node + np.arange(ranks) for node, ranks in enumerate(per_node)])
    title = f"{program} on {len(gpus)} GPUs in {len(per_node)} node{'s' * (len(per_node) > 1)}"
    op, crosses = OPS[program], bool(gpus[-1] >= cluster.domain)
    if op == "shift" and crosses:  # its one hop out of each domain sets the pace
        op, gpus = "send", gpus[[0, -1]]
    group = Group(title, gpus.reshape(1, 1, -1))
    return [Timing(title, Collective(op, size, group, ""), median(by_size[size]), crosses) for size in sorted(by_size)]
