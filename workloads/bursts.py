"""How long one kernel takes in a short burst, alone on its GPU."""

from typing import Literal, NamedTuple

from dessim.topology.gpu import Gpu
from dessim.workloads.precision import ACTIVATION_BYTES, BYTES


class Burst(NamedTuple):
    """`busy_s` scales with the clock or the memory; `latency_s` is the kernel's start and end."""

    busy_s: float
    latency_s: float
    bound: Literal["compute", "memory"]


class GemmWork(NamedTuple):
    """`groups` products of an m x k and a k x n matrix, in one kernel."""

    m: float
    n: float
    k: float
    groups: int = 1
    dtype: str = "bf16"
    result_bytes: float = ACTIVATION_BYTES  # moved for each element of the result; more where it is accumulated

    @property
    def flops(self) -> float:
        return 2 * self.groups * self.m * self.n * self.k

    @property
    def hbm_bytes(self) -> float:
        return self.groups * ((self.m + self.n) * self.k * BYTES[self.dtype] + self.m * self.n * self.result_bytes)

    def __str__(self) -> str:
        return (f"{self.groups} x " if self.groups > 1 else "") + f"[{self.m:.0f}, {self.n:.0f}, {self.k:.0f}]"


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


def gemm(gpu: Gpu, work: GemmWork) -> Burst:
    peak = gpu.peak_flops.get(work.dtype, gpu.peak_flops["bf16"])
    return _roofline(gpu, work.flops / peak / gpu.kernels.gemm_efficiency, work.hbm_bytes)


def attention(gpu: Gpu, work: AttentionWork, backward: bool) -> Burst:
    flops = work.flops * (2.5 if backward else 1)
    return _roofline(gpu, flops / gpu.peak_flops["bf16"] / gpu.kernels.attention_efficiency, work.hbm_bytes)


def streaming(gpu: Gpu, hbm_bytes: float) -> Burst:
    """A well-written kernel that only reads and writes memory."""
    return _roofline(gpu, 0, hbm_bytes)


def _roofline(gpu: Gpu, compute_s: float, hbm_bytes: float) -> Burst:
    compute_s /= gpu.compute_scale
    memory_s = hbm_bytes / (gpu.hbm_bandwidth * gpu.kernels.hbm_efficiency)
    return Burst(
        max(compute_s, memory_s), gpu.kernels.kernel_latency_s, "compute" if compute_s > memory_s else "memory"
    )
