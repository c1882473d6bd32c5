"""How many layers each pipeline stage gets."""


def deal_layers(layers: int, stages: int) -> list[int]:
    """Deal layers evenly. The short stages are the last, the first, the second-last, the second and so on.

    The ends go short because they also hold the loss and the embedding. A short stage may be empty.
    """
    short = -layers % stages
    full_size = (layers + short) // stages
    full_stages = range(short // 2, short // 2 + stages - short)
    return [full_size if stage in full_stages else full_size - 1 for stage in range(stages)]
