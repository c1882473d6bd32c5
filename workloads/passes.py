"""A sharded layer's forward and backward passes as steps, with recompute and with every activation's lifetime."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from dessim.sim.program import Allocation, Kernel
from dessim.workloads.issue import gathers_again, issue
from dessim.workloads.operators.base import Parameter
from dessim.workloads.sharding import Node, ShardedLayer
from dessim.workloads.site import Site
from dessim.workloads.steps import Mark, Step, freed

Saved = tuple[str, Hashable]  # the operator or layer input that made it, and which of its forms this is


@dataclass(frozen=True, eq=False)
class Passes:
    """The steps of each of a schedule's actions: F, B, and B's halves I and W."""

    steps: dict[str, list[Step]]
    parameters: Sequence[Parameter] = ()
    resident: Sequence[Allocation] = ()


def lower(sharded: ShardedLayer, recompute: Collection[str], site: Site) -> Passes:
    lowering = _Lowering(sharded.nodes, recompute, site)
    copies = [
        Allocation("weights", node.operator.component, round(node.effect.resident_bytes)) for node in sharded.nodes
    ]
    return Passes(
        {"F": lowering.forward(), **lowering.backward(False), **lowering.backward(True)}, sharded.parameters, copies
    )


class _Lowering:
    """A saved tensor is allocated by the first operator that needs it, and freed by that operator's backward.

    Recomputed operators that follow one another form a run. The forward pass keeps a run's inputs and drops what it
    makes; the backward pass repeats the whole run when it first needs any of that.
    """

    def __init__(self, nodes: list[Node], recompute: Collection[str], site: Site) -> None:
        self.nodes, self.site = nodes, site
        self.issued = {node: issue(node, site) for node in nodes}
        again = groupby(nodes, lambda node: "full" in recompute or any(p in recompute for p in node.operator.parts))
        runs = [list(run) for recomputed, run in again if recomputed]
        self.run_of = {node.operator.name: run for run in runs for node in run}
        self.needs = {node: dict(self._saved_by(node)) for node in nodes}
        self.owner: dict[Saved, Node] = {}
        for node in nodes:
            for saved in self.needs[node]:
                self.owner.setdefault(saved, node)

    def forward(self) -> list[Step]:
        steps: list[Step] = []
        for node in self.nodes:
            steps += [held for saved, held in self._owned(node) if saved[0] not in self.run_of]
            steps += self._with_scratch(node, self.issued[node].forward)
        return steps

    def backward(self, split: bool) -> dict[str, list[Step]]:
        steps: list[Step] = []
        deferred: list[Step] = []
        repeated: list[list[Node]] = []
        for node in reversed(self.nodes):
            steps += self._restore(node, repeated)
            release: list[Step] = [freed(held) for _, held in self._owned(node)]
            if split and node.effect.weight_gradient:
                gradient = self._activation(node, self.site.size_bytes(node.effect.output))
                steps += [*self._with_scratch(node, self.issued[node].input_gradient), gradient]
                deferred += [*_labelled(node, self.issued[node].weight_gradient), freed(gradient), *release]
            else:
                steps += [*self._with_scratch(node, self.issued[node].backward), *release]
        return {"I": steps, "W": deferred} if split else {"B": steps}

    def _restore(self, node: Node, repeated: list[list[Node]]) -> Iterator[Step]:
        """Repeat the runs that this node's backward needs, and the runs that those need."""
        for name in (node.operator.name, *(maker for maker, _ in self.needs[node])):
            run = self.run_of.get(name)
            if run is None or run in repeated:
                continue
            repeated.append(run)
            for member in run:
                yield from self._restore(member, repeated)
            yield Mark("recompute")
            for member in run:
                made = (saved for saved in self.owner if saved[0] == member.operator.name)
                yield from (self.needs[self.owner[saved]][saved] for saved in made)
                yield from self._with_scratch(member, self.issued[member].forward)
            yield Mark("backward")

    def _saved_by(self, node: Node) -> Iterator[tuple[Saved, Allocation]]:
        effect, name, size_bytes = node.effect, node.operator.name, self.site.size_bytes
        run = self.run_of.get(name)
        for move in node.inputs:
            enters_run = run is not None and self.run_of.get(move.producer) is not run
            if effect.saves_inputs or enters_run:
                tensor = move.before if enters_run else move.own_part if gathers_again(node) else move.after
                yield (move.producer, tensor), self._activation(node, size_bytes(tensor))
        if effect.saves_output:
            yield (name, effect.output), self._activation(node, size_bytes(effect.output))
        if effect.saves_bytes:
            yield (name, "own"), self._activation(node, effect.saves_bytes)

    def _owned(self, node: Node) -> Iterator[tuple[Saved, Allocation]]:
        return ((saved, held) for saved, held in self.needs[node].items() if self.owner[saved] is node)

    def _with_scratch(self, node: Node, steps: list[Step]) -> list[Step]:
        """While an operator runs, its widest tensor or that tensor's gradient exists beside what is saved."""
        tensors = (node.effect.output, *(move.after for move in node.inputs))
        scratch = self._activation(node, node.effect.scratch_bytes + max(map(self.site.size_bytes, tensors)))
        return [scratch, *_labelled(node, steps), freed(scratch)]

    @staticmethod
    def _activation(node: Node, size_bytes: float) -> Allocation:
        return Allocation("activations", node.operator.component, round(size_bytes))


def _labelled(node: Node, steps: list[Step]) -> list[Step]:
    component = node.operator.component
    return [step._replace(component=component) if isinstance(step, Kernel) else step for step in steps]
