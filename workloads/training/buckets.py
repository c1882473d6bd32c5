"""A rank's weights, in the buckets in which they are gathered, reduced and updated."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from dessim.sim.program import Allocation, Category
from dessim.workloads.operators.base import Parameter
from dessim.workloads.precision import BYTES, Formats
from dessim.workloads.training.groups import DENSE, EXPERTS
from dessim.workloads.training.stages import Stage


@dataclass(frozen=True, eq=False)
class Bucket:
    """One layer's dense weights, its routed experts', or a tied weight."""

    stage: int
    layer: str
    family: str
    tied_as: str
    parameters: list[Parameter]
    shards: int
    formats: Formats

    @cached_property
    def weights(self) -> list[Allocation]:
        """Unsharded."""
        return self.sized("weights", self._weight_bytes)

    @cached_property
    def gradients(self) -> list[Allocation]:
        """Unsharded."""
        return self.sized("gradients", lambda each: self.formats.gradient_bytes(each.component))

    def sized(self, category: Category, element_bytes: Callable[[Parameter], float]) -> list[Allocation]:
        sizes: dict[str, float] = {}
        for each in self.parameters:
            sizes[each.component] = sizes.get(each.component, 0) + each.elements * element_bytes(each)
        return [Allocation(category, component, round(size_bytes)) for component, size_bytes in sizes.items()]

    def _weight_bytes(self, parameter: Parameter) -> float:
        """Only matrices are kept in a narrow format."""
        return self.formats.weight_bytes(parameter.component) if is_matrix(parameter) else BYTES["bf16"]


def is_matrix(parameter: Parameter) -> bool:
    return min(parameter.rows, parameter.columns) > 1


def total_bytes(allocations: list[Allocation]) -> int:
    return sum(allocation.size_bytes for allocation in allocations)


def scaled(allocations: list[Allocation], share: float) -> list[Allocation]:
    return [allocation._replace(size_bytes=round(allocation.size_bytes * share)) for allocation in allocations]


def fill_buckets(
    stages: Mapping[int, Stage], shards: Mapping[str, int], formats: Formats
) -> dict[int, list[list[Bucket]]]:
    """The buckets that each unit of each stage uses. A rank's users of a tied weight share one bucket."""
    tied: dict[str, Bucket] = {}
    used: dict[int, list[list[Bucket]]] = {number: [] for number in stages}
    for number, stage in stages.items():
        for unit in stage.units:
            buckets = []
            for (family, name), parameters in _sorted_out(list(unit.passes.parameters)).items():
                bucket = Bucket(number, unit.name, family, name, parameters, shards[family], formats)
                buckets.append(tied.setdefault(name, bucket) if name else bucket)
            used[number].append(buckets)
    return used


def _sorted_out(parameters: list[Parameter]) -> dict[tuple[str, str], list[Parameter]]:
    """By family, and by the name under which they are tied."""
    kinds: dict[tuple[str, str], list[Parameter]] = {}
    for each in parameters:
        alike = kinds.setdefault((EXPERTS if each.component == "routed_experts" else DENSE, each.shared_as), [])
        if not (each.shared_as and alike):
            alike.append(each)
    return kinds
