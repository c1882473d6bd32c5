"""The types of keys that carry no unit: numbers, switches, names, choices and paths."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WrapValidator
from pydantic import ValidatorFunctionWrapHandler as Handler

from dessim.scenarios import limits
from dessim.scenarios.errors import nearest, shown
from dessim.scenarios.units import IndexSet, parse_quantity

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_Item = TypeVar("_Item")


@dataclass
class Context:
    """What the checks of one scenario need to know besides the document."""

    folder: Path = field(default_factory=Path)
    presets: Mapping[str, Collection[str]] = field(default_factory=dict)
    set_members: int = 0


def context_of(info: ValidationInfo) -> Context:
    return info.context or Context()


def _number(value: object, expected: str) -> Decimal:
    number, rest = parse_quantity(value, expected)
    if rest:
        raise ValueError(f"expected {expected}, not {shown(value)}.")
    return number


def _whole(value: object) -> int:
    number = _number(value, "a whole number")
    if number != number.to_integral_value():
        raise ValueError(f"expected a whole number, not {shown(value)}.")
    return int(number)


def _real(value: object) -> float:
    return float(_number(value, "a number"))


def _ratio(value: object) -> float:
    if not (isinstance(value, str) and ":" in value):
        return _real(value)
    above, below = map(_real, value.split(":", 1))
    if not below:
        raise ValueError(f"{shown(value)} divides by zero.")
    return above / below


def _switch(value: object) -> bool:
    if not isinstance(value, str | bool) or str(value).lower() not in _SWITCHES:
        raise ValueError(f"expected true or false, not {shown(value)}.")
    return _SWITCHES[str(value).lower()]


def _name(value: object) -> str:
    if isinstance(value, bool | float):
        raise ValueError(f"{shown(value)} is not read as a name. Put it in quotes.")
    if not isinstance(value, str | Integral) or not str(value).strip():
        raise ValueError(f"expected a name, not {shown(value)}.")
    return str(value).strip()


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def as_list(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def resolve_path(written: str, folder: Path) -> Path:
    """A path in a scenario is relative to the scenario's folder, and may have been typed on Windows."""
    return folder / os.path.expanduser(written.replace("\\", "/"))


def _existing_path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value):
        raise ValueError(f"expected a path, not {shown(value)}.")
    path = resolve_path(os.fspath(value), context_of(info).folder)
    if not os.path.exists(path):
        raise ValueError(f"there is no file or folder {path}. Paths are relative to the scenario file.")
    return path


def _counted(value: object, parse: Handler, info: ValidationInfo) -> Any:
    """Ranges are short to write and long to hold, so a scenario's sets share one allowance."""
    context = context_of(info)
    if context.set_members > limits.SET_MEMBERS:
        raise ValueError(f"the scenario's sets together pass the limit of {limits.SET_MEMBERS:,} members.")
    members = parse(value)
    context.set_members += len(members)
    return members


def _above_zero(amount: float) -> float:
    if amount < 1:
        raise ValueError("must be more than 0; the least is one byte, or one byte a second.")
    return amount


def preset_of(key: str) -> AfterValidator:
    """Holds a name to the presets that the loader was given for `key`, if it was given any."""

    def check(name: str, info: ValidationInfo) -> str:
        known = context_of(info).presets.get(key)
        if known is not None and name.lower() not in known:
            raise ValueError(f"unknown preset {shown(name)}.{nearest(name, sorted(known))}")
        return name.lower()

    return AfterValidator(check)


Whole = Annotated[int, Field(ge=0, le=limits.COUNT), BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=1, le=limits.COUNT), BeforeValidator(_whole)]
GpuCount = Annotated[int, Field(ge=1, le=limits.GPUS), BeforeValidator(_whole)]
GpuNumber = Annotated[int, Field(ge=0, le=limits.GPUS - 1), BeforeValidator(_whole)]
Seed = Annotated[int, Field(ge=0, le=2**63 - 1), BeforeValidator(_whole)]
Factor = Annotated[float, Field(ge=1 / limits.FACTOR, le=limits.FACTOR), BeforeValidator(_real)]
Ratio = Annotated[float, Field(ge=1 / limits.FACTOR, le=limits.FACTOR), BeforeValidator(_ratio, float | str)]
Switch = Annotated[bool, BeforeValidator(_switch)]
Name = Annotated[str, BeforeValidator(_name, str | int)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list, Name | list[Name])]
Choice = Annotated[_Item, BeforeValidator(lower_case)]
InputPath = Annotated[Path, BeforeValidator(_existing_path, str)]
Members = Annotated[IndexSet, WrapValidator(_counted)]
Positive = Annotated[_Item, AfterValidator(_above_zero)]
