"""Runs flows through SimGrid's max-min model. Run it with the system's Python, which has Debian's python3-simgrid.

Standard input: {"links": {name: bytes a second}, "flows": [{"links": [name], "size_bytes": n, "at_s": t}]}.
Standard output: the time in seconds at which each flow ends, as a JSON list.
"""

import json
import sys

import simgrid

# With these settings and no latency, SimGrid shares links by plain max-min fairness.
SETTINGS = ["network/model:CM02", "network/TCP-gamma:0", "network/crosstraffic:0"]


def finish_times_s(capacities, flows):
    engine = simgrid.Engine(["flows", *(f"--cfg={setting}" for setting in SETTINGS)])
    zone = simgrid.NetZone.create_full_zone("network")
    links = {name: zone.create_link(name, float(rate)).set_latency(0.0).seal() for name, rate in capacities.items()}
    ends_s = [None] * len(flows)

    def move(index, source, target):
        simgrid.this_actor.sleep_until(flows[index]["at_s"])
        simgrid.Comm.sendto(source, target, flows[index]["size_bytes"])
        ends_s[index] = simgrid.Engine.clock

    # Each flow has a pair of hosts to itself, and so a route of its own.
    pairs = [[zone.create_host(f"{end} {index}", 1.0).seal() for end in ("from", "to")] for index in range(len(flows))]
    for flow, (source, target) in zip(flows, pairs, strict=True):
        route = [simgrid.LinkInRoute(links[name]) for name in flow["links"]]
        zone.add_route(source.netpoint, target.netpoint, None, None, route, False)
    zone.seal()
    for index, (source, target) in enumerate(pairs):
        simgrid.Actor.create(f"flow {index}", source, move, index, source, target)
    engine.run()
    return ends_s


if __name__ == "__main__":
    problem = json.load(sys.stdin)
    print(json.dumps(finish_times_s(problem["links"], problem["flows"])))
