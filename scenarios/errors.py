"""What is wrong with a user's input, and where."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

_PROBLEMS_SHOWN = 50
_CHOICES_SHOWN = 40
_CHARACTERS_SHOWN = 80


@dataclass(frozen=True)
class Problem:
    """One mistake. `key` is dotted, such as `faults[0].gpu`, and is empty where a whole file is at fault."""

    key: str
    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ", ".join(part for part in (self.file, self.line and f"line {self.line}") if part)
        return ": ".join(part for part in (place, self.key, self.message) if part)

    def under(self, parent: str) -> "Problem":
        """The same problem, as seen from the section that holds `parent`."""
        return replace(self, key=join_key(parent, self.key))


class ScenarioError(ValueError):
    """Bad input. It carries every problem found, so that one round of edits can fix them all."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:_PROBLEMS_SHOWN]]
        if hidden := len(self.problems) - len(lines):
            lines.append(f"... and {hidden:,} more")
        return "\n".join(lines)


def join_key(*parts: str | int) -> str:
    """`faults`, 0 and `gpu` as `faults[0].gpu`."""
    key = ""
    for part in parts:
        if isinstance(part, int):
            key += f"[{part}]"
        elif part:
            key += f".{part}" if key and not part.startswith("[") else part
    return key


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, with its leading space: the likeliest meaning, or else the choices."""
    from difflib import get_close_matches

    names = {name.lower(): name for name in known}
    word = word.lower()[:_CHARACTERS_SHOWN]
    # A slip of a letter or two; else a part of a longer name (h100), perhaps with a slip at its end; else a far guess.
    matches = get_close_matches(word, names, n=1, cutoff=0.75)
    matches = matches or [name for name in names if len(word) > 2 and word in name][:3]
    matches = matches or [name for name in names if len(word) > 3 and name.startswith(word[:-1])][:3]
    matches = matches or get_close_matches(word, names, n=1, cutoff=0.6)
    if matches:
        return f" Did you mean {' or '.join(names[match] for match in matches)}?"
    if not names:
        return ""
    ending = ", ..." if len(names) > _CHOICES_SHOWN else "."
    return f" Choose from {', '.join(list(names.values())[:_CHOICES_SHOWN])}{ending}"


def shown(value: object) -> str:
    """A user's value as a message quotes it: short, and in YAML's words."""
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if value is None:
        return "an empty value"
    if isinstance(value, bool):
        return str(value).lower()
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}..."
