"""The arguments that a launch script gives to Megatron, and the size of the job that it asks for."""

import re
from collections.abc import Mapping

from dessim.megatron.arguments import Arguments
from dessim.megatron.errors import UnreadableError
from dessim.megatron.shell import Shell
from dessim.megatron.variables import without_unset

_FLAG = re.compile(r"--([A-Za-z][\w-]*)(?:=(.*))?")
_SHAPE_FLAG = re.compile(r"--((en|de)coder-)?num-layers|--hidden-size")
_PRINTERS = ("echo", "printf")
_NODE_FLAGS = ("nnodes", "num-nodes", "nodes")
_GPU_FLAGS = ("nproc-per-node", "num-gpus", "gpus-per-node", "ntasks-per-node")


def read_script(text: str, environment: Mapping[str, str]) -> Arguments:
    slurm = _slurm_options(text)
    nodes, gpus_per_node = _first_count(slurm, ("nodes",)), _first_count(slurm, ("gpus-per-node", "gres"))
    shell = Shell(text, {**_slurm_environment(nodes, gpus_per_node), **environment})
    shell.read()
    launches = [words for words in shell.commands if words[0] not in _PRINTERS and _SHAPE_FLAG.search(" ".join(words))]
    if not launches:
        raise UnreadableError(
            "has neither a command that gives Megatron a model (--num-layers, --hidden-size) nor the argument dump of "
            "a training log. Is the file cut short, or is the command in a file that it sources?"
        )
    if len(launches) > 1:
        shell.assumptions.append(f"the first of the script's {len(launches)} launches is meant")
    values = _flags(launches[0])
    shell.assumptions += _left_out(shell, values)
    return Arguments(
        values,
        nodes=_first_count(values, _NODE_FLAGS) or nodes,
        gpus_per_node=_first_count(values, _GPU_FLAGS) or gpus_per_node or _first_count(slurm, _GPU_FLAGS),
        assumptions=shell.assumptions,
    )


def _left_out(shell: Shell, launched: Mapping[str, list[str]]) -> list[str]:
    """A script that is cut within its last command still parses, but leaves lists of flags unused."""
    passed = {*launched, *(flag for words in shell.commands for flag in _flags(words))}
    flags_by_name = {name: _flags(words) for name, words in shell.variables.values.items()}
    return [
        f"the flags in ${name} are unused on purpose: no command receives them"
        for name, flags in flags_by_name.items()
        if flags and passed.isdisjoint(flags)
    ]


def _flags(words: list[str]) -> dict[str, list[str]]:
    """Splits at every blank, since a command is often one string on its way to `bash -c` or `eval`."""
    values: dict[str, list[str]] = {}
    current: list[str] = []
    for word in " ".join(words).split():
        bare = word.strip("\"';")
        if match := _FLAG.fullmatch(bare) or _FLAG.fullmatch(without_unset(bare)):
            current = values[match[1].replace("_", "-")] = [match[2].strip("\"'")] if match[2] else []
        elif word != "\\":
            current.append(bare)
    return values


def _slurm_options(text: str) -> dict[str, list[str]]:
    lines = " ".join(re.findall(r"(?m)^[ \t]*#SBATCH([^#\n]*)", text))
    return _flags([re.sub(r"(?<!\S)-N\s*", "--nodes ", lines)])


def _slurm_environment(nodes: int | None, gpus_per_node: int | None) -> dict[str, str]:
    known = {
        "SLURM_NNODES": nodes,
        "SLURM_JOB_NUM_NODES": nodes,
        "SLURM_GPUS_PER_NODE": gpus_per_node,
        "SLURM_GPUS_ON_NODE": gpus_per_node,
    }
    return {name: str(value) for name, value in known.items() if value}


def _first_count(values: Mapping[str, list[str]], flags: tuple[str, ...]) -> int | None:
    """Also reads the last number of torchrun's `1:4` and of Slurm's `gpu:h100:8`."""
    for flag in flags:
        if values.get(flag) and (match := re.fullmatch(r"(?:[\w-]+:)*([1-9][0-9]{0,8})", values[flag][0])):
            return int(match[1])
    return None
