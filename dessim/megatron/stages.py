"""How Megatron's arguments deal layers to pipeline stages and their virtual chunks."""

import re

from dessim.megatron.arguments import Arguments
from dessim.megatron.draft import Draft
from dessim.megatron.errors import UnreadableError
from dessim.megatron.model import layer_count

_MOST_CHUNKS = 100_000
_REPEAT = re.compile(r"(?:\(([^()]*)\)|([EtmL|]))\*(\d{1,6})")
_FIRST, _LAST = "decoder-first-pipeline-num-layers", "decoder-last-pipeline-num-layers"


def put_stages(draft: Draft, args: Arguments, pp: int) -> None:
    if pp == 1:
        return
    if args.has("pipeline-model-parallel-layout"):
        chunks, flags = _layout(args.text("pipeline-model-parallel-layout"), pp), "--pipeline-model-parallel-layout"
    else:
        chunks, flags = _dealt(args, pp), "--decoder-*-pipeline-num-layers, --account-for-*-in-pipeline-split"
    draft.put("parallel.vpp", len(chunks) // pp, "virtual stages on each pipeline rank")
    if len(set(chunks)) > 1:
        draft.put("parallel.stage_layers", chunks, flags)


def _layout(text: str, pp: int) -> list[int]:
    """In `Et*3|(tt|)*2,L`, a bar ends a chunk and each t is a layer."""
    text = text.replace(",", "").replace("\\", "")
    while match := _REPEAT.search(text):
        unit, times = match[1] or match[2] or "", int(match[3])
        if len(text) + len(unit) * times > _MOST_CHUNKS:
            break
        text = text[: match.start()] + unit * times + text[match.end() :]
    chunks = [chunk.count("t") for chunk in text.split("|")]
    if not re.fullmatch(r"[EtmL|]+", text) or len(chunks) % pp:
        raise UnreadableError(f"--pipeline-model-parallel-layout does not describe a multiple of {pp} stages.")
    return chunks


def _dealt(args: Arguments, pp: int) -> list[int]:
    embedding, loss = (int(args.has(f"account-for-{end}-in-pipeline-split")) for end in ("embedding", "loss"))
    slots = layer_count(args) + embedding + loss
    if max(slots, pp) > _MOST_CHUNKS:
        raise UnreadableError(f"has more than the limit of {_MOST_CHUNKS:,} layers or stages.")
    ends = {rank: args.whole(flag) for rank, flag in ((0, _FIRST), (pp - 1, _LAST)) if args.has(flag)}
    middle = (slots - sum(ends.values())) // max(1, pp - len(ends))
    vpp = _virtual_stages(args, middle)
    chunks = [ends.get(rank, middle) // vpp for rank in range(pp)] * min(vpp, slots)
    if sum(chunks) != slots or min(chunks) < 0:
        raise UnreadableError(f"its {layer_count(args)} layers do not divide over {pp} stages of {vpp} chunks each.")
    chunks[0] -= embedding
    chunks[-1] -= loss
    return chunks


def _virtual_stages(args: Arguments, rank_layers: int) -> int:
    for flag in ("virtual-pipeline-model-parallel-size", "num-virtual-stages-per-pipeline-rank"):
        if args.has(flag):
            return args.count(flag)
    if args.has("num-layers-per-virtual-pipeline-stage"):
        return max(1, rank_layers // args.count("num-layers-per-virtual-pipeline-stage"))
    return 1
