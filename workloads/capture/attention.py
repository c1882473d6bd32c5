"""Rules for attention: its projections, its norms and rotation, the core and the projection back."""

from typing import Any

from dessim.workloads.capture.dense import can_fuse, hidden, in_section, is_linear, is_pointwise, norm, projection
from dessim.workloads.capture.flow import Flow, Node, feeds_only, in_order, operator, sources, upstream, weights_of
from dessim.workloads.capture.unknown import custom
from dessim.workloads.layout import Axis, width_of
from dessim.workloads.operators.attention import Attention
from dessim.workloads.operators.latent import LatentRotary, View
from dessim.workloads.operators.pointwise import Norm, Rotary

_ROTATED = ("heads", "keys")


def find_attention(flow: Flow) -> None:
    for call in flow.calls("scaled_dot_product_attention"):
        if len(call.inputs) != 3 or any(len(shape) != 4 for shape in call.shapes[:3]):
            continue
        if len(call.shapes) > 3 or call.arguments.get("masked"):
            flow.warnings.append("an attention mask's values cannot be traced: check `causal` and `window`")
        core = _core(call)
        old, new = _plain(call, core) or _latent(call, core) or ([], [])
        attention = operator(Attention, "attention", new[-1:] or call.inputs, call.width, [call], **core)
        old, new = [*old, call], [*new, attention]
        if len(call.users) == 1 and is_linear(out := call.users[0]):
            old.append(out)
            new.append(projection("attention_out", [out], attention, hidden(out.width), split="row"))
        flow.replace(old, in_section(new, "attention", "attention"))


def _core(call: Node) -> dict[str, Any]:
    query, key, value = call.shapes[:3]
    return {
        "heads": query[1],
        "kv_heads": key[1],
        "key_dim": query[3],
        "value_dim": value[3],
        "causal": call.arguments.get("is_causal", False),
        "window": call.arguments.get("window", 0),
        "dropout": call.arguments.get("dropout_p", 0) > 0,
        "sinks": call.arguments.get("sinks", False),
        "parts": ("attention_core",),
    }


def _axes(core: dict[str, Any]) -> tuple[Axis, Axis, Axis]:
    keys, values = Axis("keys", core["kv_heads"], core["key_dim"]), Axis("values", core["kv_heads"], core["value_dim"])
    return Axis("heads", core["heads"], core["key_dim"]), keys, values


def _plain(call: Node, core: dict[str, Any]) -> tuple[list[Node], list[Node]] | None:
    """Queries, keys and values that are projections of one input."""
    between = upstream(call.inputs, lambda node: is_pointwise(node) or node.calls("norm"))
    linears = sources([*between, call])
    if not (can_fuse(linears) and feeds_only([*linears, *between], call)):
        return None
    # The call may see each KV head repeated for its group, but the projections make it once.
    kv_width = sum(linear.width for linear in linears) - core["heads"] * core["key_dim"]
    kv_heads, rest = divmod(kv_width, core["key_dim"] + core["value_dim"])
    if rest or kv_heads < 1:
        return None
    core["kv_heads"] = kv_heads
    new = [projection("qkv", linears, linears[0].inputs[0], _axes(core), split="column")]
    width, left = new[0].width, set(between)
    norms = [node for node in between if node.calls("norm")]
    if [node.parameters for node in norms] == [core["key_dim"]] * 2 == list(weights_of(norms).values()):
        new.append(operator(Norm, "qk_norm", new[-1:], width, norms, heads=_ROTATED))
        left -= set(norms)
    rotates = any(node.positional for node in between)
    if left := {node for node in left if node.weights or not (rotates and node.pointwise)}:
        new.append(custom(in_order(left), new[-1:], width, split="features"))
    if rotates:
        new.append(operator(Rotary, "rotary", new[-1:], width, heads=_ROTATED))
    return [*linears, *between], new


def _latent(call: Node, core: dict[str, Any]) -> tuple[list[Node], list[Node]] | None:
    """Keys and values raised from a normalised latent, whose projection also makes the one positional key."""
    between = upstream(call.inputs, lambda node: is_pointwise(node) and not node.weights)
    q_ups, kv_up = sources(upstream(call.inputs[:1], between.__contains__)), call.inputs[2]
    if len(q_ups) != 1 or not (kv_path := _lowered(kv_up)) or not is_linear(q_up := q_ups[0]):
        return None
    kv_down, kv_norm = kv_path
    q_path = _lowered(q_up) if q_up.inputs != kv_down.inputs else None
    old = [*between, q_up, kv_up, *kv_path, *(q_path or ())]
    downs, tokens = [*(q_path or ())[:1], kv_down], kv_down.inputs[0]
    rope_dim, (queries, keys, values) = kv_down.width - kv_norm.width, _axes(core)
    own_keys = keys._replace(size=keys.size - rope_dim)
    fits = rope_dim > 0 and (q_up.width, kv_up.width) == (width_of((queries,)), width_of((own_keys, values)))
    if not (fits and can_fuse(downs) and sources([*old, call]) == [tokens] and feeds_only(old, call)):
        return None
    widths = {"q": q_path[0].width if q_path else 0, "kv": kv_norm.width, "rope": rope_dim}
    axes = tuple(Axis(name, 1, width) for name, width in widths.items() if width)
    down = projection("qkv_down", downs, tokens, axes, split="whole")
    views = {axis.name: operator(View, f"{axis.name}_latent", [down], axis.size, axes=(axis.name,)) for axis in axes}
    q = [norm("q_norm", q_path[1], views["q"], parts=("norm",))] if q_path else []
    kv = norm("kv_norm", kv_norm, views["kv"], parts=("norm",))
    raised: dict[str, Any] = {"split": "column", "parts": ("mla_up_proj",)}
    ups = [
        projection("q_up", [q_up], q[0] if q else tokens, (queries,), **raised),
        projection("kv_up", [kv_up], kv, (own_keys, values), **raised),
    ]
    inputs, features = [*ups, views["rope"]], (queries, keys, values)
    rotary = operator(LatentRotary, "rotary", inputs, width_of(features), features=features, parts=raised["parts"])
    return old, [down, *views.values(), *q, kv, *ups, rotary]


def _lowered(up: Node) -> tuple[Node, Node] | None:
    """The down projection and the norm before an up projection."""
    if is_linear(up) and (latent := up.inputs[0]).calls("norm") and is_linear(latent.inputs[0]):
        return (latent.inputs[0], latent) if latent.parameters == latent.width else None
    return None
