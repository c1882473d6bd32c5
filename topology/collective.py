"""What a transfer is: who takes part, in which operation, and how many bytes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

Op = Literal[
    "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "send", "recv", "barrier", "to_host", "from_host"
]


@dataclass(frozen=True, eq=False)
class Group:
    """A family of communicators that run the same operations, such as the TP groups of one stage.

    `members[communicator, lane, rank]` is a GPU's number in the cluster, and no GPU appears twice. The lanes of a
    communicator are parallel collectives that start and end together, like the eight sends of one TP group. A send goes
    from rank 0 to rank 1.
    """

    name: str
    members: Ints

    @property
    def ranks(self) -> int:
        return int(self.members.shape[2])


@dataclass(frozen=True)
class Collective:
    """One operation on a group. `size_bytes` is the largest buffer on one rank, as in nccl-tests."""

    op: Op
    size_bytes: float
    group: Group
    axis: str

    @property
    def sent_bytes(self) -> float:
        """The payload that one rank sends to other GPUs, as a ring would."""
        remote = (self.group.ranks - 1) / self.group.ranks
        return self.size_bytes * {"all_reduce": 2 * remote, "send": 1, "recv": 0}.get(self.op, remote)
