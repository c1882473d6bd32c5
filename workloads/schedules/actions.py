"""A pipeline schedule as data: what each rank does, in order."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Action(NamedTuple):
    """One pass of one microbatch through one model chunk."""

    stage: int  # The chunk's place in the whole model, from 0 to ranks * chunks - 1.
    kind: Literal["F", "B", "I", "W"]  # Forward, backward, or the backward's input and weight halves.
    microbatch: int


Slot = tuple[Action, ...]  # One action, or a forward and a backward that run fused.
Schedule = list[list[Slot]]  # One list per pipeline rank.


@dataclass(frozen=True)
class Pipeline:
    """What a schedule is asked to order. `chunks` counts the model chunks on one rank."""

    ranks: int
    chunks: int
    microbatches: int
    paired: bool = False

    def stages_of(self, rank: int) -> range:
        """The stages on a rank when they are dealt round-robin."""
        return range(rank, self.ranks * self.chunks, self.ranks)
