"""A model's shape, with every default filled in and every override applied."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, TypeVar

from dessim.scenarios import schema
from dessim.scenarios.errors import Problem, ScenarioError
from dessim.workloads.models.huggingface import Settings, read_config
from dessim.workloads.models.presets import read_preset

T = TypeVar("T")

_REQUIRED = ("layers", "hidden", "heads", "vocab")
_DEFAULTS: Settings = {
    "ffn_hidden": 0,
    "gated_mlp": True,
    "tied_embeddings": False,
    "norm": "rms",
    "qk_norm": False,
    "dropout": False,
    "positions": 0,
    "experts": 0,
    "encoder_layers": 0,
}
_NO_EXPERTS: Settings = {"top_k": 0, "expert_ffn_hidden": 0, "moe_layers": (False,)}
_T5_POSITION_BUCKETS = 32
_BIASES = ("qkv_bias", "attention_out_bias", "mlp_bias")
_EXPERT_KEYS = ("top_k", "expert_ffn_hidden", "dense_layers")
# A scenario key on the left replaces what a preset or config says in the finer terms on the right.
_REPLACES = {"bias": _BIASES, "sliding_window": ("windows",), "dense_layers": ("moe_layers",)}


@dataclass(frozen=True)
class Architecture:
    """A transformer: a decoder, perhaps after an encoder."""

    name: str
    layers: int
    encoder_layers: int  # The first of `layers`; 0 in a decoder-only model.
    hidden: int
    ffn_hidden: int  # May be 0 where every layer has experts.
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    gated_mlp: bool
    tied_embeddings: bool
    norm: Literal["rms", "layer"]
    qkv_bias: bool
    attention_out_bias: bool
    mlp_bias: bool
    qk_norm: bool
    dropout: bool
    positions: int  # Rows of a learned position table; 0 means relative or rotary.
    relative_positions: int  # Rows a head of T5's table of attention biases; 0 for none.
    windows: tuple[int, ...]  # Per layer; 0 is full attention.
    experts: int  # 0 in a dense model, as are top_k and expert_ffn_hidden.
    top_k: int
    expert_ffn_hidden: int
    moe_layers: tuple[bool, ...]  # Per layer.


def resolve(model: schema.Model) -> tuple[Architecture, list[str]]:
    """The preset or config with the scenario's keys laid over it, and warnings."""
    name, base, warnings = _source(model)
    overrides = model.model_dump(exclude_none=True, exclude={"preset", "config", "timed"})
    replaced = {finer for key in overrides for finer in _REPLACES.get(key, ())}
    settings = {key: value for key, value in base.items() if value is not None and key not in replaced} | overrides
    if base.get("encoder_layers") and "encoder_layers" not in overrides:
        # A model that is given another depth keeps the proportion of its two stacks.
        settings["encoder_layers"] = max(1, base["encoder_layers"] * settings["layers"] // base["layers"])
    if problems := [*_missing(settings), *_conflicts(settings, overrides)]:
        raise ScenarioError(problems)
    architecture = _build(name, settings)
    return architecture, [*warnings, *_unused(architecture, overrides)]


def _source(model: schema.Model) -> tuple[str, Settings, list[str]]:
    if model.preset is not None:
        return model.preset.lower(), read_preset(model.preset), []
    if model.config is not None:
        path = Path(model.config).absolute()
        folder = path.parent if path.name == "config.json" else path
        return folder.name.removesuffix(".json"), *read_config(path)
    return "custom model", {}, []


def _missing(settings: Settings) -> Iterator[Problem]:
    only_experts = settings.get("experts") and "expert_ffn_hidden" in settings and not settings.get("dense_layers")
    for key in _REQUIRED if only_experts else (*_REQUIRED, "ffn_hidden"):
        if key not in settings:
            yield Problem(f"model.{key}", "is missing. Give it, or start from a preset or a config.")
    if settings.get("experts") and "top_k" not in settings:
        yield Problem("model.top_k", f"is missing. Say how many of the {settings['experts']} experts a token visits.")


def _conflicts(settings: Settings, overrides: Settings) -> Iterator[Problem]:
    layers, hidden, heads, kv_heads, experts, top_k = (
        settings.get(key, 0) for key in ("layers", "hidden", "heads", "kv_heads", "experts", "top_k")
    )
    if kv_heads and heads % kv_heads:
        yield Problem("model.kv_heads", f"{kv_heads} does not divide heads ({heads}). Use a divisor of {heads}.")
    if heads and hidden % heads and "head_dim" not in settings:
        yield Problem("model.heads", f"{heads} does not divide hidden ({hidden}). Change one, or give head_dim.")
    if 0 < experts < top_k:
        yield Problem("model.top_k", f"{top_k} is more than the {experts} experts. Use at most {experts}.")
    if 0 < layers <= (encoder := settings.get("encoder_layers", 0)):
        message = f"{encoder} leaves none of the {layers} layers for the decoder; model.layers counts both stacks."
        yield Problem("model.encoder_layers", message)
    # A preset's own dense layers may outnumber the layers that a scenario keeps of it.
    if 0 < layers < (dense := overrides.get("dense_layers", 0)):
        yield Problem("model.dense_layers", f"{dense} is more than the {layers} layers. Use at most {layers}.")


def _build(name: str, given: Settings) -> Architecture:
    settings = _DEFAULTS | _implied(given) | given
    if not settings["experts"]:
        settings |= _NO_EXPERTS
    if settings["positions"] or not settings["encoder_layers"]:
        settings["relative_positions"] = 0
    patterns = {key: _fit(settings[key], settings["layers"]) for key in ("windows", "moe_layers")}
    settings |= {"name": name, **patterns}
    return Architecture(**{field.name: settings[field.name] for field in fields(Architecture)})


def _implied(given: Settings) -> Settings:
    """The defaults that follow from other keys."""
    return {
        "kv_heads": given["heads"],
        "head_dim": given["hidden"] // given["heads"],
        "expert_ffn_hidden": given.get("ffn_hidden"),
        "relative_positions": _T5_POSITION_BUCKETS,
        "windows": (given.get("sliding_window", 0),),
        "moe_layers": (False,) * given.get("dense_layers", 0) + (True,) * given["layers"],
        **dict.fromkeys(_BIASES, given.get("bias", False)),
    }


def _fit(pattern: tuple[T, ...], layers: int) -> tuple[T, ...]:
    """Cut or extend a per-layer pattern. One that repeats goes on repeating; any other repeats its last layer."""
    periods = (period for period in range(1, len(pattern) // 2 + 1) if pattern[period:] == pattern[:-period])
    cycle = pattern[-next(periods, 1) :]
    return (pattern + tuple(cycle[index % len(cycle)] for index in range(layers - len(pattern))))[:layers]


def _unused(architecture: Architecture, overrides: Settings) -> Iterator[str]:
    if not architecture.experts:
        yield from (f"model.{key} has no effect: the model has no experts" for key in _EXPERT_KEYS if key in overrides)
    elif not any(architecture.moe_layers):
        yield "model.experts has no effect: every layer is dense"
    elif all(architecture.moe_layers) and overrides.get("ffn_hidden") not in (None, architecture.expert_ffn_hidden):
        yield "model.ffn_hidden has no effect: every layer has experts, whose width is model.expert_ffn_hidden"
