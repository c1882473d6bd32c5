"""The scenario's `model` and `moe`, from Megatron's arguments."""

from dessim.megatron.arguments import Arguments
from dessim.megatron.arithmetic import evaluate
from dessim.megatron.draft import Draft
from dessim.megatron.errors import UnreadableError
from dessim.megatron.vocabulary import put_vocabulary

_SWIGLU_ROUNDING = 64
_ROUTED_AS_BALANCED = "tokens spread evenly over the experts; moe.routing says otherwise"


def put_model(draft: Draft, args: Arguments) -> None:
    _depth(draft, args)
    hidden = args.count("hidden-size")
    default_ffn = 8 * hidden // 3 // _SWIGLU_ROUNDING * _SWIGLU_ROUNDING if args.has("swiglu") else 4 * hidden
    ffn_hidden = args.count("ffn-hidden-size", default_ffn)
    draft.put("model.hidden", hidden, "--hidden-size")
    draft.put("model.ffn_hidden", ffn_hidden, "--ffn-hidden-size")
    _attention(draft, args, hidden)
    put_vocabulary(draft, args)
    _features(draft, args)
    if args.whole("num-experts"):
        _experts(draft, args, ffn_hidden)
        _dense_layers(draft, args)
        _dispatch(draft, args)


def layer_count(args: Arguments) -> int:
    if args.has("decoder-num-layers"):
        return _encoder_layers(args) + args.count("decoder-num-layers")
    return _encoder_layers(args)


def _encoder_layers(args: Arguments) -> int:
    return args.whole("encoder-num-layers") or args.count("num-layers")


def _depth(draft: Draft, args: Arguments) -> None:
    draft.put("model.layers", layer_count(args), "--num-layers")
    if args.has("decoder-num-layers"):
        draft.put("model.encoder_layers", _encoder_layers(args), "--encoder-num-layers")
    if mtp_layers := args.whole("mtp-num-layers"):
        draft.put("model.mtp_layers", mtp_layers, "--mtp-num-layers")


def _attention(draft: Draft, args: Arguments, hidden: int) -> None:
    heads = args.count("num-attention-heads")
    draft.put("model.heads", heads, "--num-attention-heads")
    if args.has("multi-latent-attention"):
        _latent_attention(draft, args)
    else:
        kv_heads = args.count("num-query-groups", 1) if args.has("group-query-attention") else heads
        draft.put("model.kv_heads", kv_heads, "--group-query-attention, --num-query-groups")
        draft.put("model.head_dim", args.count("kv-channels", hidden // heads), "--kv-channels")
    if window := args.words("window-size"):
        size = evaluate(window[0])
        if isinstance(size, int) and size > 0:
            draft.put("model.sliding_window", size, "--window-size")
    if args.text("softmax-type") == "learnable":
        draft.put("model.attention_sinks", True, "--softmax-type")


def _latent_attention(draft: Draft, args: Arguments) -> None:
    mla = {
        "q_rank": args.whole("q-lora-rank"),
        "kv_rank": args.count("kv-lora-rank", 32),
        "rope_dim": args.count("qk-pos-emb-head-dim", 64),
        "value_dim": args.count("v-head-dim", 128),
    }
    draft.put("model.head_dim", args.count("qk-head-dim", 128), "--qk-head-dim")
    draft.put("model.mla", mla, "--multi-latent-attention")
    if args.text("experimental-attention-variant") == "dsa":
        flags = {"heads": "dsa-indexer-n-heads", "head_dim": "dsa-indexer-head-dim", "top_k": "dsa-indexer-topk"}
        draft.put("model.indexer", {key: args.count(flag) for key, flag in flags.items()}, "--dsa-indexer-*")


def _features(draft: Draft, args: Arguments) -> None:
    bias = not args.has("disable-bias-linear")
    tied = not args.has("untie-embeddings-and-output-weights")
    dropout = args.number("hidden-dropout", 0.1) > 0 or args.number("attention-dropout", 0.1) > 0
    draft.put("model.gated_mlp", args.has("swiglu", "quick-geglu"), "--swiglu")
    draft.put("model.tied_embeddings", tied, "--untie-embeddings-and-output-weights")
    draft.put("model.norm", "rms" if args.text("normalization") == "RMSNorm" else "layer", "--normalization")
    draft.put("model.bias", bias, "--disable-bias-linear")
    draft.put("model.qkv_bias", bias or args.has("add-qkv-bias"), "--add-qkv-bias")
    draft.put("model.dropout", dropout, "--hidden-dropout, --attention-dropout")
    draft.put("model.positions", _learned_positions(args), "--position-embedding-type, --max-position-embeddings")
    # With latent attention the flag means the latents' norms, which `mla` always has.
    if args.has("qk-layernorm") and not args.has("multi-latent-attention"):
        draft.put("model.qk_norm", True, "--qk-layernorm")
    if args.has("enable-mhc-connections"):
        draft.put("model.residual_streams", args.count("mhc-num-residual-streams", 4), "--enable-mhc-connections")


def _learned_positions(args: Arguments) -> int:
    learned = args.text("position-embedding-type", "learned_absolute") == "learned_absolute"
    if not learned or args.has("use-rotary-position-embeddings", "no-position-embedding"):
        return 0
    return args.whole("max-position-embeddings") or args.whole("seq-length")


def _experts(draft: Draft, args: Arguments, ffn_hidden: int) -> None:
    width = args.count("moe-ffn-hidden-size", ffn_hidden)
    draft.put("model.experts", args.count("num-experts"), "--num-experts")
    draft.put("model.top_k", args.count("moe-router-topk", 2), "--moe-router-topk")
    draft.put("model.expert_ffn_hidden", width, "--moe-ffn-hidden-size")
    if shared_width := args.whole("moe-shared-expert-intermediate-size"):
        shared = max(1, round(shared_width / width))
        draft.put("model.shared_experts", shared, "--moe-shared-expert-intermediate-size, in experts")
        if shared * width != shared_width:
            draft.assumptions.append(f"the shared expert is {shared * width} wide, not {shared_width}: whole experts")
    if args.has("moe-router-num-groups") and args.has("moe-router-group-topk"):
        draft.put("model.expert_groups", args.count("moe-router-num-groups"), "--moe-router-num-groups")
        draft.put("model.top_groups", args.count("moe-router-group-topk"), "--moe-router-group-topk")


def _dense_layers(draft: Draft, args: Arguments) -> None:
    layers, pattern = layer_count(args), evaluate(args.text("moe-layer-freq", "1"))
    if isinstance(pattern, int) and pattern > 0:
        dense = layers - len(range(0, layers, pattern))
        leading = not dense
    elif isinstance(pattern, list) and len(pattern) == layers:
        dense = pattern.count(0)
        leading = not any(pattern[:dense])
    else:
        raise UnreadableError(
            f"--moe-layer-freq must be a number from 1, or a list with an entry for each of {layers} layers."
        )
    if dense:
        draft.put("model.dense_layers", dense, "--moe-layer-freq")
    if not leading:
        draft.assumptions.append(f"the {dense} dense layers come first; --moe-layer-freq puts them among the others")


def _dispatch(draft: Draft, args: Arguments) -> None:
    kind = args.text("moe-token-dispatcher-type", "allgather")
    draft.put("moe.dispatcher", "deepep" if kind == "flex" else "alltoall", "--moe-token-dispatcher-type")
    if kind == "allgather":
        draft.unmodelled.append("--moe-token-dispatcher-type allgather, Megatron's default (alltoall stands in)")
    if kind == "flex" and (backend := args.text("moe-flex-dispatcher-backend", "deepep")) != "deepep":
        draft.unmodelled.append(f"--moe-flex-dispatcher-backend {backend} (deepep stands in)")
    for flag in ("moe-deepep-num-sms", "moe-flex-dispatcher-num-sms"):
        if kind == "flex" and args.has(flag):
            draft.put("moe.comm_sms", args.count(flag), f"--{flag}")
    if factor := args.number("moe-expert-capacity-factor", 0):
        draft.put("moe.capacity_factor", factor, "--moe-expert-capacity-factor")
    if args.has("moe-router-padding-for-fp8", "moe-router-padding-for-quantization"):
        draft.put("moe.pad_to", 32 if args.text("fp8-recipe") == "mxfp8" else 16, "--moe-router-padding-for-*")
    if not args.has("moe-grouped-gemm"):
        draft.unmodelled.append("experts that run one by one, without --moe-grouped-gemm (a grouped GEMM stands in)")
    if not args.has("moe-router-force-load-balancing"):
        draft.assumptions.append(_ROUTED_AS_BALANCED)
