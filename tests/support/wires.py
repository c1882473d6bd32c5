"""Scenarios to work out by hand: one GPU in a node, two nodes under a leaf, and 20 ms for 1 GB through a NIC."""

import dessim


def wires(tasks, nodes=4, fabric=None, **keys):
    cluster = {"gpu": "h100-sxm", "nodes": nodes, "gpus_per_node": 1, "nic": {"bandwidth": "50 GB/s"}, "ideal": True}
    cluster["fabric"] = {"kind": "fat-tree", "nodes_per_leaf": 2, **(fabric or {})}
    return {"cluster": cluster, "tasks": tasks, **keys}


def send(name, source, target, size="1 GB", **keys):
    return {"name": name, "send": size, "from": source, "to": target, **keys}


def simulate(scenario, **options):
    return dessim.simulate(dessim.load(scenario), **options)


def ends_ms(scenario):
    return {name: task["end_s"] * 1e3 for name, task in simulate(scenario).tasks.items()}
