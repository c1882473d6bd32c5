"""Constants of collectives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkConstants:
    """How close collectives come to the links' rates."""

    nvlink_efficiency: float = 0.8
    nic_efficiency: float = 0.92
    pcie_efficiency: float = 0.8
    base_latency_s: float = 8e-6
    nvlink_hop_s: float = 1e-6
    nic_hop_s: float = 4e-6
    collective_sms: float = 16
    # What each of DeepEP's SMs delivers. Across nodes, half of them forward.
    dispatch_bytes_per_sm_s: float = 20e9
