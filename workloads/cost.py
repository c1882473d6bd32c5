"""How long a kernel takes: its work and the GPU in, nanoseconds out."""

from dataclasses import dataclass
from typing import NamedTuple

from dessim.sim.program import Kernel, to_ns
from dessim.topology.gpu import Gpu
from dessim.workloads.precision import ACTIVATION_BYTES


class AttentionWork(NamedTuple):
    """One flash attention kernel. Each of `length` queries of each head reads `keys` keys on average."""

    batch: int
    heads: int
    kv_heads: int
    length: float
    keys: float
    key_dim: int
    value_dim: int

    @property
    def flops(self) -> float:
        return 2 * self.batch * self.heads * self.length * self.keys * (self.key_dim + self.value_dim)

    @property
    def hbm_bytes(self) -> float:
        width = (self.heads + self.kv_heads) * (self.key_dim + self.value_dim)
        return self.batch * self.length * width * ACTIVATION_BYTES

    def __str__(self) -> str:
        return f"[{self.batch}, {self.length:.0f}, {self.heads}, {self.key_dim}]"


@dataclass(frozen=True)
class CostModel:
    gpu: Gpu
    ideal: bool

    def gemm(self, name: str, m: float, n: float, k: float, groups: int = 1, dtype: str = "bf16") -> Kernel:
        """`groups` products of an m x k and a k x n matrix."""
        flops = 2 * groups * m * n * k
        hbm_bytes = groups * (m * k + k * n + m * n) * ACTIVATION_BYTES
        shape = (f"{groups} x " if groups > 1 else "") + f"[{m:.0f}, {n:.0f}, {k:.0f}]"
        peaks = self.gpu.peak_flops
        speed = self.gpu.kernels.gemm_efficiency * peaks.get(dtype, peaks["bf16"]) / peaks["bf16"]
        return self._roofline(name, "gemm", flops, speed, hbm_bytes, shape)

    def attention(self, name: str, work: AttentionWork, backward: bool = False) -> Kernel:
        # The backward computes the scores again: 2.5 times the forward's FLOPs, of which 2 are the model's.
        efficiency = self.gpu.kernels.attention_efficiency * (2 / 2.5 if backward else 1)
        flops, hbm_bytes = work.flops * (1 + backward), work.hbm_bytes * (1 + backward)
        return self._roofline(name, "attention", flops, efficiency, hbm_bytes, str(work))

    def streaming(self, name: str, kind: str, hbm_bytes: float, shape: str = "") -> Kernel:
        """A kernel that only reads and writes memory."""
        return self._roofline(name, kind, 0, 1, hbm_bytes, shape)

    def _roofline(self, name: str, kind: str, flops: float, efficiency: float, hbm_bytes: float, shape: str) -> Kernel:
        gpu = self.gpu
        compute_s = flops / (gpu.peak_flops["bf16"] * gpu.compute_scale * efficiency)
        memory_s = hbm_bytes / (gpu.hbm_bandwidth * gpu.kernels.hbm_efficiency)
        time_s = max(compute_s, memory_s) + (0 if self.ideal else gpu.kernels.kernel_latency_s)
        return Kernel(
            name, kind, to_ns(time_s), flops, hbm_bytes, "compute" if compute_s > memory_s else "memory", shape
        )
