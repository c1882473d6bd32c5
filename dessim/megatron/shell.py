"""Follows a shell script without running it, to find the commands that it would run.

Every method reads one construct. With `live` false it only steps over it, as for a branch that is not taken.
"""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from dessim.megatron.conditions import both, either, holds, negated
from dessim.megatron.errors import UnreadableError
from dessim.megatron.tokens import Token, tokenize
from dessim.megatron.variables import UNKNOWN, Variables, as_written, without_unset

MOST_STEPS = 1_000_000
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_DECLARATIONS = ("export", "local", "declare", "readonly", "typeset")
_SEPARATORS = ("\n", ";", "&")
_END = ""


class Shell:
    def __init__(self, text: str, environment: Mapping[str, str]) -> None:
        self.variables = Variables(environment)
        self.commands: list[list[str]] = []
        self.assumptions: list[str] = []
        self._tokens = [*tokenize(text), Token(_END, text.count("\n") + 1, False)]
        self._at = self._steps = 0
        self._functions: dict[str, int] = {}

    def read(self) -> None:
        self._block(True, _END)

    @property
    def _next(self) -> Token:
        return self._tokens[self._at]

    def _take(self) -> str:
        if self._next.text == _END:
            raise UnreadableError("ends inside a block, an array or a command. Is the file cut short?", self._next.line)
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise UnreadableError(f"takes more than the limit of {MOST_STEPS:,} steps to read.")
        self._at += 1
        return self._tokens[self._at - 1].text

    def _skip(self, *texts: str) -> bool:
        start = self._at
        while self._next.text in texts:
            self._take()
        return self._at > start

    def _until(self, *closers: str) -> list[str]:
        words = []
        while (text := self._take()) not in closers:
            words += [text] if text != "\n" else []
        return words

    def _block(self, live: bool, *closers: str) -> bool | None:
        """Commands up to a closer, which is left to read. Returns whether the last one succeeds."""
        status: bool | None = None
        self._skip(*_SEPARATORS)
        while self._next.text not in closers:
            status = self._chain(live)
            self._skip(*_SEPARATORS)
        return status

    def _chain(self, live: bool) -> bool | None:
        status = self._command(live)
        while self._next.text in ("&&", "||", "|", "|&"):
            sign = self._take()
            self._skip("\n")
            # A command whose outcome is unknown is taken to succeed, as in `cd somewhere && torchrun ...`.
            if sign == "&&":
                status = both(status, self._command(live and status is not False))
            elif sign == "||":
                status = either(status, self._command(live and status is False))
            else:
                status = self._command(live)
        return status

    def _command(self, live: bool) -> bool | None:
        text = self._next.text
        compounds = {"if": self._if, "case": self._case, "for": self._for, "while": self._loop, "until": self._loop}
        if self._skip("!"):
            return negated(self._command(live))
        if text in compounds:
            self._take()
            compounds[text](live)
        elif text in ("{", "("):
            self._block(live, {"{": "}", "(": ")"}[self._take()])
            self._take()
        elif text in ("[", "[["):
            words = self._until("]" * len(self._take()))
            return holds([self.variables.expand(word) for word in words]) if live else None
        elif text.startswith("(("):
            value = self.variables.number(self._take()[2:-2])
            return None if value is None else bool(value)
        elif text == "function" or [token.text for token in self._tokens[self._at + 1 : self._at + 3]] == ["(", ")"]:
            if text.endswith("="):
                return self._simple(live)
            self._function(live)
        else:
            return self._simple(live)
        return None

    def _if(self, live: bool) -> None:
        keyword = "if"
        while keyword != "fi":
            line, truth = self._next.line, None if keyword != "else" else True
            if keyword != "else":
                truth = self._block(live, "then")
                self._take()
            start = self._at
            self._block(live and bool(truth), "elif", "else", "fi")
            if live and truth is None and self._has_effect(start):
                self.assumptions.append(f"the condition on line {line} is false: only running it would tell")
            live, keyword = live and not truth, self._take()

    def _has_effect(self, start: int) -> bool:
        return any(_ASSIGNMENT.match(token.text) or "--" in token.text for token in self._tokens[start : self._at])

    def _case(self, live: bool) -> None:
        line = self._next.line
        subject = without_unset(self.variables.expand("".join(self._until("in"))))
        if live and UNKNOWN.search(subject):
            self.assumptions.append(f"the case on line {line} takes its default: only running it would tell")
        self._skip("\n")
        while self._next.text != "esac":
            patterns = [self.variables.expand(word) for word in self._until(")") if word not in ("(", "|")]
            chosen = live and any(fnmatchcase(subject, pattern) for pattern in patterns)
            self._block(chosen, ";;", ";;&", "esac")
            self._skip(";;", ";;&", "\n")
            live = live and not chosen
        self._take()

    def _for(self, live: bool) -> None:
        line, words = self._next.line, [word for word in self._until("do") if word != ";"]
        values = self.variables.fields(words[2:]) if live else []
        if values:
            self.variables.values[words[0]] = values[:1]
            self.assumptions.append(f"the loop on line {line} is read for its first value only")
        self._block(live, "done")
        self._take()

    def _loop(self, live: bool) -> None:
        """Such loops mostly parse the script's own options, of which there are none."""
        if live:
            self.assumptions.append(f"the loop on line {self._next.line} does not run")
        self._until("do")
        self._block(False, "done")
        self._take()

    def _function(self, live: bool) -> None:
        self._skip("function")
        name = self._take()
        self._skip("(", ")")
        self._skip("\n")
        if live:
            self._functions[name] = self._at
        self._command(False)

    def _call(self, name: str, arguments: list[str]) -> None:
        values, resume = self.variables.values, self._at
        outer = {key: values.pop(key) for key in list(values) if key.isdigit() or key == "@"}
        inner = {"@": arguments} | {str(number): [value] for number, value in enumerate(arguments, 1)}
        values.update(inner)
        self._at = self._functions[name]
        self._command(True)
        self._at = resume
        for key in inner:
            values.pop(key, None)
        values.update(outer)

    def _simple(self, live: bool) -> bool | None:
        words: list[str] = []
        if not self._next.is_word and not self._is_redirection():
            line = self._next.line
            raise UnreadableError(f"is not a shell script: {self._take()!r} is out of place.", line)
        while self._next.is_word or self._is_redirection():
            if self._is_redirection():
                self._take()
                self._take()
            elif (match := _ASSIGNMENT.match(self._next.text)) and (not words or words[0] in _DECLARATIONS):
                self._assignment(match, live)
            else:
                words.append(self._take())
        if self._next.text == "(":
            raise UnreadableError("is not a shell script: '(' is out of place.", self._next.line)
        return self._carry_out(self.variables.fields(words)) if live else None

    def _is_redirection(self) -> bool:
        return not self._next.is_word and bool(set(self._next.text) & set("<>"))

    def _assignment(self, match: re.Match[str], live: bool) -> None:
        name, plus, word = match.groups()
        self._take()
        if not word and self._skip("("):
            items = self._until(")")
            if live:
                self.variables.assign_array(name, items, bool(plus))
        elif live:
            self.variables.assign(name, word, bool(plus))

    def _carry_out(self, words: list[str]) -> bool | None:
        match words:
            case [] | ["true" | ":", *_]:
                return True
            case [name, *_] if name in _DECLARATIONS:
                return True
            case ["false"]:
                return False
            case ["test", *rest]:
                return holds(rest)
            case ["unset", *names]:
                for name in names:
                    self.variables.values.pop(name, None)
            case ["source" | ".", path, *_]:
                self.assumptions.append(f"{as_written(path)}, which the script sources, sets nothing that matters")
            case [name, *arguments] if name in self._functions:
                self._call(name, arguments)
            case _:
                self.commands.append(words)
        return None
