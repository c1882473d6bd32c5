"""Constants of single kernels in short bursts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KernelConstants:
    """How close kernels come to the GPU's peaks."""

    gemm_efficiency: float = 0.7
    attention_efficiency: float = 0.55
    hbm_efficiency: float = 0.8
    kernel_latency_s: float = 4e-6
