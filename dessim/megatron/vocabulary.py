"""The vocabulary, which a script mostly leaves to its tokenizer."""

import re

from dessim.megatron.arguments import Arguments
from dessim.megatron.draft import Draft

_GPT2_TOKENS = 50_257
# Matched against the tokenizer's type and file name, with punctuation dropped. The first match counts.
_TOKENS_BY_NAME = {
    "deepseekv2": 102_400,
    "deepseek(v3|r1)": 129_280,
    "kimik2": 163_840,
    "gptoss": 201_088,
    "qwen": 151_936,
    "llama4": 202_048,
    "llama3": 128_256,
    "llama2|mixtral|mistral": 32_000,
    "tiktok": 131_072,
    "bertwordpiecelowercase": 30_522,
    "bertwordpiececase": 28_996,
    "gpt2": _GPT2_TOKENS,
}


def put_vocabulary(draft: Draft, args: Arguments) -> None:
    if args.has("padded-vocab-size"):
        draft.put("model.vocab", args.count("padded-vocab-size"), "--padded-vocab-size")
        return
    tokens = (args.whole("vocab-size") or _guess(draft, args)) + args.whole("vocab-extra-ids")
    multiple = args.count("make-vocab-size-divisible-by", 128) * args.count("tensor-model-parallel-size", 1)
    draft.put("model.vocab", tokens + -tokens % multiple, f"{tokens} tokens, padded to a multiple of {multiple}")


def _guess(draft: Draft, args: Arguments) -> int:
    for flag in ("tokenizer-model", "tokenizer-type", "vocab-file"):
        name = re.sub(r"[\W_]", "", "".join(args.words(flag))).lower()
        for pattern, tokens in _TOKENS_BY_NAME.items():
            if re.search(pattern, name):
                draft.assumptions.append(f"a vocabulary of {tokens} tokens, going by the name in --{flag}")
                return tokens
    draft.assumptions.append(
        f"GPT-2's vocabulary of {_GPT2_TOKENS} tokens, as the tokenizer is unknown; set model.vocab"
    )
    return _GPT2_TOKENS
