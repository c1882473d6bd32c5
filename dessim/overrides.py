"""A scenario's own values for the fitted constants."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import TypeVar

from dessim.scenarios.errors import Problem, nearest
from dessim.topology.constants.kernels import KernelConstants
from dessim.topology.constants.network import NetworkConstants
from dessim.topology.constants.sustained import SustainedConstants
from dessim.topology.gpu import Gpu
from dessim.workloads.stacks import Stack, StackConstants

Constants = TypeVar("Constants", KernelConstants, NetworkConstants, SustainedConstants, StackConstants)
NAMES = [
    each.name
    for kind in (KernelConstants, NetworkConstants, SustainedConstants, StackConstants)
    for each in fields(kind)
]
LEAST, MOST = 1e-6, 1e3  # of a constant that is neither a time nor a rate


def check_constants(given: Mapping[str, float]) -> Iterator[Problem]:
    for name, value in given.items():
        key, is_time = f"cluster.constants.{name}", name.endswith("_s") and "_per_" not in name
        if name not in NAMES:
            yield Problem(key, f"names no constant.{nearest(name, NAMES)}")
        elif is_time and value > MOST:
            yield Problem(key, f"is in seconds, and {value:g} is more than the limit of {MOST:g}.")
        elif not is_time and value < LEAST:
            yield Problem(key, f"must be at least {LEAST:g}.")


def tuned_gpu(gpu: Gpu, given: Mapping[str, float]) -> Gpu:
    return replace(
        gpu, kernels=_with(gpu.kernels, given), network=_with(gpu.network, given), sustained=_with(gpu.sustained, given)
    )


def tuned_stack(stack: Stack, given: Mapping[str, float]) -> Stack:
    return replace(stack, constants=_with(stack.constants, given))


def _with(constants: Constants, given: Mapping[str, float]) -> Constants:
    return replace(constants, **{each.name: given[each.name] for each in fields(constants) if each.name in given})
