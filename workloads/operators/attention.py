"""The attention core: scores, softmax and the weighted sum of values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from dessim.workloads.layout import Axis, Layout, Need, Tensor
from dessim.workloads.operators.base import Effect, Operator
from dessim.workloads.precision import ACTIVATION_BYTES
from dessim.workloads.site import Site

FLASH_BACKWARD = 2.5  # times the forward's FLOPs: it computes the scores again (Dao, FlashAttention-2)


@dataclass(frozen=True, kw_only=True)
class Attention(Operator):
    """Its inputs hold the queries, keys and values between them. Each rank takes whole heads."""

    kind: ClassVar[str] = "attention"

    heads: int
    kv_heads: int
    key_dim: int
    value_dim: int
    window: int = 0
    dropout: bool = False

    def need(self, given: Layout, site: Site) -> Need:
        return Need(Layout("features"))

    def keys_per_query(self, length: int) -> float:
        """The mean number of keys that a query reads."""
        reach = min(self.window or length, length)
        return reach - reach**2 / (2 * length)

    def apply(self, inputs: Sequence[Tensor], site: Site) -> Effect:
        output = Tensor((Axis("heads", self.heads, self.value_dim),), inputs[0].length, inputs[0].layout)
        if site.training.attention == "unfused":
            return self._unfused(output, site)
        return self._flash(inputs, output, site)

    def _flash(self, inputs: Sequence[Tensor], output: Tensor, site: Site) -> Effect:
        queries = site.elements(output) / self.value_dim
        flops = 2 * queries * self.keys_per_query(output.length) * (self.key_dim + self.value_dim)
        hbm_bytes = sum(map(site.size_bytes, (*inputs, output)))
        shape = (
            f"[{site.training.micro_batch}, {output.length}, {site.width(output) // self.value_dim}, {self.key_dim}]"
        )
        backward = site.cost.attention(f"{self.name} grad", FLASH_BACKWARD * flops, 2 * hbm_bytes, shape)
        return Effect(
            output,
            forward=[site.cost.attention(self.name, flops, hbm_bytes, shape)],
            input_gradient=[backward._replace(flops=2 * flops)],
            saves_inputs=True,
            saves_output=True,
            saves_bytes=4 * queries,
        )

    def _unfused(self, output: Tensor, site: Site) -> Effect:
        """Every score is computed, masked or not, and passes through memory."""
        cost, length = site.cost, output.length
        heads = site.training.micro_batch * site.width(output) // self.value_dim
        scores = heads * length**2
        score_bytes = scores * ACTIVATION_BYTES
        dropout_bytes = (2 * score_bytes + scores) * self.dropout
        scoring = cost.gemm("scores", length, length, self.key_dim, heads)
        mixing = cost.gemm("context", length, self.value_dim, length, heads)
        return Effect(
            output,
            forward=[scoring, cost.streaming("softmax", "softmax", 2 * score_bytes + dropout_bytes), mixing],
            input_gradient=[
                cost.gemm("context dgrad", length, length, self.value_dim, heads),
                mixing._replace(name="values grad"),
                cost.streaming("softmax grad", "softmax", 3 * score_bytes + dropout_bytes),
                cost.gemm("scores dgrad", length, self.key_dim, length, 2 * heads),
            ],
            saves_inputs=True,
            saves_bytes=score_bytes + (score_bytes + scores) * self.dropout,
            scratch_bytes=score_bytes,
        )
