"""Build a Hugging Face model from its config alone, and trace it."""

from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers

from dessim.scenarios import limits
from dessim.scenarios.errors import Problem, ScenarioError, shown
from dessim.workloads.capture.recorder import Recorder
from dessim.workloads.models.huggingface import read_values

_ATTENTION = "dessim"


@patch("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # whatever a config names, nothing is fetched
def trace_config(path: Path, longest_sequence: int, trust_remote_code: bool) -> tuple[Recorder, list[str]]:
    config = _read(path, trust_remote_code)
    language = config.get_text_config()
    notes = [] if language is config else [f"{path.name} is a multimodal config: only its language model is captured"]
    if getattr(language, "num_nextn_predict_layers", 0):
        notes.append("transformers builds no multi-token prediction layers, so the graph has none")
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(language, trust_remote_code=trust_remote_code)
    positions = getattr(language, "max_position_embeddings", None) or longest_sequence
    recorder = Recorder(model, min(longest_sequence, max(positions, 2)))
    _choose_kernels(recorder)
    recorder.run(None, use_cache=False)
    return recorder, notes


def _read(path: Path, trust_remote_code: bool) -> Any:
    config = read_values(path)
    family, code = config.values.get("model_type"), config.values.get("auto_map")
    if not isinstance(family, str):
        raise _refusal(path, "not a Hugging Face config: it has no model_type")
    if config.values.get("num_hidden_layers") is not None:
        config.count("num_hidden_layers", most=limits.LAYERS)
    if code and trust_remote_code:
        if "--" in str(code):  # transformers' way to name another repository
            raise _refusal(path, "its auto_map names another repository. Put that code beside it, and name it there.")
    elif family not in transformers.CONFIG_MAPPING:
        advice = "To run the code beside it, pass --trust-remote-code." if code else "A newer version may."
        raise _refusal(path, f"transformers {transformers.__version__} does not know {shown(family)}. {advice}")
    if not (code and trust_remote_code):
        # Kernels named in a config would be fetched, and the trace brings its own.
        values = {key: value for key, value in config.values.items() if not key.endswith("_implementation")}
        return transformers.CONFIG_MAPPING[family].from_dict(values)
    return transformers.AutoConfig.from_pretrained(
        str(path.absolute().parent),
        _configuration_file=path.name,
        trust_remote_code=True,
        attn_implementation="eager",
        experts_implementation="eager",
    )


def _refusal(path: Path, reason: str) -> ScenarioError:
    return ScenarioError([Problem("", reason, str(path))])


def _choose_kernels(recorder: Recorder) -> None:
    model = recorder.module
    if model._supports_attention_backend:
        transformers.AttentionInterface.register(_ATTENTION, partial(_attend, recorder))
        model.config._attn_implementation = _ATTENTION
    # The eager experts branch on data, which the meta device does not have.
    model.config._experts_implementation = "batched_mm"


def _attend(recorder: Recorder, module: Any, query: Any, key: Any, value: Any, *rest: Any, **options: Any) -> Any:
    """Attention with its window stated, where transformers would hide it in the values of a mask."""
    causal = options.get("is_causal")
    output = torch.nn.functional.scaled_dot_product_attention(
        query,
        key,
        value,
        dropout_p=options.get("dropout", 0.0),
        is_causal=getattr(module, "is_causal", True) if causal is None else causal,
    )
    sinks = options.get("s_aux")
    window = options["sliding_window"] if "sliding_window" in options else _window(module)
    masked = any(torch.is_tensor(each) for each in (*rest, options.get("attention_mask"), options.get("indices")))
    recorder.annotate(output, sinks, window=window or 0, sinks=sinks is not None, masked=masked)
    return output.transpose(1, 2).contiguous(), None


def _window(attention: Any) -> Any:
    """The window of a layer that leaves it to the mask. A chunk's mean reach is that of a window of half its size."""
    config, number = getattr(attention, "config", None), getattr(attention, "layer_idx", None)
    kinds = getattr(config, "layer_types", None)
    kind = kinds[number] if kinds and number is not None else "sliding_attention"
    if kind == "chunked_attention":
        return getattr(config, "attention_chunk_size", 0) // 2
    return getattr(config, "sliding_window", 0) if kind == "sliding_attention" else 0
