"""From a file to the draft of a scenario."""

from collections.abc import Mapping
from pathlib import Path

from dessim.megatron.arguments import Arguments
from dessim.megatron.draft import Draft
from dessim.megatron.errors import UnreadableError
from dessim.megatron.log import is_log, read_log
from dessim.megatron.model import put_model
from dessim.megatron.parallel import put_cluster, put_parallel
from dessim.megatron.script import read_script
from dessim.megatron.training import put_training
from dessim.megatron.unmodelled import unmodelled_flags
from dessim.scenarios.errors import Problem, ScenarioError
from dessim.scenarios.text import read_text

LOG_BYTES = 256 * 2**20
SCRIPT_CHARACTERS = 2**20


def import_file(
    path: Path, environment: Mapping[str, str], gpu: str | None, nodes: int | None, gpus_per_node: int | None
) -> Draft:
    """Raises a ScenarioError that names the file."""
    try:
        args = _arguments(read_text(path, LOG_BYTES), environment)
        draft = Draft(list(args.assumptions), unmodelled_flags(args))
        put_model(draft, args)
        gpus = put_cluster(draft, args, gpu, nodes, gpus_per_node)
        put_parallel(draft, args, gpus)
        put_training(draft, args, gpus)
    except UnreadableError as error:
        raise ScenarioError([Problem("", str(error), str(path), error.line)]) from None
    return draft


def _arguments(text: str, environment: Mapping[str, str]) -> Arguments:
    if not text.strip():
        raise UnreadableError("is empty.")
    if is_log(text):
        return read_log(text)
    if len(text) > SCRIPT_CHARACTERS:
        raise UnreadableError(
            f"has no argument dump, and exceeds a script's limit of {SCRIPT_CHARACTERS:,} characters."
        )
    try:
        return read_script(text, environment)
    except RecursionError:
        raise UnreadableError("nests its blocks, quotes or calls too deeply to read.") from None
