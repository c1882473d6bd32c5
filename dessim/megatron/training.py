"""The scenario's `training`, from Megatron's arguments."""

from dessim.megatron.arguments import Arguments
from dessim.megatron.draft import Draft
from dessim.megatron.parallel import data_parallel_size, uses_fsdp

_BF16 = ("bf16", "bfloat16")
_RECOMPUTED_PARTS = {
    "core_attn": "attention_core",
    "layernorm": "norm",
    "moe_act": "activation",
    "mlp": "mlp",
    "moe": "moe",
    "mla_up_proj": "mla_up_proj",
    "mhc": "residual_mix",
}


def put_training(draft: Draft, args: Arguments, gpus: int) -> None:
    _batch(draft, args, gpus)
    _precision(draft, args)
    _recompute(draft, args)
    _kernels(draft, args)
    _cuda_graphs(draft, args)
    _optimizer(draft, args)
    _overlap(draft, args)


def _batch(draft: Draft, args: Arguments, gpus: int) -> None:
    micro_batch = args.count("micro-batch-size")
    global_batch = args.count("global-batch-size", micro_batch * data_parallel_size(args, gpus))
    draft.put("training.seq_len", args.whole("encoder-seq-length") or args.count("seq-length"), "--seq-length")
    if args.has("decoder-num-layers"):
        draft.put("training.decoder_seq_len", args.count("decoder-seq-length"), "--decoder-seq-length")
    draft.put("training.micro_batch", micro_batch, "--micro-batch-size")
    draft.put("training.global_batch", global_batch, "--global-batch-size")


def _precision(draft: Draft, args: Arguments) -> None:
    half = "fp16" if args.has("fp16") else "bf16"
    if not args.has("fp16", "bf16"):
        draft.unmodelled.append("training in fp32, without --bf16 or --fp16 (bf16 stands in)")
    precision = {"base": half, "gradients": "fp32" if _has_fp32_gradients(args) else half}
    if args.has("fp4-format"):
        precision["base"] = "fp4"
    elif args.has("fp8-format", "fp8-hybrid", "fp8-e4m3"):
        precision["base"] = "mxfp8" if args.text("fp8-recipe") == "mxfp8" else "fp8"
    if args.text("exp-avg-dtype") in _BF16 and args.text("exp-avg-sq-dtype") in _BF16:
        precision["moments"] = "bf16"
    if args.has("activation-func-fp8-input-store"):
        precision["saved"] = "fp8"
    if args.text("moe-dispatch-fwd-dtype") == "mxfp8":
        precision["dispatch"] = "mxfp8"
    draft.put("training.precision", precision, "--bf16, --fp16, --fp8-*, --grad-reduce-in-bf16")


def _has_fp32_gradients(args: Arguments) -> bool:
    if args.has("grad-reduce-in-bf16") or args.text("main-grads-dtype") in _BF16:
        return False
    if uses_fsdp(args) and args.text("megatron-fsdp-main-grads-dtype") in _BF16:
        return False
    return args.has("accumulate-allreduce-grads-in-fp32") or not args.has("fp16")


def _recompute(draft: Draft, args: Arguments) -> None:
    granularity = "selective" if args.has("recompute-activations") else args.text("recompute-granularity")
    recompute: object = "none"
    if granularity == "full" or args.has("checkpoint-activations"):
        in_part = args.text("recompute-method") == "block"
        recompute = {"what": "full", "layers": args.whole("recompute-num-layers", 1)} if in_part else "full"
    else:
        modules = (args.words("recompute-modules") or ["core_attn"]) if granularity == "selective" else []
        modules += ["moe"] if args.has("moe-layer-recompute") else []
        draft.unmodelled += (f"--recompute-modules {name}" for name in modules if name not in _RECOMPUTED_PARTS)
        recompute = [part for name, part in _RECOMPUTED_PARTS.items() if name in modules] or "none"
    draft.put("training.recompute", recompute, "--recompute-*")


def _kernels(draft: Draft, args: Arguments) -> None:
    legacy = args.has("use-legacy-models")
    local = legacy or args.text("transformer-impl") == "local"
    if args.text("attention-backend") in ("unfused", "local") or (local and not args.has("use-flash-attn")):
        draft.put("training.attention", "unfused", "--attention-backend, --transformer-impl, --use-flash-attn")
    if legacy:
        draft.put("training.stack", "megatron-legacy", "--use-legacy-models")


def _cuda_graphs(draft: Draft, args: Arguments) -> None:
    implementation = args.text("cuda-graph-impl", "none")
    if implementation != "none" or args.has("enable-cuda-graph", "external-cuda-graph"):
        scope = args.words("cuda-graph-scope") + args.words("cuda-graph-modules")
        whole = "full_iteration" in (implementation, *scope) or not args.whole("num-experts")
        draft.put("training.cuda_graphs", "full" if whole else "partial", "--cuda-graph-*")
        if scope and not {"full", "full_iteration"} & set(scope):
            draft.unmodelled.append(f"CUDA graphs of {', '.join(scope)} alone (all but the routed experts stand in)")


def _optimizer(draft: Draft, args: Arguments) -> None:
    name = args.text("optimizer", "adam")
    if "muon" in name:
        draft.put("training.optimizer", "muon", "--optimizer")
        draft.put("training.muon_rounds", args.count("muon-num-ns-steps", 5), "--muon-num-ns-steps")
    elif name != "adam":
        draft.unmodelled.append(f"--optimizer {name} (AdamW stands in)")
    if args.has("optimizer-cpu-offload"):
        share = args.number("optimizer-offload-fraction", 1)
        draft.put("training.offload", {"optimizer": f"{100 * share:g}%"}, "--optimizer-cpu-offload")


def _overlap(draft: Draft, args: Arguments) -> None:
    # Megatron overlaps pipeline sends only in the interleaved schedule, and FSDP always overlaps.
    interleaved = draft.sections["parallel"].get("vpp", 1) != 1
    overlap = {
        "dp": args.has("overlap-grad-reduce") or uses_fsdp(args),
        "pp": interleaved and not args.has("no-overlap-p2p-communication"),
        "tp": args.has("tp-comm-overlap"),
        "ep": args.has("overlap-moe-expert-parallel-comm"),
    }
    if draft.sections["parallel"]["pp"] == 1:
        del overlap["pp"]
    draft.put("training.overlap", overlap, "--overlap-*, --tp-comm-overlap")
    if draft.sections["parallel"]["zero"] == 1 and overlap["dp"] and not args.has("overlap-param-gather"):
        draft.unmodelled.append("--overlap-grad-reduce without --overlap-param-gather (both overlap)")
