"""The operators of a transformer."""

from functools import cache
from typing import Any, Literal

from dessim.workloads.layout import Axis
from dessim.workloads.models.architecture import Architecture
from dessim.workloads.models.chain import Chain
from dessim.workloads.models.graph import HIDDEN, Graph, Layer
from dessim.workloads.operators.attention import Attention
from dessim.workloads.operators.experts import Permute, TopK, Unpermute
from dessim.workloads.operators.linear import Linear
from dessim.workloads.operators.pointwise import Activation, Add, Norm, Rotary
from dessim.workloads.operators.vocabulary import Embedding, Loss

MEMORY = "memory"  # the encoder's output, which every decoder layer reads

Stack = Literal["encoder", "decoder", "only"]


def build_graph(model: Architecture) -> Graph:
    if split := model.encoder_layers:
        encoder = [*_stack(model, "encoder", range(split)), _encoder_norm(model)]
        layers = [*encoder, *_stack(model, "decoder", range(split, model.layers))]
    else:
        layers = _stack(model, "only", range(model.layers))
    return Graph(model.name, (*layers, _head(model)), model.experts, model.top_k)


def _stack(model: Architecture, stack: Stack, numbers: range) -> list[Layer]:
    """An embedding and its blocks. The first block owns the table of relative positions, where there is one."""
    block = cache(lambda window, moe, table_rows: _block(model, stack, window, moe, table_rows))
    blocks = (
        block(model.windows[number], model.moe_layers[number], model.relative_positions if number == numbers[0] else 0)
        for number in numbers
    )
    return [_embedding(model, stack), *blocks]


def _hidden(model: Architecture) -> tuple[Axis, ...]:
    return (Axis("hidden", model.hidden),)


def _tie(model: Architecture) -> str:
    return "embedding" if model.tied_embeddings else ""


def _embedding(model: Architecture, stack: Stack) -> Layer:
    lookup = Embedding(
        name="embedding",
        component="embedding",
        vocab=model.vocab,
        features=_hidden(model),
        positions=model.positions,
        # An encoder and its decoder look up one table, even where the head has its own.
        shared_as=_tie(model) or ("" if stack == "only" else "input embedding"),
        decoder=stack == "decoder",
    )
    return Layer("embedding" if stack == "only" else f"{stack} embedding", (lookup,), block=False)


def _encoder_norm(model: Architecture) -> Layer:
    norm = Norm(name="encoder_norm", inputs=(HIDDEN,), component="attention", bias=model.norm == "layer")
    return Layer("encoder norm", (norm,), gives=MEMORY, block=False)


def _head(model: Architecture) -> Layer:
    chain = Chain()
    chain.section("head")
    chain.add(Norm, "final_norm", bias=model.norm == "layer")
    chain.add(Linear, "logits", features=(Axis("vocab", model.vocab),), split="column", shared_as=_tie(model))
    chain.section("logits")
    chain.add(Loss, "loss")
    return Layer("head", tuple(chain.operators), gives="loss", block=False)


def _block(model: Architecture, stack: Stack, window: int, moe: bool, table_rows: int) -> Layer:
    chain = Chain()
    chain.section("attention")
    chain.add(Norm, "attention_norm", part="norm", bias=model.norm == "layer")
    _attention(chain, model, window=window, causal=stack != "encoder", relative_positions=table_rows)
    chain.section("residual")
    residual = chain.add(Add, "attention_add", HIDDEN, chain.last, dropout=model.dropout)
    if stack == "decoder":
        residual = _cross_attention(chain, model, residual)
    chain.section("router" if moe else "mlp")
    chain.add(Norm, "mlp_norm", part="norm", bias=model.norm == "layer")
    if moe:
        _experts(chain, model)
    else:
        chain.section("mlp", "mlp")
        _mlp(chain, model, "mlp", model.ffn_hidden)
    chain.section("residual")
    chain.add(Add, "mlp_add", residual, chain.last, dropout=model.dropout)
    name = "MoE layer" if moe else "dense layer"
    return Layer(name if stack == "only" else f"{stack} {name}", tuple(chain.operators))


def _qkv(model: Architecture) -> tuple[Axis, ...]:
    size = model.head_dim
    return Axis("heads", model.heads, size), Axis("keys", model.kv_heads, size), Axis("values", model.kv_heads, size)


def _attention(chain: Chain, model: Architecture, **core: Any) -> None:
    chain.section("attention", "attention")
    chain.add(Linear, "qkv", features=_qkv(model), split="column", bias=model.qkv_bias)
    if model.qk_norm:
        chain.add(Norm, "qk_norm", heads=("heads", "keys"))
    if not (model.positions or model.relative_positions):
        chain.add(Rotary, "rotary", heads=("heads", "keys"))
    _attend(chain, model, "attention", **core)


def _cross_attention(chain: Chain, model: Architecture, residual: str) -> str:
    """Queries from the decoder's tokens; keys and values from the encoder's."""
    axes = _qkv(model)
    chain.section("attention")
    chain.add(Norm, "cross_attention_norm", part="norm", bias=model.norm == "layer")
    chain.section("attention", "attention")
    queries = chain.add(Linear, "cross_q", features=axes[:1], split="column", bias=model.qkv_bias)
    keys = chain.add(Linear, "cross_kv", MEMORY, features=axes[1:], split="column", bias=model.qkv_bias)
    _attend(chain, model, "cross_attention", queries, keys, causal=False)
    chain.section("residual")
    return chain.add(Add, "cross_attention_add", residual, chain.last, dropout=model.dropout)


def _attend(chain: Chain, model: Architecture, name: str, *inputs: str, **core: Any) -> None:
    """The attention core and its output projection."""
    shape = {"heads": model.heads, "kv_heads": model.kv_heads, "key_dim": model.head_dim, "value_dim": model.head_dim}
    chain.add(Attention, name, *inputs, part="attention_core", dropout=model.dropout, **shape, **core)
    chain.add(Linear, f"{name}_out", features=_hidden(model), split="row", bias=model.attention_out_bias)


def _mlp(chain: Chain, model: Architecture, name: str, width: int, *inputs: str) -> str:
    up = (Axis("MLP units", width, 1 + model.gated_mlp),)
    chain.add(Linear, f"{name}_up", *inputs, features=up, split="column", bias=model.mlp_bias)
    chain.add(Activation, f"{name}_activation", part="activation", features=(Axis("MLP units", width),))
    return chain.add(Linear, f"{name}_down", features=_hidden(model), split="row", bias=model.mlp_bias)


def _experts(chain: Chain, model: Architecture) -> None:
    tokens = chain.last
    chain.section("router", "moe")
    chain.add(Linear, "router", features=(Axis("experts", model.experts),), split="whole")
    chain.add(TopK, "top_k")
    chain.section("routed_experts", "moe")
    chain.add(Permute, "permute", tokens)
    _mlp(chain, model, "experts", model.expert_ffn_hidden)
    chain.add(Unpermute, "unpermute")
