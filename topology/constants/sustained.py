"""Constants of kernels in the middle of a training run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SustainedConstants:
    """A GPU under constant load runs into its power limit. These are speeds relative to a short burst."""

    sustained_gemm: float = 1.0
    sustained_narrow_gemm: float = 1.0  # FP8 and below
    sustained_attention: float = 1.0
    flash2_speed: float = 1.0  # of FlashAttention-2, which does not use what is new since the A100
