"""Spells out a rank's schedule from phases that read like the published diagrams.

A phase is a count and a pattern to repeat, such as `(3, "I1 W F0+B1")`. A word is a kind and one of the rank's two
chunks, and takes that chunk's next microbatch. `+` fuses two words. A bare `W` is the oldest weight gradient put off.
"""

from collections import deque
from collections.abc import Sequence
from itertools import count
from typing import cast

from dessim.workloads.schedules.actions import Action, Kind, Slot

Phase = tuple[int, str]


def spell(phases: Sequence[Phase], stages: Sequence[int], first_microbatches: Sequence[int] = (0, 0)) -> list[Slot]:
    """`stages` and `first_microbatches` give each chunk's place in the model and in the batch."""
    forwards = [count(first) for first in first_microbatches]
    backwards = [count(first) for first in first_microbatches]
    put_off: deque[Action] = deque()

    def action_of(word: str) -> Action:
        if word == "W":
            return put_off.popleft()
        kind, chunk = cast(Kind, word[0]), int(word[1])
        if kind == "W":
            action = next(action for action in put_off if action.stage == stages[chunk])
            put_off.remove(action)
            return action
        action = Action(stages[chunk], kind, next((forwards if kind == "F" else backwards)[chunk]))
        if kind == "I":
            put_off.append(action._replace(kind="W"))
        return action

    return [tuple(map(action_of, slot.split("+"))) for times, pattern in phases for slot in pattern.split() * times]
