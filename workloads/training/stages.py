"""Cut a model into pipeline stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from dessim.scenarios import schema
from dessim.sim.program import Allocation, Kernel, to_ns
from dessim.workloads.models.graph import Layer
from dessim.workloads.passes import Passes, lower
from dessim.workloads.precision import ACTIVATION_BYTES, BYTES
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


def cuts_of(layers: Sequence[Layer], counts: Sequence[int]) -> list[int]:
    """Where each stage begins, and where the last ends, if stage i has `counts[i]` blocks.

    Other layers go with the block before them, or to the first or last stage.
    """
    blocks = [index for index, layer in enumerate(layers) if layer.block]
    starts = [*blocks, blocks[-1] + 1]
    return [0, *(starts[done] for done in accumulate(counts[:-1])), len(layers)]


def cut_model(layers: list[ShardedLayer], counts: Sequence[int], site: Site) -> list[Stage]:
    cuts = cuts_of([sharded.layer for sharded in layers], counts)
    blocks = (index for index, sharded in enumerate(layers) if sharded.layer.block)
    numbers = {index: number for number, index in enumerate(blocks)}
    recompute, lowered = site.training.recompute, cache(lower)

    def unit(index: int, blocks_before: int) -> Unit:
        sharded = layers[index]
        if sharded.layer.block:
            name, parts = f"layer {numbers[index]}", _recomputed(recompute, numbers[index] - blocks_before)
        else:
            name, parts = sharded.layer.name, recompute.what if sharded.layer.mtp and recompute.layers is None else ()
        return Unit(name, lowered(sharded, parts))

    return [
        Stage([unit(index, done) for index in range(start, end)], _message_bytes(layers, end, site))
        for (start, end), done in zip(pairwise(cuts), accumulate(counts, initial=0), strict=False)
    ]


def _recomputed(recompute: schema.Recompute, place_in_stage: int) -> tuple[str, ...]:
    return recompute.what if recompute.layers is None or place_in_stage < recompute.layers else ()


def _message_bytes(layers: list[ShardedLayer], cut: int, site: Site) -> float:
    """Whatever the layers after a cut read of the layers before it, such as an encoder's output."""
    given = {sharded.layer.gives: sharded.output for sharded in dict.fromkeys(layers[:cut])}
    elements = 0.0
    for sharded in dict.fromkeys(layers[cut:]):
        elements += sum(site.elements(given.pop(name)) for name in sorted(sharded.layer.reads & given.keys()))
        given.pop(sharded.layer.gives, None)
    return elements * BYTES[site.training.precision.pipeline]


def cut_timed(timed: schema.Timed, counts: Sequence[int], training: schema.Training) -> list[Stage]:
    plain, recomputed = _timed_passes(timed, False), _timed_passes(timed, True)
    message_bytes = timed.message * BYTES[training.precision.pipeline] / ACTIVATION_BYTES

    def unit(number: int, place: int) -> Unit:
        return Unit(f"layer {number}", recomputed if "full" in _recomputed(training.recompute, place) else plain)

    return [
        Stage([unit(first + place, place) for place in range(count)], message_bytes)
        for count, first in zip(counts, accumulate(counts, initial=0), strict=False)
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
