"""Combinations of model, layout and batch that make no sense, each with its reason."""

from collections.abc import Iterator

from dessim.scenarios import schema
from dessim.scenarios.errors import Problem, ScenarioError, nearest
from dessim.workloads.mesh import Mesh, divisors_near
from dessim.workloads.models.graph import Graph
from dessim.workloads.operators.vocabulary import Embedding
from dessim.workloads.site import Site

MOST_LAYER_PASSES = 2_000_000  # layers times microbatches; the largest published runs have about 100,000


def refuse(*problems: Problem) -> None:
    if problems:
        raise ScenarioError(dict.fromkeys(problems))


def check_model(graph: Graph, site: Site) -> Iterator[Problem]:
    mesh, training = site.mesh, site.training
    for operator in graph.operators:
        yield from operator.check(site)
    if mesh.ep > 1 and not graph.experts:
        yield Problem("parallel.ep", f"is {mesh.ep}, but {graph.name} has no experts. Leave it out.")
    if any(isinstance(each, Embedding) and each.decoder for each in graph.operators) and not training.decoder_seq_len:
        yield Problem("training.decoder_seq_len", f"is required: {graph.name} has an encoder and a decoder.")
    if site.moe.dispatcher == "deepep" and site.moe.comm_sms >= (sms := site.cost.gpu.sms):
        yield Problem("moe.comm_sms", f"{site.moe.comm_sms} would leave none of the GPU's {sms} SMs to compute.")
    for key in ("seq_len", "decoder_seq_len"):
        if (length := getattr(training, key)) and length % mesh.cp:
            yield Problem("parallel.cp", f"{mesh.cp} does not divide {key} {length}. {divisors_near(length, mesh.cp)}")
    names = {operator.name: operator for operator in graph.operators}
    for name in site.pins:
        if name not in names:
            yield Problem(f"parallel.layouts.{name}", f"the model has no such operator.{nearest(name, names)}")
        elif names[name].component == "routed_experts":
            yield Problem(f"parallel.layouts.{name}", "works on tokens at their experts, so its layout is fixed.")


def check_batch(mesh: Mesh, parallel: schema.Parallel, training: schema.Training, layers: int) -> Iterator[Problem]:
    batch, at_once = training.global_batch, mesh.dp * training.micro_batch
    if batch % at_once:
        near = " or ".join(str(size) for size in (batch // at_once * at_once, (batch // at_once + 1) * at_once) if size)
        message = f"{batch} is not a multiple of dp {mesh.dp} x micro_batch {training.micro_batch} = {at_once}."
        yield Problem("training.global_batch", f"{message} Try {near}.")
    elif batch // at_once * max(layers, mesh.pp * parallel.vpp) > MOST_LAYER_PASSES:
        limit = f"the limit on their product is {MOST_LAYER_PASSES:,}"
        message = f"makes {batch // at_once:,} microbatches through {layers} layers; {limit}."
        yield Problem("training.global_batch", message)


def check_stage_layers(counts: tuple[int, ...], stages: int, layers: int) -> Iterator[Problem]:
    if len(counts) != stages:
        yield Problem("parallel.stage_layers", f"has {len(counts)} entries, but the schedule has {stages} chunks.")
    if sum(counts) != layers:
        yield Problem("parallel.stage_layers", f"adds up to {sum(counts)}, but the model has {layers} layers.")
