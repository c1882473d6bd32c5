"""Cut a model into pipeline stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from dessim.scenarios import schema
from dessim.sim.program import Allocation, Kernel, to_ns
from dessim.workloads.passes import Passes, lower
from dessim.workloads.sharding import ShardedLayer
from dessim.workloads.site import Site
from dessim.workloads.steps import Mark, Step, freed


class Unit(NamedTuple):
    """One layer in its place in the model."""

    name: str
    passes: Passes


@dataclass(frozen=True)
class Stage:
    units: list[Unit]
    message_bytes: float  # what a rank passes to the next stage, and gets back as a gradient


def cut_model(layers: list[ShardedLayer], counts: Sequence[int], site: Site) -> list[Stage]:
    """Give stage i `counts[i]` blocks. Other layers go with the block before them, or to the first or last stage."""
    positions = [index for index, sharded in enumerate(layers) if sharded.layer.block]
    cuts = [0, *([*positions, positions[-1] + 1][done] for done in accumulate(counts[:-1])), len(layers)]
    numbers = {position: number for number, position in enumerate(positions)}
    lowered = {
        sharded: lower(sharded, site.training.recompute.what if sharded.layer.block else (), site)
        for sharded in dict.fromkeys(layers)
    }

    def unit(index: int) -> Unit:
        name = f"layer {numbers[index]}" if index in numbers else layers[index].layer.name
        return Unit(name, lowered[layers[index]])

    return [
        Stage([unit(index) for index in range(start, end)], site.size_bytes(layers[end - 1].output))
        for start, end in pairwise(cuts)
    ]


def cut_timed(timed: schema.Timed, counts: Sequence[int], recompute: schema.Recompute) -> list[Stage]:
    passes = _timed_passes(timed, "full" in recompute.what)
    return [
        Stage([Unit(f"layer {number}", passes) for number in range(end - count, end)], timed.message)
        for count, end in zip(counts, accumulate(counts), strict=True)
    ]


def _timed_passes(timed: schema.Timed, recompute: bool) -> Passes:
    forward = Kernel("forward", "timed", to_ns(timed.forward))
    to_input = Kernel("input gradient", "timed", to_ns(timed.backward_input))
    to_weight = Kernel("weight gradient", "timed", to_ns(timed.backward_weight))
    saved = Allocation("activations", "layers", round(timed.saved))
    # A recomputed layer keeps only its input, which is as large as a message.
    kept = saved._replace(size_bytes=round(min(timed.message, timed.saved))) if recompute else saved
    again: list[Step] = [Mark("recompute"), freed(kept), saved, forward, Mark("backward")] if recompute else []
    inputs: list[Step] = [*again, to_input]
    weights: list[Step] = [to_weight, freed(saved)]
    return Passes(
        {"F": [kept, forward], "B": [*inputs, *weights], "I": inputs, "W": weights},
        resident=[Allocation("weights", "layers", round(timed.weights))],
    )
