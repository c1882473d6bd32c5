"""The shell's `test`, in three-valued logic: None where the answer needs the machine that the script runs on."""

import operator
import re
from fnmatch import fnmatchcase

from dessim.megatron.variables import UNKNOWN, without_unset

_COMPARISONS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def both(left: bool | None, right: bool | None) -> bool | None:
    return False if False in (left, right) else left and right


def either(left: bool | None, right: bool | None) -> bool | None:
    return negated(both(negated(left), negated(right)))


def holds(words: list[str]) -> bool | None:
    """`words` are what stands between the brackets, expanded."""
    if "(" in words:
        return None
    for signs, join in ((("||", "-o"), either), (("&&", "-a"), both)):
        for at, word in enumerate(words):
            if word in signs:
                return join(holds(words[:at]), holds(words[at + 1 :]))
    if words[:1] == ["!"]:
        return negated(holds(words[1:]))
    words = [without_unset(word) for word in words]
    return None if any(map(UNKNOWN.search, words)) else _comparison(words)


def _comparison(words: list[str]) -> bool | None:
    match words:
        case [text] | ["-n", text]:
            return bool(text)
        case ["-z", text]:
            return not text
        case [text, "=" | "==" | "!=" as sign, pattern]:
            return fnmatchcase(text, pattern) != (sign == "!=")
        case [left, sign, right] if sign in _COMPARISONS:
            if all(re.fullmatch(r"-?\d{1,18}", side) for side in (left, right)):
                return bool(_COMPARISONS[sign](int(left), int(right)))
    return None
