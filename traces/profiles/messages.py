"""Telling communication kernels by their names and arguments. The arguments' names are those of Kineto's JSON."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dessim.scenarios import limits
from dessim.topology.collective import Op
from dessim.traces.profiles.profile import Message

DEEPEP = "DeepEP"
DEEPEP_NODE_RANKS = 8  # fixed in its source

_NCCL = re.compile(r"(void )?[nr]ccl\w*Kernel")
_DEEPEP = re.compile(r"(?:deep_ep|dpsk::ep)::(?:\w+::)*?(internode_ll|internode|intranode)::(\w+)(?:<([^>]*)>)?")
# The first that is part of a name wins. In a broadcast or a reduce, the whole buffer crosses each hop of a ring once.
_OPS: dict[str, Op] = {
    "allreduce": "all_reduce",
    "barrier": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "broadcast": "shift",
    "reduce": "shift",
}
_ELEMENT_BYTES = {
    **dict.fromkeys(("Byte", "Char", "Bool", "Float8"), 1),
    **dict.fromkeys(("Half", "BFloat16", "Short", "UInt16"), 2),
    **dict.fromkeys(("Float", "Int", "UInt32"), 4),
    **dict.fromkeys(("Double", "Long", "UInt64", "ComplexFloat"), 8),
}


def message_of(kernel: str, args: Mapping[str, Any], rank: int) -> Message | None:
    if _NCCL.match(kernel):
        return _nccl(kernel, args, rank)
    if found := _DEEPEP.search(kernel):
        return _deepep(found[1], found[2], found[3] or "", rank)
    return None


def is_communication(kernel: str) -> bool:
    return bool(_NCCL.match(kernel) or _DEEPEP.search(kernel))


def _nccl(kernel: str, args: Mapping[str, Any], rank: int) -> Message:
    called, size = str(args.get("Collective name", "")), int(args.get("Group size", 0))
    listed = tuple(map(int, re.findall(r"\d+", str(args.get("Process Group Ranks", "")))))
    ranks = _ranks(listed, size, rank)
    op, peer = _op_in(called) or _op_in(kernel.partition("(")[0]), None
    if called in ("send", "recv"):
        place = int(args.get("Dst Rank" if called == "send" else "Src Rank", -1))  # within the group
        if 0 <= place < (len(ranks) if ranks else limits.GPUS):
            op, peer = "send" if called == "send" else "recv", ranks[place] if ranks else place
    elif not called:
        op = op or "all_to_all"  # NCCL builds it of sends and receives, and names the kernel after those
    group, description = (str(args.get(f"Process Group {key}", "")) for key in ("Name", "Description"))
    return Message(op, _size_bytes(args), group, description, ranks, peer, guessed_ranks=not listed)


def _op_in(name: str) -> Op | None:
    letters = name.lower().replace("_", "")
    return next((op for word, op in _OPS.items() if word in letters), None)


def _size_bytes(args: Mapping[str, Any]) -> int | None:
    elements = max(int(args.get(f"{side} msg nelems", 0)) for side in ("In", "Out"))
    size_bytes = elements * _ELEMENT_BYTES.get(str(args.get("dtype")).partition("_")[0], 0)
    return size_bytes if 0 < size_bytes <= limits.SIZE_BYTES else None


@lru_cache(maxsize=64)  # so that a group's kernels share one tuple
def _ranks(listed: tuple[int, ...], size: int, rank: int) -> tuple[int, ...] | None:
    """PyTorch cuts a long list short. Without any list, a group is taken to be a run of neighbours."""
    if len(listed) >= size or size > limits.GPUS:
        return listed or None
    first, stride = (listed[0], listed[1] - listed[0]) if len(listed) > 1 else (rank - rank % size, 1)
    return tuple(first + stride * place for place in range(size))


def _deepep(scope: str, function: str, template: str, rank: int) -> Message | None:
    """The first number in a kernel's template counts its group's nodes, or within one node its ranks."""
    if "notify" in function or function == "barrier":
        return Message("barrier", group=DEEPEP, guessed_ranks=True)
    if function not in ("dispatch", "combine"):
        return None
    count = re.search(r"\b\d+\b", template)
    per_count = {"internode": DEEPEP_NODE_RANKS, "intranode": 1}.get(scope, 0)
    ranks = _ranks((), int(count[0]) * per_count if count else 0, rank)
    return Message("all_to_all", group=DEEPEP, ranks=ranks, guessed_ranks=True)
