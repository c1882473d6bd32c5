"""Routing by a hash of the token (Roller et al., 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass

from dessim.workloads.layout import Tensor
from dessim.workloads.operators.base import Effect
from dessim.workloads.operators.experts import TopK
from dessim.workloads.precision import BYTES
from dessim.workloads.site import Site

_INDEX_BYTES = 4


@dataclass(frozen=True, kw_only=True)
class HashedTopK(TopK):
    """Looks a token's experts up in a fixed table. The router's scores only weigh them, so the rest are not read."""

    vocab: int

    def apply(self, inputs: Sequence[Tensor], site: Site) -> Effect:
        moved = site.rows(inputs[0]) * site.top_k * (_INDEX_BYTES + 2 * BYTES["fp32"])
        forward, backward = self.kernels(site, inputs[0], moved, moved)
        table_bytes = self.vocab * site.top_k * _INDEX_BYTES
        return Effect(inputs[0], forward, backward, resident_bytes=table_bytes, saves_inputs=True)
