"""Where the GPU waits for the host that launches its kernels."""

from dessim.sim.program import Kernel, to_ns
from dessim.workloads.site import Site
from dessim.workloads.steps import Exchange, Launch, Step


def with_launch_gaps(steps: list[Step], site: Site) -> list[Step]:
    """One layer's steps in one pass, with the time in which the GPU has nothing queued.

    The host runs ahead, so it shows only where a layer takes longer to issue than to run. In an MoE layer it must
    read the token counts before it can launch the experts, and loses its lead. CUDA graphs escape both.
    """
    stack, graphs = site.cost.stack, site.training.cuda_graphs
    if stack is None or site.cost.ideal or graphs == "full":
        return steps
    constants = stack.constants
    local_experts = site.experts // site.mesh.ep
    result: list[Step] = []
    for step in steps:
        if isinstance(step, Kernel) and step.component == "routed_experts" and site.moe.dispatcher != "mega":
            if step.name == "experts_up":
                result.append(_gap("routing stall", constants.routing_stall_s))
            if step.kind == "gemm":
                result.append(_gap("expert launches", constants.expert_launch_s * local_experts))
        result.append(step)
    kernels = [step for step in result if isinstance(step, Kernel)]
    launches = len({step.name for step in kernels if step.bound != "launch"})
    launches += len(
        {
            step.name if isinstance(step, Exchange) else step.exchange.name
            for step in steps
            if isinstance(step, Exchange | Launch)
        }
    )
    behind_s = launches * constants.launch_s - sum(kernel.duration_ns for kernel in kernels) / 1e9
    return [_gap("launch gap", behind_s), *result] if behind_s > 0 and graphs == "none" else result


def _gap(name: str, time_s: float) -> Kernel:
    return Kernel(name, "launch", to_ns(time_s), bound="launch", component="host")
