"""Weighted max-min fairness by progressive filling.

Find rates x such that, on every resource r, the sum over users u of weight[u, r] * x[u] is at most capacity[r], and no
x[u] can grow without lowering one that is no larger. Raise all rates together; when a resource fills, freeze its users;
go on with the rest. The answer is unique (Bertsekas and Gallager, Data Networks, section 6.5.2).
"""

import numpy as np

from dessim.topology.collective import Floats, Ints

TIE = 1 + 1e-12


def fair_rates(user: Ints, resource: Ints, weight: Floats, capacity: Floats, users: int) -> tuple[Floats, Ints]:
    """Each user's rate, and the first resource that froze it. Entry i says that `user[i]` uses `resource[i]`.

    A user of no resource gets an infinite rate and the resource -1.
    """
    rates, frozen_by = np.full(users, np.inf), np.full(users, -1)
    spare = capacity.astype(float)
    while len(user):
        demand = np.bincount(resource, weight, len(spare))
        fills_at = np.maximum(spare[resource], 0) / demand[resource]
        level = fills_at.min()
        full = np.flatnonzero(fills_at <= level * TIE)[::-1]
        rates[user[full]], frozen_by[user[full]] = level, resource[full]
        rising = frozen_by[user] < 0
        spare -= level * np.bincount(resource[~rising], weight[~rising], len(spare))
        user, resource, weight = user[rising], resource[rising], weight[rising]
    return rates, frozen_by
