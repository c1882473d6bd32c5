"""From a trace to a graph: the rules, in the order in which they claim calls."""

from collections.abc import Mapping

from dessim.workloads.capture import dense
from dessim.workloads.capture.attention import find_attention
from dessim.workloads.capture.experts import find_experts
from dessim.workloads.capture.flow import Flow
from dessim.workloads.capture.layers import layers_of
from dessim.workloads.capture.unknown import cut_slices, fold_unknown
from dessim.workloads.capture.weights import settle_weights
from dessim.workloads.models.graph import Graph


def graph_of(name: str, flow: Flow, parameters: Mapping[str, int]) -> tuple[Graph, list[str]]:
    """Wide patterns come before the single calls of which they consist."""
    dense.find_embeddings(flow)
    dense.find_norms(flow)
    find_attention(flow)
    dense.find_mlps(flow)
    routing = find_experts(flow)
    dense.find_head(flow)
    dense.find_adds(flow)
    cut_slices(flow)
    dense.find_linears(flow)
    dense.place_norms(flow)
    fold_unknown(flow)
    warnings = [*dict.fromkeys(flow.warnings), *_unknown(flow), *settle_weights(flow, parameters)]
    return Graph(name, layers_of(flow.nodes), *routing), warnings


def _unknown(flow: Flow) -> list[str]:
    nodes = (node for node in flow.nodes if "calls" in node.arguments)
    found = dict.fromkeys(f"{node.name} ({', '.join(node.arguments['calls'])})" for node in nodes)
    return [f"no rule for {'; '.join(found)}: each is a custom operator with its traced FLOPs and bytes"] * bool(found)
