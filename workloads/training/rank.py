"""One pipeline rank's program: its schedule, lowered to tasks."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dessim.scenarios import schema
from dessim.sim.program import Program, Task
from dessim.topology.collective import Collective, Group
from dessim.workloads.cost import CostModel
from dessim.workloads.mesh import Mesh
from dessim.workloads.schedules.actions import Action, Schedule
from dessim.workloads.steps import Exchange, Launch, Mark, Step, Wait
from dessim.workloads.training import optimizer
from dessim.workloads.training.assembly import Assembler, Fragment, Lane
from dessim.workloads.training.data_parallel import DataParallel
from dessim.workloads.training.pipeline import Messages, actions_of, boundary_of, direction_of, next_stage
from dessim.workloads.training.stages import Stage

_MESSAGES = {"forward": "activations", "backward": "gradients"}


@dataclass(frozen=True)
class Blueprint:
    """What the ranks of a job have in common."""

    mesh: Mesh
    parallel: schema.Parallel
    training: schema.Training
    cost: CostModel
    stages: list[Stage]
    schedule: Schedule
    messages: Messages
    everyone: Group
    ends: Group | None  # joins the first rank and the last, where they hold copies of a tied embedding


class Variant(NamedTuple):
    """All that an action's tasks depend on. The microbatch is not among it, and is set to 0."""

    action: Action
    target: int | None
    opens: bool  # the stage's first forward
    closes: bool  # the last action that adds to the stage's gradients


class RankBuilder:
    def __init__(self, blueprint: Blueprint, rank: int) -> None:
        self.job, self.rank = blueprint, rank
        actions = list(actions_of(blueprint.schedule, rank))
        self._opening = set({action.stage: action for action in reversed(actions) if action.kind == "F"}.values())
        self._closing = set({action.stage: action for action in actions if action.kind in "BW"}.values())
        self.held = sorted({action.stage for action in actions})
        self.units = [unit for stage in self.held for unit in blueprint.stages[stage].units]
        self.groups = blueprint.mesh.groups(rank) | {"everyone": blueprint.everyone}
        self.replicas = DataParallel(self.units, self.groups, blueprint.parallel.zero, blueprint.training)

    def build(self) -> Program:
        own = (held for unit in self.units for held in unit.passes.resident)
        resident = (*own, *self.replicas.resident(), *optimizer.state(self.replicas))
        program = Program(f"stage {self.rank}", resident=resident)
        arrivals = self._post_receives(program)
        launched: dict[Hashable, int] = {}
        fragments: dict[tuple[Variant, ...], Fragment] = {}
        self._outside(self.replicas.open_step()).append_to(program, launched, [-1])
        for slot in self.job.schedule[self.rank]:
            variants = tuple(map(self._variant, slot))
            if variants not in fragments:
                fragments[variants] = self._assemble(variants)
            for action in slot:
                key = direction_of(action), action.stage
                if (*key, action.microbatch) in arrivals:
                    launched[key] = arrivals[*key, action.microbatch]
            fragments[variants].append_to(program, launched, [action.microbatch for action in slot])
        self._outside(list(self._update())).append_to(program, launched, [-1])
        return program

    def _post_receives(self, program: Program) -> dict[tuple[str, int, int], int]:
        """A receive is always ready, so that a send starts as soon as its data is."""
        tasks: dict[tuple[int, str, int], Task] = {}
        arrivals: dict[tuple[str, int, int], int] = {}
        for source, action in self.job.messages.incoming[self.rank]:
            direction, stage = direction_of(action), next_stage(action)
            if (source, direction, stage) not in tasks:
                group = self.job.messages.group(source, self.rank, direction)
                receive = Collective("recv", self.job.stages[boundary_of(action)].message_bytes, group, "pp")
                tasks[source, direction, stage] = Task(
                    _MESSAGES[direction], f"pp {direction} from {source}", direction, collective=receive, stage=stage
                )
            index = program.add(tasks[source, direction, stage], microbatch=action.microbatch)
            arrivals[direction, stage, action.microbatch] = index
        return arrivals

    def _variant(self, action: Action) -> Variant:
        target = self.job.messages.target(action)
        return Variant(Action(action.stage, action.kind, 0), target, action in self._opening, action in self._closing)

    def _assemble(self, variants: tuple[Variant, ...]) -> Fragment:
        assembler = Assembler(self._bind)
        for number, variant in enumerate(variants):
            lane = Lane(number, variant.action.kind, variant.action.stage, direction_of(variant.action))
            assembler.feed(lane, self._steps(variant))
        return assembler.finish()

    def _outside(self, steps: list[Step]) -> Fragment:
        """Steps that belong to no microbatch."""
        assembler = Assembler(self._bind)
        assembler.feed(Lane(), steps)
        return assembler.finish()

    def _bind(self, exchange: Exchange) -> Collective:
        group = self.groups[exchange.group]
        return Collective(exchange.op, exchange.size_bytes, group, group.name)

    def _steps(self, variant: Variant) -> Iterator[Step]:
        action = variant.action
        units = self.job.stages[action.stage].units
        if action.kind != "W":
            yield Wait((direction_of(action), action.stage))
        for unit in units if action.kind == "F" else reversed(units):
            yield Mark(layer=unit.name)
            if variant.opens:
                yield from self.replicas.before_first_forward(unit)
            yield from unit.passes.steps[action.kind]
            if variant.closes:
                yield from self.replicas.after_last_backward(unit)
        if variant.target not in (None, self.rank):
            yield from self._send(action, variant.target)

    def _send(self, action: Action, target: int | None) -> Iterator[Step]:
        direction = direction_of(action)
        stream = f"pp {direction} to {target}"
        self.groups[stream] = self.job.messages.group(self.rank, target, direction)
        size_bytes = self.job.stages[boundary_of(action)].message_bytes
        yield Mark(layer="")
        yield Launch(stream, Exchange(_MESSAGES[direction], "send", stream, size_bytes))
        if not self.job.training.overlap.pp:
            yield Wait(stream)

    def _update(self) -> Iterator[Step]:
        replicas, last = self.replicas, len(self.job.stages) - 1
        if not any(unit.passes.parameters for stage in self.job.stages for unit in stage.units):
            return
        yield from replicas.before_update()
        yield Mark(layer="")
        parameters = [parameter for bucket in replicas.buckets for parameter in bucket.parameters]
        if self.job.mesh.tp > 1 and (partial := sum(each.elements for each in parameters if each.partial_over_tp)):
            yield Exchange("gradients of unsplit weights", "all_reduce", "tp", partial * replicas.gradient_bytes)
        if self.job.ends and {0, last} & {*self.held}:
            self.groups["ends"] = self.job.ends
            tied = sum(each.elements for each in parameters if each.shared_as)
            yield Exchange("gradients of tied embeddings", "all_reduce", "ends", tied * replicas.gradient_bytes)
        # Clipping needs the norm of all gradients, so no rank steps before the last has its own.
        yield Exchange("gradient norm", "barrier", "everyone", 0)
        yield from optimizer.update(replicas, self.job.cost)
        yield from replicas.after_update()
