"""Shell variables, and the expansion of words.

What cannot be known stays in the text between ⟦ and ⟧. It is an error only if a flag that matters receives it, and
the message can then name it.
"""

import re
from collections.abc import Mapping

from dessim.megatron.arithmetic import evaluate
from dessim.megatron.errors import UnreadableError
from dessim.megatron.tokens import group_end

MOST_CHARACTERS = 4_000_000
UNKNOWN = re.compile(r"⟦([^⟧]*)⟧")
_UNSET = re.compile(r"⟦\$[\w@*]+⟧")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!]")
_BRACED = re.compile(r"(#?)(\w+|[@*])(?:\[([^\]]*)\])?(?:(:?[-=+?])(.*)|(,,|\^\^))?", re.DOTALL)


def without_unset(text: str) -> str:
    """The text as a shell with an empty environment would see it."""
    return _UNSET.sub("", text)


def as_written(text: str) -> str:
    """For messages: what is unknown, as the script spells it."""
    return UNKNOWN.sub(lambda match: match[1].replace("·", " "), text)


def _unknown(source: str) -> str:
    return "⟦" + re.sub(r"[\s⟦⟧]+", "·", source) + "⟧"


class Variables:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.values = {name: [value] for name, value in environment.items()}
        self._characters = 0

    def assign(self, name: str, word: str, append: bool) -> None:
        before = self.values.get(name) or [""]
        self.values[name] = [(before[0] if append else "") + self.expand(word), *before[1:]]

    def assign_array(self, name: str, words: list[str], append: bool) -> None:
        self.values[name] = (self.values.get(name, []) if append else []) + self.fields(words)

    def fields(self, words: list[str]) -> list[str]:
        """Expanded and split at blanks, except a quoted word that holds no array."""
        fields = []
        for word in words:
            text = self.expand(word)
            fields += [text] if word[0] in "\"'" and "@" not in word else text.split()
        return fields

    def expand(self, word: str) -> str:
        parts, at, quoted = [], 0, False
        while at < len(word):
            character = word[at]
            if character == '"':
                part, end, quoted = "", at + 1, not quoted
            elif character == "'" and not quoted:
                end = group_end(word, at)
                part = word[at + 1 : end - 1]
            elif character == "\\":
                part, end = word[at + 1 : at + 2].strip("\n"), at + 2
            elif character in "$`":
                part, end = self._substitution(word, at)
            else:
                part, end = character, at + 1
            self._count(part)
            parts.append(part)
            at = end
        return "".join(parts)

    def number(self, expression: str) -> int | None:
        text = re.sub(r"[A-Za-z_]\w*", lambda name: f"({self.expand('$' + name[0])})", self.expand(expression))
        value = evaluate(text)
        return value if isinstance(value, int) else None

    def _count(self, part: str) -> None:
        self._characters += len(part) + 1
        if self._characters > MOST_CHARACTERS:
            raise UnreadableError(f"its variables expand to more than the limit of {MOST_CHARACTERS:,} characters.")

    def _substitution(self, word: str, at: int) -> tuple[str, int]:
        if word.startswith("${", at):
            end = group_end(word, at + 1)
            return self._parameter(word[at + 2 : end - 1]), end
        if word.startswith(("$(", "`"), at):
            end = group_end(word, at + (word[at] == "$"))
            source = word[at:end]
            sum_text = re.fullmatch(r"\$\(\((.*)\)\)|(?:\$\(|`)expr (.*)[)`]", source, re.DOTALL)
            value = self.number(sum_text[1] or sum_text[2] or "0") if sum_text else None
            return _unknown(source) if value is None else str(value), end
        if name := _NAME.match(word, at + 1):
            return self._parameter(name[0]), name.end()
        return "$", at + 1

    def _parameter(self, source: str) -> str:
        match = _BRACED.fullmatch(source)
        if match is None:
            return _unknown(f"${{{source}}}")
        length, name, index, sign, other, case = match.groups()
        items = self.values.get(name, [])
        if index not in ("@", "*") and name not in ("@", "*"):
            position = self.number(index) if index else 0
            if position is None:
                return _unknown(f"${{{source}}}")
            items = items[position:][:1]
        text = " ".join(items)
        if length:
            return str(len(items) if index in ("@", "*") else len(without_unset(text)))
        if sign:
            is_set = bool(without_unset(text)) if sign[0] == ":" else name in self.values
            if sign[-1] == "+":
                return self.expand(other) if is_set else ""
            if sign[-1] == "=" and not is_set:
                self.assign(name, other, append=False)
            if sign[-1] != "?" and not is_set:
                return self.expand(other)
        if name not in self.values:
            return _unknown(f"${name}")
        return {",,": text.lower(), "^^": text.upper()}.get(case, text)
