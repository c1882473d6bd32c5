"""GPU presets. Each is one data file in `gpus/`."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from dessim.scenarios.units import parse_rate, parse_size

PRESETS = Path(__file__).with_name("gpus")


@dataclass(frozen=True)
class KernelConstants:
    """How close kernels come to the GPU's peaks."""

    gemm_efficiency: float = 0.7
    attention_efficiency: float = 0.55
    hbm_efficiency: float = 0.8
    kernel_latency_s: float = 4e-6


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


@dataclass(frozen=True, eq=False)
class Gpu:
    """A GPU and the node that it usually comes in. Rates are per second, and per direction on links."""

    name: str
    description: str
    peak_flops: dict[str, float]  # dense, by type
    memory_bytes: float
    hbm_bandwidth: float
    sms: int
    gpus_per_node: int
    nvlink_bandwidth: float
    rack_domain: int | None  # the NVLink domain, where it spans nodes
    mesh: bool
    nic_bandwidth: float
    pcie_bandwidth: float  # to host memory
    unverified: tuple[str, ...] = ()  # figures with no good source
    compute_scale: float = 1.0
    kernels: KernelConstants = field(default_factory=KernelConstants)
    network: NetworkConstants = field(default_factory=NetworkConstants)


def gpu_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def read_data(path: Path) -> dict[str, Any]:
    """One of the package's own YAML files."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load(path.read_bytes(), loader))


@cache
def load_gpu(name: str) -> Gpu:
    data = read_data(PRESETS / f"{name}.yaml")
    return Gpu(
        name=name,
        description=data["description"],
        peak_flops={dtype: tflops * 1e12 for dtype, tflops in data["peak_tflops"].items()},
        memory_bytes=parse_size(data["memory"]),
        hbm_bandwidth=parse_rate(data["hbm_bandwidth"]),
        sms=data["sms"],
        gpus_per_node=data["gpus_per_node"],
        nvlink_bandwidth=parse_rate(data["nvlink"]["bandwidth"]),
        rack_domain=data["nvlink"].get("domain"),
        mesh=data["nvlink"].get("kind") == "mesh",
        nic_bandwidth=parse_rate(data["nic"]),
        pcie_bandwidth=parse_rate(data["pcie"]),
        unverified=tuple(data.get("unverified", ())),
    )
