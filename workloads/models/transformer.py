"""The operators of a transformer."""

from functools import cache

from dessim.workloads.layout import Axis
from dessim.workloads.models.architecture import Architecture
from dessim.workloads.models.chain import Chain
from dessim.workloads.models.graph import HIDDEN, Graph, Layer
from dessim.workloads.operators.attention import Attention
from dessim.workloads.operators.experts import Permute, TopK, Unpermute
from dessim.workloads.operators.linear import Linear
from dessim.workloads.operators.pointwise import Activation, Add, Norm, Rotary
from dessim.workloads.operators.vocabulary import Embedding, Loss


def build_graph(model: Architecture) -> Graph:
    block = cache(lambda window, moe: _block(model, window, moe))
    blocks = map(block, model.windows, model.moe_layers)
    return Graph(model.name, (_embedding(model), *blocks, _head(model)), model.experts, model.top_k)


def _hidden(model: Architecture) -> tuple[Axis, ...]:
    return (Axis("hidden", model.hidden),)


def _tie(model: Architecture) -> str:
    return "embedding" if model.tied_embeddings else ""


def _embedding(model: Architecture) -> Layer:
    lookup = Embedding(
        name="embedding",
        component="embedding",
        vocab=model.vocab,
        features=_hidden(model),
        positions=model.positions,
        shared_as=_tie(model),
    )
    return Layer("embedding", (lookup,), block=False)


def _head(model: Architecture) -> Layer:
    chain = Chain()
    chain.section("head")
    chain.add(Norm, "final_norm", bias=model.norm == "layer")
    chain.add(Linear, "logits", features=(Axis("vocab", model.vocab),), split="column", shared_as=_tie(model))
    chain.section("logits")
    chain.add(Loss, "loss")
    return Layer("head", tuple(chain.operators), gives="loss", block=False)


def _block(model: Architecture, window: int, moe: bool) -> Layer:
    chain = Chain()
    chain.section("attention")
    chain.add(Norm, "attention_norm", part="norm", bias=model.norm == "layer")
    _attention(chain, model, window)
    chain.section("residual")
    residual = chain.add(Add, "attention_add", HIDDEN, chain.last, dropout=model.dropout)
    chain.section("router" if moe else "mlp")
    chain.add(Norm, "mlp_norm", part="norm", bias=model.norm == "layer")
    if moe:
        _experts(chain, model)
    else:
        chain.section("mlp", "mlp")
        _mlp(chain, model, "mlp", model.ffn_hidden)
    chain.section("residual")
    chain.add(Add, "mlp_add", residual, chain.last, dropout=model.dropout)
    return Layer("MoE layer" if moe else "dense layer", tuple(chain.operators))


def _attention(chain: Chain, model: Architecture, window: int) -> None:
    heads, kv_heads, size = model.heads, model.kv_heads, model.head_dim
    qkv = (Axis("heads", heads, size), Axis("keys", kv_heads, size), Axis("values", kv_heads, size))
    chain.section("attention", "attention")
    chain.add(Linear, "qkv", features=qkv, split="column", bias=model.qkv_bias)
    if model.qk_norm:
        chain.add(Norm, "qk_norm", heads=("heads", "keys"))
    if not model.positions:
        chain.add(Rotary, "rotary", heads=("heads", "keys"))
    shape = {"heads": heads, "kv_heads": kv_heads, "key_dim": size, "value_dim": size}
    chain.add(Attention, "attention", part="attention_core", window=window, dropout=model.dropout, **shape)
    chain.add(Linear, "attention_out", features=_hidden(model), split="row", bias=model.attention_out_bias)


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
