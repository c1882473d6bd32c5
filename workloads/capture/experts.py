"""The rule for a mixture of experts whose weights are stacked, one matrix an expert, and indexed by a router."""

from math import prod
from typing import NamedTuple

from dessim.workloads.capture.dense import in_section, is_linear, mlp, projection
from dessim.workloads.capture.flow import Flow, Node, in_order, operator, sources, upstream, weights_of
from dessim.workloads.layout import Axis
from dessim.workloads.operators.experts import Permute, TopK, Unpermute


class Routing(NamedTuple):
    experts: int = 0
    top_k: int = 0
    expert_groups: int = 1
    top_groups: int = 1


def find_experts(flow: Flow) -> Routing:
    """A graph has one routing. A block that differs from the first is left to the rule for unknown calls."""
    found, nodes = None, flow.nodes
    for scopes in dict.fromkeys(node.scopes for node in nodes if _picks_matrix(node)):
        experts = [node for node in nodes if node.scopes[: len(scopes)] == scopes]
        found = _replace_block(flow, experts, found) or found
    return found or Routing()


def _picks_matrix(node: Node) -> bool:
    return node.calls("index") and len(node.shapes[0]) == 3 and node.parameters == prod(node.shapes[0])


def _replace_block(flow: Flow, experts: list[Node], expected: Routing | None) -> Routing | None:
    matrices = [node for node in experts if _picks_matrix(node)]
    choice = upstream(matrices[0].inputs, lambda node: node.kind is None and not node.calls("linear"))
    routers = sources(choice)
    if len(matrices) != 2 or len(routers) != 1 or not is_linear(router := routers[0]):
        return None
    tokens, count = router.inputs[0], matrices[0].shapes[0][0]
    scoring = upstream(sources(experts), lambda node: node.kind is None and node.order > router.order)
    routing = _routing(count, [node for node in in_order(choice) if node.calls("topk")])
    up_width, units = (node.parameters // (count * tokens.width) for node in matrices)
    biases = sum(weights_of(experts).values()) - count * tokens.width * (up_width + units)
    fits = units and up_width % units == 0 and biases in (0, count * (up_width + tokens.width))
    closed = sources([router, *scoring, *experts]) == [tokens] and not weights_of(scoring)
    if not (routing and fits and closed and router.width == count) or (expected or routing) != routing:
        return None

    scores = projection("router", [router], tokens, (Axis("experts", count),), split="whole")
    top_k = operator(TopK, "top_k", [scores], count)
    permute = operator(Permute, "permute", [tokens], tokens.width)
    routed = mlp("experts", permute, Axis("MLP units", units, up_width // units), tokens.width, (biases > 0,) * 2)
    unpermute = operator(Unpermute, "unpermute", routed[-1:], tokens.width, experts)
    shared = _shared_experts(tokens)
    new = in_section([scores, top_k], "router", "moe")
    new += in_section([permute, *routed, unpermute], "routed_experts", "moe")
    flow.replace([router, *scoring, *experts], new)
    flow.move(shared, after=top_k)
    return routing


def _routing(experts: int, choices: list[Node]) -> Routing | None:
    """The last top-k picks the experts, and one before it their groups."""
    if not choices:
        return None
    groups = [(node.shapes[0][-1], node.arguments["k"]) for node in choices[-2:-1]]
    return Routing(experts, choices[-1].arguments["k"], *(groups[0] if groups else ()))


def _shared_experts(tokens: Node) -> list[Node]:
    """Relabel the MLPs that read the same tokens as the router."""
    nodes = []
    for up in (user for user in tokens.users if user.name == "mlp_up"):
        nodes += [up, up.users[0], up.users[0].users[0]]
    for node in nodes:
        node.name = node.name.replace("mlp", "shared_experts")
        node.fields["parts"] = node.fields["parts"][1:]
    return in_section(nodes, "shared_experts", "moe")
