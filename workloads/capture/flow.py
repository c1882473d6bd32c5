"""A model's dataflow, as traced calls that rules replace with operators."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from dessim.workloads.operators.base import Operator


class Scope(NamedTuple):
    """One call of a module."""

    path: str
    call: int


@dataclass(eq=False)
class Node:
    """A traced call, or, once a rule has given it a `kind`, an operator with its `fields`."""

    name: str
    inputs: list["Node"]
    width: int  # of its output, in elements a token
    kind: type[Operator] | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, int] = field(default_factory=dict)  # the elements that it uses of each parameter
    shapes: Sequence[tuple[int, ...]] = ()  # of its tensor arguments
    arguments: dict[str, Any] = field(default_factory=dict)  # the others
    reads: int = 0  # elements a token of its first input
    # Work a token, by the power of the sequence length that multiplies it.
    flops: Counter[int] = field(default_factory=Counter)
    moved_bytes: Counter[int] = field(default_factory=Counter)
    pointwise: bool = False
    positional: bool = False  # it reads a table with a row for each position
    scopes: tuple[Scope, ...] = ()  # outermost first
    order: tuple[int, ...] = ()
    users: list["Node"] = field(default_factory=list, repr=False)

    @property
    def parameters(self) -> int:
        return sum(self.weights.values())

    def calls(self, *names: str) -> bool:
        """Whether it is a traced call of one of these functions, which no rule has claimed."""
        return self.kind is None and self.name in names


class Flow:
    def __init__(self) -> None:
        self._nodes: set[Node] = set()
        self._serial = count()
        self.warnings: list[str] = []
        self.counted: dict[str, int] = {}  # weights that an operator holds beside those that it may share

    def __contains__(self, node: Node) -> bool:
        return node in self._nodes

    @property
    def nodes(self) -> list[Node]:
        return in_order(self._nodes)

    def calls(self, *names: str) -> list[Node]:
        return in_order(node for node in self._nodes if node.calls(*names))

    def add(self, node: Node, after: tuple[int, ...] = ()) -> None:
        node.order = (*after, next(self._serial))
        self._nodes.add(node)
        for source in node.inputs:
            source.users.append(node)

    def replace(self, old: Iterable[Node], new: Sequence[Node]) -> None:
        """Put `new` as early as its inputs allow. Whatever read one of `old` then reads the last of `new`."""
        gone = set(old)
        ordered = in_order(gone)
        after = max(node.order for node in (ordered[0], *sources(gone)))
        readers = in_order({user for node in gone for user in node.users} - gone)
        for source in sources(gone):
            source.users = [user for user in source.users if user not in gone]
        self._nodes -= gone
        for node in new:
            node.scopes = node.scopes or ordered[-1].scopes
            self.add(node, after)
        for reader in readers:
            reader.inputs = [new[-1] if source in gone else source for source in reader.inputs]
            new[-1].users.append(reader)

    def move(self, nodes: Iterable[Node], after: Node) -> None:
        for node in nodes:
            node.order = (*after.order, next(self._serial))


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.order)


def sources(group: Iterable[Node]) -> list[Node]:
    """What a group reads from outside itself."""
    members = set(group)
    return in_order({source for node in members for source in node.inputs} - members)


def upstream(starts: Iterable[Node], passes: Callable[[Node], bool]) -> set[Node]:
    """The nodes that can be reached against the flow, from `starts` on, through those that pass."""
    found: set[Node] = set()
    waiting = list(starts)
    while waiting:
        node = waiting.pop()
        if node not in found and passes(node):
            found.add(node)
            waiting += node.inputs
    return found


def feeds_only(group: Iterable[Node], reader: Node) -> bool:
    members = {*group, reader}
    return all(user in members for node in members - {reader} for user in node.users)


def private_to(reader: Node, passes: Callable[[Node], bool]) -> set[Node]:
    """A node with those before it that pass, and whose results nothing else reads."""
    group = {reader}
    for node in reversed(in_order(upstream(reader.inputs, passes))):
        if group.issuperset(node.users):
            group.add(node)
    return group


def weights_of(group: Iterable[Node]) -> dict[str, int]:
    return {name: size for node in in_order(group) for name, size in node.weights.items()}


def operator(
    kind: type[Operator], name: str, inputs: Sequence[Node], width: int, of: Iterable[Node] = (), **fields: Any
) -> Node:
    """An operator that holds the weights `of` the calls for which it stands."""
    return Node(name, list(inputs), width, kind, fields, weights_of(of))
