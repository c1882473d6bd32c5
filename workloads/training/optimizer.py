"""The optimizer's state and its step."""

from collections.abc import Iterator

from dessim.sim.program import Allocation
from dessim.workloads.cost import CostModel
from dessim.workloads.steps import Step
from dessim.workloads.training.data_parallel import DataParallel

ADAMW_STATE_BYTES = 12  # an FP32 copy of the weight, and two moments


def state(replicas: DataParallel) -> Iterator[Allocation]:
    for bucket in replicas.buckets:
        for parameter in bucket.parameters:
            yield Allocation(
                "optimizer", parameter.component, round(parameter.elements * ADAMW_STATE_BYTES / bucket.shards)
            )


def update(replicas: DataParallel, cost: CostModel) -> list[Step]:
    """AdamW reads the gradient twice, for its norm and for the step, and rewrites the state and the weight."""
    owned = sum(bucket.elements / bucket.shards for bucket in replicas.buckets)
    moved = owned * (2 * replicas.gradient_bytes + 2 * ADAMW_STATE_BYTES + replicas.weight_bytes)
    cleared = sum(bucket.elements for bucket in replicas.buckets) * replicas.gradient_bytes
    kernels = cost.streaming("adamw", "optimizer", moved), cost.streaming("zero gradients", "optimizer", cleared)
    return [kernel._replace(component="optimizer") for kernel in kernels]
