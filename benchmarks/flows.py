"""The same random sends through dessim and through SimGrid."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from random import Random

from cases import textbook
from meter import Cost, run_command, run_dessim

# Debian's python3-simgrid installs for the system's Python only.
SYSTEM_PYTHON = Path("/usr/bin/python3")
SIMGRID_SCRIPT = Path(__file__).resolve().parents[1] / "tests" / "support" / "simgrid_flows.py"
NODES, NODES_PER_LEAF, OVERSUBSCRIPTION = 128, 16, 2
BYTES_PER_S = {"nic": 50e9, "uplink": 50e9 * NODES_PER_LEAF / OVERSUBSCRIPTION}


@dataclass(frozen=True)
class Send:
    source: int
    target: int
    size_mb: int
    at_ms: int

    def links(self) -> list[str]:
        up, down = self.source // NODES_PER_LEAF, self.target // NODES_PER_LEAF
        over_spine = [f"uplink {up} out", f"uplink {down} in"] if up != down else []
        return [f"nic {self.source} out", *over_spine, f"nic {self.target} in"]


def random_sends(count: int) -> list[Send]:
    """They start faster than they end, so most are under way at once."""
    random = Random(0)
    pairs = [random.sample(range(NODES), 2) for _ in range(count)]
    return [Send(source, target, random.randint(1, 999), random.randint(0, 30)) for source, target in pairs]


def has_simgrid() -> bool:
    command = [str(SYSTEM_PYTHON), "-c", "import simgrid"]
    return SYSTEM_PYTHON.exists() and subprocess.run(command, capture_output=True).returncode == 0


def through_dessim(sends: list[Send]) -> tuple[Cost, list[float]]:
    """The cost, and the second at which each send ends."""
    tasks = [
        {
            "name": f"s{n}",
            "send": f"{send.size_mb} MB",
            "from": send.source,
            "to": send.target,
            "at": f"{send.at_ms} ms",
        }
        for n, send in enumerate(sends)
    ]
    cost = run_dessim(textbook(tasks, NODES, NODES_PER_LEAF, OVERSUBSCRIPTION), ("--json", "-"))
    spans = json.loads(cost.output)["tasks"]
    return cost, [spans[task["name"]]["end_s"] for task in tasks]


def through_simgrid(sends: list[Send]) -> tuple[Cost, list[float]]:
    flows = [{"links": send.links(), "size_bytes": send.size_mb * 10**6, "at_s": send.at_ms / 1e3} for send in sends]
    links = {link: BYTES_PER_S[link.split()[0]] for send in sends for link in send.links()}
    cost = run_command([str(SYSTEM_PYTHON), str(SIMGRID_SCRIPT)], json.dumps({"links": links, "flows": flows}))
    return cost, json.loads(cost.output)
