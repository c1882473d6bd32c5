"""How many rows each expert gets, from the scenario's `moe.routing` and `moe.capacity_factor`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dessim.scenarios.errors import Problem, ScenarioError
from dessim.scenarios.schema import Moe, Routing
from dessim.workloads.experts.routing_csv import read_counts

Floats = NDArray[np.float64]


class ExpertLoads(NamedTuple):
    per_token: tuple[float, ...]  # for each expert, the mean rows that it keeps of one routed token
    dropped: float  # the share of token-expert pairs that exceed their expert's capacity


def expert_loads(moe: Moe, experts: int, top_k: int, layers: int, tokens: int, seed: int) -> list[ExpertLoads]:
    """The loads of each expert layer, in model order. `tokens` is what one EP group routes in a microbatch."""
    capacity = (moe.capacity_factor or np.inf) * top_k / experts
    demands = _demands(moe.routing, experts, top_k, layers, tokens, seed)
    loads = [_keep(_pick_rates(demand, top_k), capacity) for demand in demands]
    return loads * layers if len(loads) == 1 else loads


def _demands(routing: Routing, experts: int, top_k: int, layers: int, tokens: int, seed: int) -> Floats:
    """The experts' relative popularity: a row for each layer, or one row for all."""
    if routing.csv is not None:
        return np.array(read_counts(routing.csv, experts, layers), dtype=float)
    if routing.kind == "sampled":
        return _draw(experts, top_k, layers, tokens, seed)
    demand = np.ones((1, experts))
    if routing.zipf is not None:
        demand /= np.arange(1.0, experts + 1) ** routing.zipf
    if routing.hot_experts is not None:
        hot = list(routing.hot_experts)
        if hot and max(hot) >= experts:
            message = f"names expert {max(hot)}, but the model's {experts} experts run from 0 to {experts - 1}."
            raise ScenarioError([Problem("moe.routing.hot_experts", message)])
        demand[0, hot] = routing.load
    return demand


def _draw(experts: int, top_k: int, layers: int, tokens: int, seed: int) -> Floats:
    """Tokens for each expert when every token picks `top_k` distinct experts at random.

    A token with r picks left among n experts takes the next with probability r / n. So it is enough to know how many
    tokens have each r, and the cost does not grow with the tokens.
    """
    random = np.random.default_rng(seed)
    picks_left = np.arange(top_k + 1)
    waiting = np.tile(np.where(picks_left == top_k, tokens, 0), (layers, 1))
    counts = np.zeros((layers, experts))
    for expert in range(experts):
        taken = random.binomial(waiting, np.minimum(picks_left / (experts - expert), 1))
        waiting += np.roll(taken, -1, axis=1) - taken
        counts[:, expert] = taken.sum(axis=1)
    return counts


def _pick_rates(demand: Floats, top_k: int) -> Floats:
    """The demand scaled to sum to `top_k`. A token picks an expert only once, so what exceeds 1 goes to the others."""
    rates = np.ones(len(demand))
    below = np.ones(len(demand), dtype=bool)
    while below.any():
        weights = demand[below] / demand[below].max() if demand[below].any() else np.ones(below.sum())
        rates[below] = weights * (top_k - np.count_nonzero(~below)) / weights.sum()
        if rates.max() <= 1:
            break
        below &= rates < 1
        rates = np.minimum(rates, 1)
    return rates


def _keep(rates: Floats, capacity: float) -> ExpertLoads:
    kept = np.minimum(rates, capacity)
    return ExpertLoads(tuple(kept.tolist()), float((rates - kept).sum() / rates.sum()))
