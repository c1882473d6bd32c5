"""Keep the replicas of a rank's weights in step: gradient reduction, and under ZeRO the parameter gather.

A bucket is one layer's dense weights, or its routed experts'.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dessim.scenarios import schema
from dessim.sim.program import Allocation
from dessim.topology.collective import Group
from dessim.workloads.operators.base import Parameter
from dessim.workloads.precision import BYTES
from dessim.workloads.steps import Exchange, Launch, Mark, Step, Wait
from dessim.workloads.training.stages import Unit


@dataclass(frozen=True)
class Bucket:
    unit: str
    group: str
    parameters: list[Parameter]
    replicas: int
    shards: int  # of the optimizer's state

    @property
    def elements(self) -> int:
        return sum(parameter.elements for parameter in self.parameters)


class DataParallel:
    def __init__(self, units: list[Unit], groups: Mapping[str, Group], zero: int, training: schema.Training) -> None:
        self.overlap = training.overlap.dp
        self.weight_bytes, self.gradient_bytes = BYTES[training.precision.base], BYTES[training.precision.gradients]
        self._buckets = {unit.name: list[Bucket]() for unit in units}
        for name, group, parameters in _own_parameters(units):
            replicas = groups[group].ranks
            self._buckets[name].append(Bucket(name, group, parameters, replicas, replicas if zero else 1))
        self.buckets = [bucket for buckets in self._buckets.values() for bucket in buckets]

    def resident(self) -> Iterator[Allocation]:
        for bucket in self.buckets:
            for parameter in bucket.parameters:
                yield Allocation("weights", parameter.component, round(parameter.elements * self.weight_bytes))
                yield Allocation("gradients", parameter.component, round(parameter.elements * self.gradient_bytes))

    def open_step(self) -> list[Step]:
        """Overlapped, the gather of the weights that the last step updated runs beside the first forward pass."""
        return self._gathers() if self.overlap else []

    def before_first_forward(self, unit: Unit) -> list[Step]:
        gathered = (bucket for bucket in self._buckets[unit.name] if bucket.shards > 1 and self.overlap)
        return [Wait(("weights", bucket.unit, bucket.group)) for bucket in gathered]

    def after_last_backward(self, unit: Unit) -> list[Step]:
        return self._reductions(self._buckets[unit.name]) if self.overlap else []

    def before_update(self) -> list[Step]:
        launches = [] if self.overlap else self._reductions(self.buckets[::-1])
        return [*launches, *(Wait(("gradients", group)) for group in self._groups())]

    def after_update(self) -> list[Step]:
        if self.overlap:
            return []
        return [*self._gathers(), *(Wait(("weights", bucket.unit, bucket.group)) for bucket in self.buckets)]

    def _groups(self) -> list[str]:
        return list(dict.fromkeys(bucket.group for bucket in self.buckets))

    def _gathers(self) -> list[Step]:
        steps: list[Step] = []
        for bucket in self.buckets:
            if bucket.shards > 1:
                gather = Exchange("weights", "all_gather", bucket.group, bucket.elements * self.weight_bytes)
                steps += [Mark(layer=bucket.unit), Launch(("weights", bucket.unit, bucket.group), gather)]
        return steps

    def _reductions(self, buckets: list[Bucket]) -> list[Step]:
        steps: list[Step] = []
        for bucket in buckets:
            if bucket.replicas > 1:
                size_bytes = bucket.elements * self.gradient_bytes
                reduce = Exchange(
                    "gradients", "reduce_scatter" if bucket.shards > 1 else "all_reduce", bucket.group, size_bytes
                )
                steps += [Mark(layer=bucket.unit), Launch(("gradients", bucket.group), reduce)]
        return steps


def _own_parameters(units: list[Unit]) -> Iterator[tuple[str, str, list[Parameter]]]:
    """Each unit's parameters by group. A shared weight belongs to its first user, whose backward comes last."""
    seen = {""}
    for unit in units:
        by_group: dict[str, list[Parameter]] = {}
        for parameter in unit.passes.parameters:
            if not parameter.shared_as or parameter.shared_as not in seen:
                seen.add(parameter.shared_as)
                group = "dp experts" if parameter.component == "routed_experts" else "dp"
                by_group.setdefault(group, []).append(parameter)
        yield from ((unit.name, group, parameters) for group, parameters in by_group.items())
