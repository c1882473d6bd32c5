"""How long a kernel takes: its work and the GPU in, nanoseconds out."""

from dataclasses import dataclass

from dessim.sim.program import Kernel, to_ns
from dessim.topology.gpu import Gpu
from dessim.workloads.precision import ACTIVATION_BYTES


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

    def attention(self, name: str, flops: float, hbm_bytes: float, shape: str) -> Kernel:
        return self._roofline(name, "attention", flops, self.gpu.kernels.attention_efficiency, hbm_bytes, shape)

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
