"""The scenario's `cluster` and `parallel`, from Megatron's arguments."""

import math
import re

from dessim.megatron.arguments import Arguments
from dessim.megatron.draft import Draft
from dessim.megatron.errors import UnreadableError
from dessim.megatron.stages import put_stages

DEFAULT_GPU = "h100-sxm"
_GPUS_PER_NODE = 8
_ZERO_BY_STRATEGY = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}
_CP_KINDS = {"p2p": "ring", "a2a": "ulysses", "a2a+p2p": "hybrid"}


def put_cluster(draft: Draft, args: Arguments, gpu: str | None, nodes: int | None, gpus_per_node: int | None) -> int:
    """The last three are the user's, and go before the file's. Returns the number of GPUs."""
    if gpu is None:
        draft.assumptions.append(f"the GPUs are {DEFAULT_GPU}; --gpu names another")
    per_node = gpus_per_node or args.gpus_per_node
    if per_node is None:
        per_node = math.gcd(args.gpus or 0, _GPUS_PER_NODE)
        draft.assumptions.append(f"{per_node} GPUs in a node; --gpus-per-node gives another number")
    nodes = nodes or _nodes(draft, args, per_node)
    draft.put("cluster.gpu", gpu or DEFAULT_GPU, "one of `dessim list gpus`")
    draft.put("cluster.nodes", nodes, f"{nodes * per_node} GPUs")
    draft.put("cluster.gpus_per_node", per_node, "--nproc-per-node")
    return nodes * per_node


def _nodes(draft: Draft, args: Arguments, per_node: int) -> int:
    tp, cp, pp = _degrees(args)
    replica = pp * math.lcm(tp * cp, math.prod(_expert_degrees(args)))
    fewest = math.lcm(replica, per_node) // per_node
    stated = args.gpus // per_node if args.gpus else args.nodes
    if stated and stated % fewest == 0:
        return stated
    reason = f"the file's {stated} cannot" if stated else "the file does not say"
    draft.assumptions.append(f"nodes: {fewest}, the fewest that hold this layout ({reason}); --nodes gives the number")
    return fewest


def _degrees(args: Arguments) -> tuple[int, int, int]:
    tp, cp, pp = (args.count(f"{axis}-parallel-size", 1) for axis in ("tensor-model", "context", "pipeline-model"))
    return tp, cp, pp


def _expert_degrees(args: Arguments) -> tuple[int, int]:
    if not args.whole("num-experts"):
        return 1, 1
    return args.count("expert-model-parallel-size", 1), args.count("expert-tensor-parallel-size", _degrees(args)[0])


def data_parallel_size(args: Arguments, gpus: int) -> int:
    return max(1, gpus // math.prod(_degrees(args)))


def put_parallel(draft: Draft, args: Arguments, gpus: int) -> None:
    tp, cp, pp = _degrees(args)
    draft.put("parallel.tp", tp, "--tensor-model-parallel-size")
    draft.put("parallel.pp", pp, "--pipeline-model-parallel-size")
    put_stages(draft, args, pp)
    if tp > 1:
        draft.put("parallel.sequence_parallel", args.has("sequence-parallel"), "--sequence-parallel")
    if cp > 1:
        _context(draft, args, cp)
    if args.whole("num-experts"):
        ep, etp = _expert_degrees(args)
        draft.put("parallel.ep", ep, "--expert-model-parallel-size")
        draft.put("parallel.etp", etp, "--expert-tensor-parallel-size, or else tp")
    if args.has("use-tp-pp-dp-mapping"):
        draft.put("parallel.order", "tp-cp-pp-dp", "--use-tp-pp-dp-mapping")
    draft.put("parallel.zero", _zero(args), "--use-distributed-optimizer, or FSDP's sharding strategy")
    if (instances := args.count("num-distributed-optimizer-instances", 1)) > 1:
        draft.put("parallel.shard_group", gpus // (tp * pp * instances), "--num-distributed-optimizer-instances")


def _context(draft: Draft, args: Arguments, cp: int) -> None:
    kind = re.split(r"[,\s]", args.text("cp-comm-type", "p2p"))[0].strip("[]'")
    draft.put("parallel.cp", cp, "--context-parallel-size")
    draft.put("parallel.cp_kind", _CP_KINDS.get(kind, "ring"), "--cp-comm-type")
    if kind not in _CP_KINDS:
        draft.unmodelled.append(f"--cp-comm-type {kind} (a ring stands in)")


def uses_fsdp(args: Arguments) -> bool:
    return args.has("use-megatron-fsdp", "use-custom-fsdp", "use-torch-fsdp2")


def _zero(args: Arguments) -> int:
    if args.has("use-torch-fsdp2"):
        return 2 if args.has("torch-fsdp2-no-reshard-after-forward") else 3
    if not uses_fsdp(args):
        sharded = args.has("use-distributed-optimizer", "use-layer-wise-distributed-optimizer")
        return int(sharded or args.text("optimizer") == "dist_muon")
    strategy = args.text("data-parallel-sharding-strategy", "optim_grads_params")
    if strategy not in _ZERO_BY_STRATEGY:
        raise UnreadableError(f"--data-parallel-sharding-strategy must be one of {', '.join(_ZERO_BY_STRATEGY)}.")
    return _ZERO_BY_STRATEGY[strategy]
