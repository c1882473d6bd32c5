from collections import deque
from itertools import accumulate, product

import pytest

from dessim.workloads.schedules import SCHEDULES
from dessim.workloads.schedules.actions import Pipeline
from dessim.workloads.schedules.stages import deal_layers

COST = {"F": 1, "B": 2}


def makespan(schedule, stages):
    """Run each rank's list in order, with free messages; fail on a deadlock."""
    queues = [deque(action for slot in slots for action in slot) for slots in schedule]
    clocks, ends = [0] * len(queues), {}
    while any(queues):
        done = len(ends)
        for rank, queue in enumerate(queues):
            while queue and all(need in ends for need in needs(*queue[0], stages)):
                action = queue.popleft()
                start = max([clocks[rank], *(ends[need] for need in needs(*action, stages))])
                clocks[rank] = ends[action] = start + COST[action.kind]
        assert len(ends) > done, f"deadlock at {[queue[0] for queue in queues if queue]}"
    return max(clocks)


def needs(stage, kind, microbatch, stages):
    if kind == "F":
        return [(stage - 1, "F", microbatch)] if stage else []
    return [(stage, "F", microbatch)] + ([(stage + 1, "B", microbatch)] if stage + 1 < stages else [])


def in_flight(name, *shape):
    schedule = SCHEDULES[name](Pipeline(*shape))
    return [max(accumulate(1 if action.kind == "F" else -1 for (action,) in slots)) for slots in schedule]


@pytest.mark.parametrize("name", ["gpipe", "1f1b"])
def test_every_shape_does_all_its_work_once_with_the_textbook_bubble(name):
    for ranks, chunks, microbatches in product([1, 2, 3, 4, 5, 8], [1, 2, 3, 5], range(1, 27)):
        schedule = SCHEDULES[name](Pipeline(ranks, chunks, microbatches))
        for rank, slots in enumerate(schedule):
            work = product([rank + chunk * ranks for chunk in range(chunks)], "BF", range(microbatches))
            assert sorted(action for (action,) in slots) == list(work)
        # Too few microbatches to fill the pipeline follow each other through every stage.
        passes = max(chunks * microbatches + ranks - 1, chunks * ranks + microbatches - 1)
        assert makespan(schedule, ranks * chunks) == 3 * passes, (ranks, chunks, microbatches)


def test_activations_in_flight():
    assert in_flight("gpipe", 4, 1, 8) == [8, 8, 8, 8]
    assert in_flight("1f1b", 4, 1, 8) == [4, 3, 2, 1]
    assert in_flight("1f1b", 4, 1, 2) == [2, 2, 2, 1]
    # Korthikanti et al. 2022: the first rank holds 1 + (p - 1) / (p * v) times its plain share of p * v chunks.
    assert in_flight("1f1b", 4, 2, 8) == in_flight("1f1b", 4, 2, 64) == [11, 9, 7, 5]


def test_interleaved_order():
    last_rank = SCHEDULES["1f1b"](Pipeline(2, 2, 4))[1]
    cells = " ".join("".join(map(str, action)) for (action,) in last_rank)
    assert cells == "1F0 1F1 3F0 3B0 3F1 3B1 1F2 1B0 1F3 1B1 3F2 3B2 3F3 3B3 1B2 1B3"


@pytest.mark.parametrize(
    "layers, dealt",
    [(8, [2, 2, 2, 2]), (15, [4, 4, 4, 3]), (14, [3, 4, 4, 3]), (13, [3, 4, 3, 3]), (1, [0, 0, 1, 0, 0]), (7, [7])],
)
def test_short_stages_alternate_from_the_ends(layers, dealt):
    assert deal_layers(layers, len(dealt)) == dealt
