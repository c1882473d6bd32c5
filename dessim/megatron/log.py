"""The arguments that Megatron prints at the start of a training log."""

import re

from dessim.megatron.arguments import Arguments
from dessim.megatron.errors import UnreadableError

_START = re.compile(r"--- arguments ---")
_END = re.compile(r"--- end of arguments ---")
_ENTRY = re.compile(r"(?m)(?<![^\s:\]])([a-z]\w*) (?:\.{3,}|\.{0,2}(?= (?:True|False|None|\d+)$)) (.*)$")
# The dump names where a flag is stored, which is mostly the flag itself.
_RENAMED = {
    "fp8": "fp8-format",
    "fp4": "fp4-format",
    "fp8_param": "fp8-param-gather",
    "num_moe_experts": "num-experts",
}
_SWITCHED_OFF_BY = {
    "add_bias_linear": "disable-bias-linear",
    "add_position_embedding": "no-position-embedding",
    "overlap_p2p_comm": "no-overlap-p2p-communication",
    "accumulate_allreduce_grads_in_fp32": "grad-reduce-in-bf16",
    "gradient_accumulation_fusion": "no-gradient-accumulation-fusion",
    "bias_dropout_fusion": "no-bias-dropout-fusion",
}


def is_log(text: str) -> bool:
    return bool(_START.search(text) or _END.search(text) or re.search(r"\bnum_layers \.{3,} ", text))


def read_log(text: str) -> Arguments:
    """Reads the first dump. Lines may carry a prefix, such as a rank or a time."""
    end = _END.search(text)
    if end is None:
        raise UnreadableError("the argument dump stops before its line `end of arguments`. Is the file cut short?")
    start = _START.search(text, 0, end.start())
    if start is None:
        raise UnreadableError("the argument dump lacks its first line, `arguments`. Is the file cut short?")
    values: dict[str, list[str]] = {}
    for name, printed in _ENTRY.findall(text[start.end() : end.start()]):
        value = re.sub(r"^(torch|AttnBackend)\.", "", printed.strip())
        if value == "False" and name in _SWITCHED_OFF_BY:
            values[_SWITCHED_OFF_BY[name]] = []
        elif value not in ("False", "None", "[]", ""):
            values[_RENAMED.get(name, name.replace("_", "-"))] = [] if value == "True" else [value]
    arguments = Arguments(values)
    arguments.gpus = arguments.whole("world-size") or None
    return arguments
