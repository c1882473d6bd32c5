"""A linear layer in independent blocks, as in DeepSeek-V4's grouped output projection."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dessim.scenarios.errors import Problem
from dessim.workloads.layout import Tensor
from dessim.workloads.mesh import divisors_near
from dessim.workloads.operators.base import Effect, Parameter
from dessim.workloads.operators.linear import Linear
from dessim.workloads.precision import is_narrow
from dessim.workloads.reshard import cast_kernel
from dessim.workloads.site import Site


@dataclass(frozen=True, kw_only=True)
class BlockDiagonal(Linear):
    """Each unit of its one output axis reads its own slice of the input. Ranks take whole blocks."""

    def apply(self, inputs: Sequence[Tensor], site: Site) -> Effect:
        (source,), (axis,) = inputs, self.features
        output, dtype = Tensor(self.features, source.length, source.layout), source.dtype
        blocks = site.width(output) // axis.size
        m, n, k = site.rows(source), axis.size, site.width(source) // blocks
        weight = Parameter(self.component, k, n, blocks)
        cast = [cast_kernel(f"{self.name} grad", output, dtype, site)] if is_narrow(dtype) else []
        return Effect(
            output,
            forward=[site.cost.gemm(self.name, m, n, k, blocks, dtype)],
            input_gradient=[*cast, site.cost.gemm(f"{self.name} dgrad", m, k, n, blocks, dtype)],
            weight_gradient=[site.cost.gemm(f"{self.name} wgrad", k, n, m, blocks, dtype)],
            parameters=[weight],
            resident_bytes=weight.elements * site.formats.copy_bytes(self.component),
            saves_inputs=True,
        )

    def check(self, site: Site) -> Iterator[Problem]:
        (name, count, _), tp = self.features[0], site.mesh.tp
        if count % tp:
            yield Problem("parallel.tp", f"{tp} does not divide the model's {count} {name}. {divisors_near(count, tp)}")
