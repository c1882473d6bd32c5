"""Linear layers, split as in Megatron-LM (Shoeybi et al., 2019)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal

from dessim.scenarios.errors import Problem
from dessim.workloads.layout import Axis, Layout, Need, Placement, Tensor
from dessim.workloads.mesh import divisors_near
from dessim.workloads.operators.base import Effect, Operator, Parameter
from dessim.workloads.precision import ACTIVATION_BYTES, is_narrow
from dessim.workloads.reshard import cast_kernel
from dessim.workloads.site import Site
from dessim.workloads.steps import Step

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
        waves = site.load.waves if site.load and layout.at_experts else 1
        gemm = partial(site.cost.gemm, groups=groups, dtype=dtype, waves=waves)
        to_weight: list[Step] = []
        if self.bias:
            to_weight.append(site.cost.streaming(f"{self.name} bias grad", "add", site.size_bytes(output)))
        buffer_bytes = 2 * site.formats.gradient_bytes(self.component)  # read and written
        if site.cost.stack and not site.cost.stack.fuses_accumulation:
            moved = weight.elements * (ACTIVATION_BYTES + buffer_bytes)
            to_weight += [
                gemm(f"{self.name} wgrad", k, n, m),
                site.cost.streaming(f"{self.name} accumulate", "add", moved),
            ]
        else:
            to_weight.append(gemm(f"{self.name} wgrad", k, n, m, result_bytes=buffer_bytes))
        return Effect(
            output,
            forward=[gemm(self.name, m, n, k)],
            input_gradient=[*cast, gemm(f"{self.name} dgrad", m, k, n)],
            weight_gradient=to_weight,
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
