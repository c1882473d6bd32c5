"""1F1B and its interleaved form (Narayanan et al. 2021), in Megatron-Core's order."""

from itertools import accumulate, pairwise

from dessim.workloads.schedules.actions import Action, Pipeline, Schedule, Slot


def one_f_one_b(pipeline: Pipeline) -> Schedule:
    """One forward, one backward in turn, which bounds the activations held; interleaved when vpp > 1."""
    rounds = _rounds(pipeline)
    return [_slots(pipeline.stages_of(rank), rounds, _warmup(pipeline, rank, rounds)) for rank in range(pipeline.ranks)]


def _rounds(pipeline: Pipeline) -> list[range]:
    """The groups of microbatches that pass through one chunk before a rank turns to its next, longest first.

    A round is one microbatch per rank. Leftovers lengthen the rounds, because a short round of their own could
    deadlock: a rank would turn to its next chunk before anything had come round the pipeline.
    """
    count = max(1, pipeline.microbatches // pipeline.ranks)
    size, leftover = divmod(pipeline.microbatches, count)
    sizes = (size + (index < leftover) for index in range(count))
    return [range(start, end) for start, end in pairwise(accumulate(sizes, initial=0))]


def _warmup(pipeline: Pipeline, rank: int, rounds: list[range]) -> int:
    """The forwards that a rank runs before it starts to alternate."""
    later_ranks = pipeline.ranks - 1 - rank
    if pipeline.chunks == 1:
        return later_ranks
    # The second forward per later rank gives each message a slot's time to arrive.
    return 2 * later_ranks + (pipeline.chunks - 1) * len(rounds[0])


def _slots(stages: range, rounds: list[range], warmup: int) -> list[Slot]:
    forwards = [Action(stage, "F", microbatch) for group in rounds for stage in stages for microbatch in group]
    backwards = [Action(stage, "B", microbatch) for group in rounds for stage in stages[::-1] for microbatch in group]
    pairs = list(zip(forwards[warmup:], backwards, strict=False))
    steady = [action for pair in pairs for action in pair]
    return [(action,) for action in forwards[:warmup] + steady + backwards[len(pairs) :]]
