"""From a scenario's model, layout and batch to a job."""

from collections.abc import Iterator

from dessim.scenarios import schema
from dessim.scenarios.errors import Problem, ScenarioError, nearest
from dessim.sim.program import Job
from dessim.topology.collective import Group, Ints
from dessim.workloads.cost import CostModel
from dessim.workloads.counting import count
from dessim.workloads.mesh import Mesh
from dessim.workloads.models.architecture import resolve
from dessim.workloads.models.graph import Graph
from dessim.workloads.models.transformer import build_graph
from dessim.workloads.schedules import SCHEDULES
from dessim.workloads.schedules.actions import Pipeline
from dessim.workloads.schedules.stages import deal_layers
from dessim.workloads.sharding import shard_graph
from dessim.workloads.site import Site
from dessim.workloads.training.pipeline import Messages
from dessim.workloads.training.rank import Blueprint, RankBuilder
from dessim.workloads.training.stages import Stage, cut_model, cut_timed
from dessim.workloads.workload import Workload

MOST_LAYER_PASSES = 2_000_000  # layers times microbatches; the largest published runs have about 100,000


def training_workload(
    model: schema.Model, parallel: schema.Parallel, training: schema.Training, gpus: Ints, cost: CostModel
) -> Workload:
    mesh = Mesh.of(gpus, parallel)
    chunks = parallel.pp * parallel.vpp
    if model.timed:
        if model.layers is None:
            raise ScenarioError([Problem("model.layers", "is required with timed.")])
        _refuse(*_check_batch(mesh, parallel, training, model.layers))
        stages = cut_timed(model.timed, deal_layers(model.layers, chunks), training.recompute)
        tokens = training.seq_len and training.seq_len * training.global_batch
        return Workload(
            _job(mesh, parallel, training, cost, stages), _describe("timed model", mesh, parallel), tokens=tokens
        )

    architecture, warnings = resolve(model)
    graph = build_graph(architecture)
    site = Site(mesh, training, cost, graph.experts, graph.top_k)
    _refuse(*_check_model(graph, site), *_check_batch(mesh, parallel, training, graph.blocks))
    stages = cut_model(shard_graph(graph, site), deal_layers(graph.blocks, chunks), site)
    totals = count(graph, site)
    return Workload(
        _job(mesh, parallel, training, cost, stages),
        _describe(graph.name, mesh, parallel),
        warnings,
        tokens=(training.seq_len or 0) * training.global_batch,
        parameters=totals.parameters,
        active_parameters=totals.active_parameters,
        model_flops=3 * totals.forward_flops * training.global_batch,
    )


def _job(mesh: Mesh, parallel: schema.Parallel, training: schema.Training, cost: CostModel, stages: list[Stage]) -> Job:
    microbatches = training.global_batch // (mesh.dp * training.micro_batch)
    schedule = SCHEDULES[parallel.schedule.lower()](Pipeline(mesh.pp, parallel.vpp, microbatches))
    messages = Messages(schedule, mesh)
    first, last = messages.holders(0), messages.holders(len(stages) - 1)
    tied = (
        any(parameter.shared_as == "embedding" for parameter in stages[0].units[0].passes.parameters)
        if stages[0].units
        else False
    )
    ends = mesh.between(first[0], last[0]) if tied and first != last else None
    everyone = Group("dp", mesh.gpus[None, None, :])
    blueprint = Blueprint(mesh, parallel, training, cost, stages, schedule, messages, everyone, ends)
    return Job("main", {RankBuilder(blueprint, rank).build(): mesh.stage(rank) for rank in range(mesh.pp)})


def _refuse(*problems: Problem) -> None:
    if problems:
        raise ScenarioError(dict.fromkeys(problems))


def _check_model(graph: Graph, site: Site) -> Iterator[Problem]:
    for layer in dict.fromkeys(graph.layers):
        for operator in layer.operators:
            yield from operator.check(site)
    if site.mesh.ep > 1 and not graph.experts:
        yield Problem("parallel.ep", f"is {site.mesh.ep}, but {graph.name} has no experts. Leave it out.")


def _check_batch(mesh: Mesh, parallel: schema.Parallel, training: schema.Training, layers: int) -> Iterator[Problem]:
    batch, at_once = training.global_batch, mesh.dp * training.micro_batch
    if batch % at_once:
        near = " or ".join(str(size) for size in (batch // at_once * at_once, (batch // at_once + 1) * at_once) if size)
        message = (
            f"{batch} is not a multiple of dp {mesh.dp} x micro_batch {training.micro_batch} = {at_once}. Try {near}."
        )
        yield Problem("training.global_batch", message)
    elif batch // at_once * max(layers, mesh.pp * parallel.vpp) > MOST_LAYER_PASSES:
        limit = f"the limit on their product is {MOST_LAYER_PASSES:,}"
        message = f"makes {batch // at_once:,} microbatches through {layers} layers; {limit}."
        yield Problem("training.global_batch", message)
    if parallel.schedule.lower() not in SCHEDULES:
        yield Problem(
            "parallel.schedule", f"unknown schedule {parallel.schedule!r}.{nearest(parallel.schedule, SCHEDULES)}"
        )


def _describe(model: str, mesh: Mesh, parallel: schema.Parallel) -> str:
    degrees = {"TP": mesh.tp, "PP": mesh.pp, "VPP": parallel.vpp, "EP": mesh.ep, "DP": mesh.dp}
    words = [f"{name} {degree}" for name, degree in degrees.items() if degree > 1]
    return ", ".join([model, *words, *([parallel.schedule] if mesh.pp > 1 else [])])
