"""Whole-number arithmetic, and the lists such as `[0]*3+[1]*58` that Megatron accepts. Nothing is executed."""

import ast
import operator
from collections.abc import Callable
from typing import Any

_LARGEST_NUMBER = 2**63
_LONGEST_LIST = 100_000
_LARGEST_EXPONENT = 63


def _divide(left: int, right: int) -> int:
    """The shell rounds towards zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Mod: lambda left, right: left - right * _divide(left, right),
    ast.Pow: operator.pow,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def evaluate(text: str) -> int | list[int] | None:
    """None for anything else, and for a result too large to be meant."""
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, KeyError, ZeroDivisionError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr) -> int | list[int]:
    match node:
        case ast.Constant(value=int(number)) if number < _LARGEST_NUMBER:
            return number
        case ast.List(elts=items):
            return [operator.index(_value(item)) for item in items]  # type: ignore[arg-type]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return _apply(ast.Sub, 0, _value(operand))
        case ast.BinOp(left=left, op=sign, right=right) | ast.Compare(left=left, ops=[sign], comparators=[right]):
            return _apply(type(sign), _value(left), _value(right))
    raise ValueError("not arithmetic")


def _apply(sign: type, left: Any, right: Any) -> int | list[int]:
    if sign is ast.Pow and not 0 <= right <= _LARGEST_EXPONENT:
        raise ValueError("too large")
    if sign is ast.Mult and list in (type(left), type(right)) and _size(left) * _size(right) > _LONGEST_LIST:
        raise ValueError("too long")
    result = _OPERATORS[sign](left, right)
    if _size(result) > (_LONGEST_LIST if isinstance(result, list) else _LARGEST_NUMBER):
        raise ValueError("too large")
    return result if isinstance(result, list) else int(result)


def _size(value: int | list[int]) -> int:
    return len(value) if isinstance(value, list) else abs(value)
