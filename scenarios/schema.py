"""The keys of a scenario. Attributes are named as the keys are; None leaves a value to a preset or another key."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, PrivateAttr, ValidationInfo

from dessim.scenarios import limits
from dessim.scenarios.errors import Problem, nearest, shown
from dessim.scenarios.origin import Origin
from dessim.scenarios.section import Section, exactly_one, key
from dessim.scenarios.units import Duration, Fraction, Rate, Size
from dessim.scenarios.values import (
    Between,
    Choice,
    Context,
    Count,
    ExpertCount,
    Factor,
    GpuCount,
    GpuNumber,
    InputPath,
    LayerCount,
    Members,
    Name,
    Names,
    Positive,
    Ratio,
    Seed,
    Slowdown,
    Switch,
    Whole,
    as_list,
    exists,
    lower_case,
    preset_of,
    resolve_path,
)

COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all")

# The keys that each kind of fault and task needs, and for tasks those that it may also have.
_FAULT_NEEDS = {
    "gpu": ("slowdown",),
    "nic": ("bandwidth",),
    "nvlink": ("bandwidth",),
    "uplink": ("bandwidth",),
    "pcie": ("bandwidth",),
}
_TASK_NEEDS = {"send": ("from", "to"), **dict.fromkeys(("compute", "gemm", *COLLECTIVES), ("gpus",))}
_TASK_MAY_HAVE = {"gemm": ("dtype",)}

_RECOMPUTE_PARTS = ("full", "attention_core", "attention", "norm", "activation", "mlp", "moe")
_RECOMPUTE_SHORTHANDS: dict[str, list[str]] = {"none": [], "selective": ["attention_core"]}
_HINTED_TYPOS = 3  # a hint compares a name with every other, which is slow among many thousands


class Gpu(Section):
    """A GPU preset, with changes to it."""

    preset: Annotated[Name, preset_of("cluster.gpu")] = key("A name from `dessim list gpus`.")
    memory: Positive[Size] | None = key("Memory of one GPU.", None)
    hbm_bandwidth: Positive[Rate] | None = key("Memory bandwidth of one GPU.", None)
    compute_scale: Factor = key("Multiplies the preset's arithmetic rates.", 1)

    shorthand: ClassVar = {"type": ["string"]}

    @classmethod
    def expand(cls, value: object, context: Context) -> object:
        return {"preset": value}


class Nvlink(Section):
    """The fast links between neighbouring GPUs. Defaults come from the GPU preset."""

    bandwidth: Positive[Rate] | None = key("Rate of one GPU, per direction.", None)
    domain: GpuCount | None = key("How many consecutive GPUs are joined.", None)
    kind: Choice[Literal["switch", "mesh"]] | None = key("Through a switch, or by a link for each pair.", None)


class Nic(Section):
    """The network cards of a node. Defaults come from the GPU preset."""

    bandwidth: Positive[Rate] | None = key("Rate of one NIC, per direction.", None)
    per_node: GpuCount | None = key("NICs in a node; by default one for each GPU.", None)


class Pcie(Section):
    """Each GPU's link to host memory."""

    bandwidth: Positive[Rate] | None = key("Rate of one GPU, per direction; by default the preset's.", None)


class Fabric(Section):
    """The switches between nodes."""

    kind: Choice[Literal["rail", "fat-tree"]] = key("A leaf for each NIC position, or one for whole nodes.", "rail")
    nodes_per_leaf: GpuCount = key("How many consecutive nodes share a leaf switch.", 32)
    oversubscription: Ratio = key("A full leaf's NIC bandwidth over its uplinks', such as 4 or 4:1.", 1)


class Cluster(Section):
    """The hardware."""

    gpu: Gpu = key("A GPU preset's name, or a mapping that changes one.")
    nodes: GpuCount = key("Number of nodes.")
    gpus_per_node: GpuCount | None = key("GPUs in a node; by default the preset's.", None)
    nvlink: Nvlink = key("The fast links between neighbouring GPUs.", {})
    nic: Nic = key("The network cards of a node.", {})
    pcie: Pcie = key("Each GPU's link to host memory.", {})
    fabric: Fabric = key("The switches between nodes.", {})
    ideal: Switch = key("The textbook cluster: no latency or launch cost, and links at their full rate.", False)


class Timed(Section):
    """One layer's times and sizes for one microbatch, given directly."""

    forward: Duration = key("Time of the forward pass.")
    backward_input: Duration = key("Time to compute the gradient of the input.")
    backward_weight: Duration = key("Time to compute the gradient of the weights.")
    message: Size = key("Size of what passes between pipeline stages.", 0)
    saved: Size = key("Activations kept for the backward pass.", 0)
    weights: Size = key("Size of the weights.", 0)


class Model(Section):
    """A preset, a Hugging Face config, or a shape of your own. The other keys override a preset or config."""

    preset: Annotated[Name, preset_of("model")] | None = key("A name from `dessim list models`.", None)
    config: InputPath | None = key("A Hugging Face config.json, or its folder.", None)
    timed: Timed | None = key("Each layer's times and sizes, in place of its shape.", None)
    layers: LayerCount | None = key("Transformer layers.", None)
    hidden: Count | None = key("Width of the hidden state.", None)
    ffn_hidden: Count | None = key("Inner width of a dense MLP.", None)
    heads: Count | None = key("Attention heads.", None)
    kv_heads: Count | None = key("Key and value heads.", None)
    head_dim: Count | None = key("Width of one head.", None)
    vocab: Count | None = key("Tokens in the vocabulary.", None)
    gated_mlp: Switch | None = key("Whether an MLP has a gate, as SwiGLU does.", None)
    tied_embeddings: Switch | None = key("Whether the output layer reuses the embedding's weights.", None)
    norm: Choice[Literal["rms", "layer"]] | None = key("RMSNorm or LayerNorm.", None)
    bias: Switch | None = key("Whether linear layers have biases.", None)
    qkv_bias: Switch | None = key("Whether the query, key and value projections have biases.", None)
    qk_norm: Switch | None = key("Whether queries and keys are normalised.", None)
    dropout: Switch | None = key("Whether dropout is applied.", None)
    positions: Whole | None = key("Rows of a learned position table; 0 for none.", None)
    sliding_window: Whole | None = key("How many tokens attention looks back; 0 for all.", None)
    experts: ExpertCount | None = key("Routed experts in a layer; 0 for a dense model.", None)
    top_k: Count | None = key("Experts that each token visits.", None)
    expert_ffn_hidden: Count | None = key("Inner width of one expert.", None)
    encoder_layers: Whole | None = key("How many of the layers form an encoder.", None)
    dense_layers: Whole | None = key("Leading layers with a dense MLP in place of experts.", None)

    shorthand: ClassVar = {"type": ["string"]}

    @classmethod
    def expand(cls, value: object, context: Context) -> object:
        if not isinstance(value, str):
            return {"config" if isinstance(value, os.PathLike) else "preset": value}
        if not value or value.lower() in context.presets.get("model", ()):
            return {"preset": value}
        is_path = re.search(r"[/\\]|\.json$", value.lower()) or exists(resolve_path(value, context.folder))
        return {"config" if is_path else "preset": value}

    @classmethod
    def check_keys(cls, given: Mapping[str, Any]) -> Iterator[Problem]:
        if "preset" in given:
            yield from exactly_one(given, ("preset", "config"))


def _name_or_path(value: str, info: ValidationInfo) -> str:
    is_path = re.search(r"[/\\.]", value)
    return str(resolve_path(value, info.context.folder)) if is_path and info.context else value


class Parallel(Section):
    """How the job is spread over its GPUs. The degrees mean what they mean in Megatron-Core."""

    tp: GpuCount = key("Tensor-parallel degree.", 1)
    pp: GpuCount = key("Pipeline stages.", 1)
    vpp: LayerCount = key("Model chunks on each stage.", 1)
    cp: GpuCount = key("Context-parallel degree.", 1)
    ep: GpuCount = key("Expert-parallel degree.", 1)
    dp: GpuCount | None = key("Data-parallel degree. It follows from the others; if given, it must agree.", None)
    zero: Annotated[int, Between(0, 3)] = key(
        "ZeRO: 1 shards the optimizer, 2 the gradients too, 3 the weights too.", 1
    )
    shard_group: GpuCount | None = key("Shard within groups of this many replicas, and replicate across them.", None)
    sequence_parallel: Switch | None = key("Also split norms along the sequence; by default on where tp > 1.", None)
    cp_kind: Choice[Literal["ring", "ulysses", "hybrid"]] = key("How attention sees the whole sequence.", "ring")
    schedule: Annotated[Name, AfterValidator(_name_or_path)] = key(
        "A name from `dessim list schedules`, or the path of a PyTorch pipelining CSV.", "1f1b"
    )
    stage_layers: tuple[Whole, ...] | None = key("Layers in each chunk; by default dealt evenly.", None)
    layouts: dict[str, Choice[Literal["replicated", "seq", "features"]]] = key(
        "Operators whose output is pinned to a layout over the TP group.", {}
    )


Compute = Choice[Literal["bf16", "fp16", "fp8", "mxfp8", "fp4"]]
Gradients = Choice[Literal["fp32", "bf16", "fp16"]]


class ComponentPrecision(Section):
    """Number formats of one part of the model, where they differ from the rest."""

    compute: Compute | None = key("Format of its matrix products.", None)
    weights: Compute | None = key("Format of its weights, in place of the 16-bit copy.", None)
    gradients: Gradients | None = key("Format in which its gradients are kept and reduced.", None)


class Precision(Section):
    """Number formats."""

    base: Compute = key("Format of the layers' matrix products.", "bf16")
    gradients: Gradients = key("Format in which gradients are kept and reduced.", "fp32")
    moments: Choice[Literal["fp32", "bf16"]] = key("Format of the optimizer's moments.", "fp32")
    pipeline: Compute = key("Format of activations and their gradients between stages.", "bf16")
    attention: ComponentPrecision = key("Formats of the attention projections.", {})
    shared_experts: ComponentPrecision = key("Formats of the shared experts.", {})
    routed_experts: ComponentPrecision = key("Formats of the routed experts.", {})

    shorthand: ClassVar = {"type": ["string"], "examples": ["bf16", "fp16", "fp8", "mxfp8", "fp4"]}

    @classmethod
    def expand(cls, value: object, context: Context) -> object:
        return {"base": value}


def _recomputed_parts(value: Any) -> list[str]:
    parts: list[str] = []
    for word in map(lower_case, as_list(value)):
        known = [*_RECOMPUTE_SHORTHANDS, *_RECOMPUTE_PARTS]
        if not isinstance(word, str) or word not in known:
            raise ValueError(f"cannot recompute {shown(word)}.{nearest(str(word), known)}")
        parts += _RECOMPUTE_SHORTHANDS.get(word, [word])
    return list(dict.fromkeys(parts))


class Recompute(Section):
    """What the backward pass computes again in place of keeping it."""

    what: Annotated[tuple[str, ...], BeforeValidator(_recomputed_parts, str | list[str])] = key(
        "none, full, selective (the attention core), or a list of parts.", "none"
    )
    layers: Whole | None = key("How many layers of each chunk, from its first; by default all.", None)

    shorthand: ClassVar = {
        "type": ["string", "array"],
        "items": {"type": "string"},
        "examples": ["none", "full", "selective"],
    }

    @classmethod
    def expand(cls, value: object, context: Context) -> object:
        return {"what": value}


class Overlap(Section):
    """What is issued beside compute. How much of it is hidden is a result."""

    dp: Switch = key("Gradient reductions and parameter gathers.", True)
    pp: Switch = key("Pipeline sends.", True)
    tp: Switch = key("Tensor-parallel collectives, in pieces beside their GEMMs.", False)


class Offload(Section):
    """What is kept in host memory, and crosses PCIe every step."""

    optimizer: Fraction = key("The share of the optimizer's state.", 0)
    activations: Fraction = key("The share of the activations that are saved for the backward pass.", 0)


class Training(Section):
    """The batch, and how it is computed."""

    seq_len: Count | None = key("Tokens in a sequence. A timed model needs none.", None)
    decoder_seq_len: Count | None = key("Tokens that the decoder of an encoder-decoder model sees.", None)
    micro_batch: Count = key("Sequences in a microbatch.", 1)
    global_batch: Count = key("Sequences in a step, over all GPUs.")
    precision: Precision = key("A number format, or a mapping of formats by use.", {})
    recompute: Recompute = key("What the backward pass computes again.", {})
    attention: Choice[Literal["flash", "unfused"]] = key("The attention kernel.", "flash")
    optimizer: Choice[Literal["adamw", "muon"]] = key("The optimizer.", "adamw")
    muon_rounds: Annotated[int, Between(1, 100)] = key("Newton-Schulz rounds of Muon.", 5)
    overlap: Overlap = key("What is issued beside compute.", {})
    offload: Offload = key("What is kept in host memory.", {})


def _check_kind(
    given: Mapping[str, Any], needs: Mapping[str, tuple[str, ...]], may_have: Mapping[str, tuple[str, ...]]
) -> Iterator[Problem]:
    """For a section where one key says what it is, and so which other keys belong in it."""
    kinds = [name for name in given if name in needs]
    if len(kinds) != 1:
        yield from exactly_one(given, needs)
        return
    kind = kinds[0]
    yield from (Problem(name, f"is required with {kind}.") for name in needs[kind] if name not in given)
    own = needs[kind] + may_have.get(kind, ())
    foreign = set().union(*needs.values(), *may_have.values()).difference(own)
    for name in given:
        if name in foreign:
            yield Problem(name, f"does not apply to {kind}, which takes {' and '.join(own)}.")


class Fault(Section):
    """Slow GPUs or weakened links, for the whole step."""

    gpu: Members | None = key("GPUs that compute slowly.", None)
    nic: Members | None = key("NICs that are weakened.", None)
    nvlink: Members | None = key("GPUs whose NVLink is weakened.", None)
    pcie: Members | None = key("GPUs whose PCIe link is weakened.", None)
    uplink: Members | None = key("Leaf switches whose uplinks are weakened.", None)
    slowdown: Slowdown | None = key("How many times as long compute takes.", None)
    bandwidth: Fraction | None = key("The share of the link's rate that is left, in both directions.", None)

    @classmethod
    def check_keys(cls, given: Mapping[str, Any]) -> Iterator[Problem]:
        return _check_kind(given, _FAULT_NEEDS, {})


def _three_sizes(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise ValueError("expected three sizes [m, n, k], such as [8192, 4096, 4096].")
    return value


class Task(Section):
    """One transfer or piece of compute. A collective's size is the largest buffer on one rank."""

    name: Name = key("What results and other tasks call it.")
    send: Size | None = key("Size of a transfer between two GPUs.", None)
    compute: Duration | None = key("Time of compute on a healthy GPU.", None)
    gemm: Annotated[tuple[Count, Count, Count], BeforeValidator(_three_sizes)] | None = key("Sizes m, n and k.", None)
    all_reduce: Size | None = key("Size of an all-reduce.", None)
    all_gather: Size | None = key("Size of an all-gather.", None)
    reduce_scatter: Size | None = key("Size of a reduce-scatter.", None)
    all_to_all: Size | None = key("Size of an all-to-all.", None)
    from_: GpuNumber | None = key("The GPU that sends.", None, alias="from")
    to: GpuNumber | None = key("The GPU that receives.", None)
    gpus: Members | None = key("The GPUs that take part.", None)
    dtype: Choice[Literal["bf16", "fp16", "fp8"]] = key("Number format of a gemm.", "bf16")
    at: Duration = key("The earliest time at which it starts.", 0)
    after: Names = key("Tasks that must first end on all their GPUs.", [])
    stream: Name | None = key("On each GPU, tasks on one stream run in file order.", None)

    @property
    def op(self) -> str:
        """`send`, `compute`, `gemm`, or a collective's name."""
        return next(op for op in _TASK_NEEDS if getattr(self, op) is not None)

    @property
    def size_bytes(self) -> float:
        """The size of a send or collective, and 0 for compute."""
        return 0.0 if self.op in ("compute", "gemm") else float(getattr(self, self.op))

    @classmethod
    def check_keys(cls, given: Mapping[str, Any]) -> Iterator[Problem]:
        return _check_kind(given, _TASK_NEEDS, _TASK_MAY_HAVE)

    def check_values(self) -> Iterator[Problem]:
        if self.send is not None and self.from_ == self.to:
            yield Problem("to", f"GPU {self.to} cannot send to itself.")


def _at_most(limit: int) -> BeforeValidator:
    """Refuses a long list before its items are checked."""

    def check(value: object) -> object:
        if isinstance(value, list | tuple) and len(value) > limit:
            raise ValueError(f"has {len(value):,} items; the limit is {limit:,}.")
        return value

    return BeforeValidator(check)


class Scenario(Section):
    """A cluster and the job that runs on it."""

    version: Annotated[int, Between(1, 1)] = key("Version of the file format.", 1)
    seed: Seed = key("Seed of every random choice.", 0)
    cluster: Cluster = key("The hardware.")
    model: Model | None = key("A preset's name, the path of a Hugging Face config, or a mapping.", None)
    parallel: Parallel = key("How the job is spread over its GPUs.", {})
    training: Training | None = key("The batch, and how it is computed. Required with a model.", None)
    faults: Annotated[tuple[Fault, ...], _at_most(limits.FAULTS)] = key("Slow GPUs and weakened links.", [])
    tasks: Annotated[tuple[Task, ...], _at_most(limits.TASKS)] | None = key("Work in place of a model.", None)

    _origin: Origin = PrivateAttr()

    @classmethod
    def check_keys(cls, given: Mapping[str, Any]) -> Iterator[Problem]:
        yield from exactly_one(given, ("model", "tasks"))
        model, training = given.get("model"), given.get("training")
        if model is None:
            return
        is_timed = isinstance(model, Mapping) and model.get("timed") is not None
        if training is None:
            yield Problem("training", "is required with a model, such as {seq_len: 4096, global_batch: 64}.")
        elif isinstance(training, Mapping) and training.get("seq_len") is None and not is_timed:
            yield Problem("training.seq_len", "is required.")

    def check_values(self) -> Iterator[Problem]:
        if self.tasks is not None:
            yield from _check_task_names(self.tasks)


def _check_task_names(tasks: tuple[Task, ...]) -> Iterator[Problem]:
    if not tasks:
        yield Problem("tasks", "is empty; list at least one task.")
    first: dict[str, int] = {}
    for index, task in enumerate(tasks):
        if first.setdefault(task.name, index) != index:
            yield Problem(f"tasks[{index}].name", f"{shown(task.name)} already names tasks[{first[task.name]}].")
    unknown = ((index, name) for index, task in enumerate(tasks) for name in task.after if name not in first)
    for count, (index, name) in enumerate(unknown):
        hint = nearest(name, first) if count < _HINTED_TYPOS else ""
        yield Problem(f"tasks[{index}].after", f"no task is named {shown(name)}.{hint}")
