"""Linear layers, split as in Megatron-LM (Shoeybi et al., 2019)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from dessim.scenarios.errors import Problem
from dessim.workloads.layout import Axis, Layout, Need, Tensor
from dessim.workloads.mesh import divisors_near
from dessim.workloads.operators.base import Effect, Operator, Parameter
from dessim.workloads.site import Site

_MAY_REPEAT = ("keys", "values")  # with fewer of these heads than ranks, each rank holds a whole one
_PADDED = ("vocab",)


@dataclass(frozen=True, kw_only=True)
class Linear(Operator):
    """`column` splits the outputs, `row` the inputs; a `whole` weight is on every rank, which splits the tokens."""

    kind: ClassVar[str] = "linear"

    features: tuple[Axis, ...]
    split: Literal["column", "row", "whole"]
    bias: bool = False
    shared_as: str = ""

    def need(self, given: Layout, site: Site) -> Need:
        if self.split == "whole":
            return Need(given if given.tp in ("seq", "replicated") else site.residual)
        if self.split == "row":
            return Need(Layout("features", given.at_experts))
        return Need(Layout("replicated", given.at_experts), partial_gradient=not given.at_experts)

    def apply(self, inputs: Sequence[Tensor], site: Site) -> Effect:
        (source,) = inputs
        placement = {"column": "features", "row": "partial"}.get(self.split, source.layout.tp)
        output = Tensor(self.features, source.length, Layout(placement, source.layout.at_experts))  # type: ignore[arg-type]
        groups = site.experts // site.mesh.ep if source.layout.at_experts else 1
        m, n, k = site.rows(source) / groups, site.width(output), site.width(source)
        partial = source.layout.tp == "seq"
        parameters = [Parameter(self.component, k, n, groups, partial, self.shared_as)]
        if self.bias:
            parameters.append(Parameter(self.component, n, 1, groups, partial))
        return Effect(
            output,
            forward=[site.cost.gemm(self.name, m, n, k, groups)],
            input_gradient=[site.cost.gemm(f"{self.name} dgrad", m, k, n, groups)],
            weight_gradient=[site.cost.gemm(f"{self.name} wgrad", k, n, m, groups)],
            parameters=parameters,
            saves_inputs=True,
        )

    def check(self, site: Site) -> Iterator[Problem]:
        tp = site.mesh.tp
        if self.split != "column" or self.component == "routed_experts":
            return
        for name, count, _ in self.features:
            if count % tp and name not in _PADDED and (name not in _MAY_REPEAT or tp % count):
                what = "KV heads" if name in _MAY_REPEAT else name
                yield Problem(
                    "parallel.tp", f"{tp} does not divide the model's {count} {what}. {divisors_near(count, tp)}"
                )
