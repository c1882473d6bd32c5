"""Splits shell text into words and operators. Words keep their quotes, for the expansion to read."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dessim.megatron.errors import UnreadableError

_BLANK = re.compile(r"(?:[^\S\n]|\\[ \t]*\n)+|#[^\n]*")
_OPERATOR = re.compile(r"\n|;;&?|&&|\|\||\d*(?:<<<|[<>]&|>>|<(?![<(])|>(?!\())|&>>?|\|&|[;&|)]|\((?!\()")
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*(['\"\\]?)([\w-]+)['\"]?")
_CLOSERS = {"(": ")", "{": "}", '"': '"', "'": "'", "`": "`"}


class Token(NamedTuple):
    text: str
    line: int
    is_word: bool


def tokenize(text: str) -> Iterator[Token]:
    """A here-document comes as one more word of its command."""
    at, line = 0, 1
    bodies_end = 0
    while at < len(text):
        if match := _BLANK.match(text, at):
            end = match.end()
        elif match := _OPERATOR.match(text, at):
            yield Token(match[0], line, False)
            end = max(match.end(), bodies_end) if match[0] == "\n" else match.end()
        elif match := _HERE_DOCUMENT.match(text, at):
            body, bodies_end = _here_document(text, match, line)
            yield Token(body, line, True)
            end = match.end()
        else:
            end = _word_end(text, at)
            yield Token(text[at:end], line, True)
        line += text.count("\n", at, end)
        at = end
    if re.search(r"(?m)^[^#\n]*\\\s*\Z", text):
        raise UnreadableError(
            "ends in a backslash. Is the file cut short? If it is whole, remove that backslash.", line
        )


def group_end(text: str, start: int) -> int:
    """The index after the quote or bracket that closes the one at `start`."""
    opener, at = text[start], start + 1
    while at < len(text):
        character = text[at]
        if character == _CLOSERS[opener]:
            return at + 1
        if opener == "'":
            at += 1
        elif opener in "({" and character in (opener, *"\"'"):
            at = group_end(text, at)
        else:
            at = _next(text, at)
    raise UnreadableError(f"{opener} is never closed. Is the file cut short?", text.count("\n", 0, start) + 1)


def _next(text: str, at: int) -> int:
    if text.startswith(("$(", "${"), at):
        return group_end(text, at + 1)
    if text[at] == "`":
        return group_end(text, at)
    return at + (2 if text[at] == "\\" else 1)


def _word_end(text: str, at: int) -> int:
    if text.startswith("((", at):
        return group_end(text, at)
    if text.startswith(("<(", ">("), at):
        return group_end(text, at + 1)
    start = at
    while at < len(text) and (at == start or not (text[at].isspace() or text[at] in ";&|()<>")):
        at = group_end(text, at) if text[at] in "\"'" else _next(text, at)
    return at


def _here_document(text: str, opening: re.Match[str], line: int) -> tuple[str, int]:
    start = text.find("\n", opening.end())
    closing = re.compile(rf"^\t*{opening[2]}[ \t]*$", re.MULTILINE).search(text, start) if start >= 0 else None
    if closing is None:
        raise UnreadableError(f"the text after <<{opening[2]} never ends. Is the file cut short?", line)
    body = re.sub(r"(?m)^[ \t]*#.*", "", text[start : closing.start()])
    return '"' + re.sub("[\"'`]", " ", body) + '"', closing.end()
