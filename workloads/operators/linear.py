"""Linear layers, split as in Megatron-LM (Shoeybi et al., 2019)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from dessim.scenarios.errors import Problem
from dessim.workloads.layout import Axis, Layout, Need, Placement, Tensor
from dessim.workloads.mesh import divisors_near
from dessim.workloads.operators.base import Effect, Operator, Parameter
from dessim.workloads.precision import is_narrow
from dessim.workloads.reshard import cast_kernel
from dessim.workloads.site import Site

_MAY_REPEAT = ("keys", "values")  # with fewer of these heads than ranks, each rank holds a whole one
_GIVES: dict[str, Placement] = {"column": "features", "row": "partial"}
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
        dtype = site.formats.compute(self.component)
        if self.split == "whole":
            return Need(Layout(given.tp) if given.tp in ("seq", "replicated") else site.residual, dtype=dtype)
        if self.split == "row":
            return Need(Layout("features", given.at_experts), dtype=dtype)
        return Need(Layout("replicated", given.at_experts), partial_gradient=not given.at_experts, dtype=dtype)

    def apply(self, inputs: Sequence[Tensor], site: Site) -> Effect:
        (source,) = inputs
        layout = replace(source.layout, tp=_GIVES.get(self.split, source.layout.tp))
        output, dtype = Tensor(self.features, source.length, layout), source.dtype
        groups = site.experts // site.mesh.ep if layout.at_experts else 1
        m, n, k = site.rows(source) / groups, site.width(output), site.width(source)
        split = self.split != "whole" and not layout.at_experts
        weight = Parameter(self.component, k, n, groups, layout.tp == "seq", split, self.shared_as)
        bias = Parameter(self.component, n * self.bias, 1, groups, layout.tp == "seq")
        cast = [cast_kernel(f"{self.name} grad", output, dtype, site)] if is_narrow(dtype) else []
        return Effect(
            output,
            forward=[site.cost.gemm(self.name, m, n, k, groups, dtype)],
            input_gradient=[*cast, site.cost.gemm(f"{self.name} dgrad", m, k, n, groups, dtype)],
            weight_gradient=[site.cost.gemm(f"{self.name} wgrad", k, n, m, groups, dtype)],
            parameters=[weight, bias] if self.bias else [weight],
            resident_bytes=weight.elements * site.formats.copy_bytes(self.component),
            saves_inputs=True,
        )

    def check(self, site: Site) -> Iterator[Problem]:
        key, tp = ("etp", site.mesh.etp) if self.component == "routed_experts" else ("tp", site.mesh.tp)
        if self.split != "column":
            return
        for name, count, _ in self.features:
            if count % tp and name not in _PADDED and (name not in _MAY_REPEAT or tp % count):
                what = "KV heads" if name in _MAY_REPEAT else name
                yield Problem(
                    f"parallel.{key}", f"{tp} does not divide the model's {count} {what}. {divisors_near(count, tp)}"
                )
