"""Calls that no rule claimed become custom operators, at the cost that the trace saw."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dessim.workloads.capture.flow import Flow, Node, in_order, operator, private_to, sources, weights_of
from dessim.workloads.layout import Axis
from dessim.workloads.operators.custom import Custom


def custom(calls: Sequence[Node], inputs: Sequence[Node], width: int, split: str = "tokens") -> Node:
    """One operator for these calls. Split by features, it keeps its input's axes."""
    module = calls[-1].scopes[-1].path.rpartition(".")[2] if calls[-1].scopes else ""
    node = operator(
        Custom,
        module if module.isidentifier() else calls[-1].name.strip("_"),
        inputs,
        width,
        calls,
        features=() if split == "features" else (Axis("hidden", width),),
        flops=_formula(sum((call.flops for call in calls), Counter())),
        bytes=_formula(sum((call.moved_bytes for call in calls), Counter())),
        parameters=sum(weights_of(calls).values()),
        split=split,
    )
    node.arguments["calls"] = list(dict.fromkeys(call.name.strip("_") for call in calls))
    return node


def cut_slices(flow: Flow) -> None:
    """An operator takes its width from its input, so one that reads part of a tensor needs that part named."""
    for node in flow.calls("linear", "norm"):
        if node.reads != node.inputs[0].width:
            part = operator(Custom, "slice", node.inputs, node.reads, features=(Axis("hidden", node.reads),))
            part.fields["saves_inputs"] = False
            flow.replace([node], [part, replace(node, inputs=[part], users=[])])


def fold_unknown(flow: Flow) -> None:
    for node in reversed(flow.nodes):
        if node.kind is None and node in flow:
            group = in_order(private_to(node, partial(_runs_beside, node)))
            split = node.arguments.get("split", "tokens")
            flow.replace(group, [custom(group, sources(group), node.width, split)])


def _runs_beside(node: Node, other: Node) -> bool:
    """Whether an unclaimed call was made by the same module, or by one within it."""
    return other.kind is None and other.scopes[: len(node.scopes)] == node.scopes


def _formula(per_token: Counter[int]) -> str:
    return " + ".join(f"{amount} * tokens{' * seq' * power}" for power, amount in sorted(per_token.items())) or "0"
