"""Megatron's arguments by flag, whether a command line or a log gave them."""

import math
import re
from dataclasses import dataclass, field

from dessim.megatron.errors import UnreadableError
from dessim.megatron.variables import UNKNOWN, as_written
from dessim.scenarios.errors import shown


@dataclass
class Arguments:
    """`values` is keyed by flags without their dashes. A switch has no values if on, and is absent if off."""

    values: dict[str, list[str]]
    gpus: int | None = None
    nodes: int | None = None
    gpus_per_node: int | None = None
    assumptions: list[str] = field(default_factory=list)

    def has(self, *flags: str) -> bool:
        return any(flag in self.values for flag in flags)

    def words(self, flag: str) -> list[str]:
        return [word for value in self.values.get(flag, ()) for word in re.findall(r"[\w.-]+", UNKNOWN.sub("", value))]

    def text(self, flag: str, default: str = "") -> str:
        if flag not in self.values:
            return default
        if not self.values[flag]:
            raise UnreadableError(f"--{flag} has no value.")
        value = self.values[flag][0]
        if UNKNOWN.search(value):
            raise UnreadableError(
                f"--{flag} is {shown(as_written(value))}, which the script does not settle. "
                "Give its variables with --env NAME=VALUE, or write the value into a copy of the script."
            )
        return value

    def whole(self, flag: str, default: int = 0) -> int:
        text = self.text(flag, str(default))
        if not re.fullmatch(r"[0-9]{1,18}", text):
            raise UnreadableError(f"--{flag} must be a whole number, not {shown(text)}.")
        return int(text)

    def count(self, flag: str, default: int | None = None) -> int:
        """A whole number from 1. Without a default, the flag must be there."""
        if default is None and not self.has(flag):
            raise UnreadableError(f"gives no --{flag}, which Megatron needs. Is the file cut short?")
        if not (value := self.whole(flag, default or 0)):
            raise UnreadableError(f"--{flag} must be at least 1.")
        return value

    def number(self, flag: str, default: float) -> float:
        text = self.text(flag, str(default))
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise UnreadableError(f"--{flag} must be a number, not {shown(text)}.")
        return value
