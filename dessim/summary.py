"""A result as text for the terminal.

Each section is a function from a result to its lines, and gives none where it does not apply. The text is plain, so
that it pastes into a ticket, and a name that the user chose is never read as markup.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from dessim.scenarios.units import format_bytes, format_time

if TYPE_CHECKING:
    from dessim import Result

BAR_WIDTH = 30
LABEL_WIDTH = 12
LINKS_SHOWN_PER_KIND = 2
TASKS_SHOWN = 20

_BLOCK = "\N{LOWER SEVEN EIGHTHS BLOCK}"
_ALARM = "DOES NOT FIT"
_LABELS = {"warmup": "warm-up", "cooldown": "cool-down"}


def summarize(result: "Result", *, encoding: str = "utf-8", color: bool = False) -> str:
    sections = (section(result) for section in SECTIONS)
    text = "\n\n".join("\n".join(_styled(lines) if color else lines) for lines in sections if lines)
    return text if _BLOCK.encode(encoding, errors="ignore") else text.replace(_BLOCK, "#")


def _headline(result: "Result") -> list[str]:
    rows = {"Step time": format_time(result.step_time_s)}
    if result.tokens_per_s:
        rows["Throughput"] = f"{result.tokens_per_s:,.0f} tokens/s, {result.tokens_per_s / result.gpus:,.0f} per GPU"
    if result.mfu and result.hfu:
        rows["MFU"] = f"{result.mfu:.1%}" + (f" (HFU {result.hfu:.1%})" if result.hfu - result.mfu >= 0.001 else "")
    if result.memory["peak_bytes"]:
        rows["Memory"] = _memory_verdict(result)
    if result.parameters and result.active_parameters:
        rows["Parameters"] = f"{_count(result.parameters)}, {_count(result.active_parameters)} active per token"
    rows["GPUs"] = f"{result.gpus:,}, simulated as {result.simulated_gpus:,}"
    return [_printable(result.description), *(f"  {label:<12}{text}" for label, text in rows.items())]


def _memory_verdict(result: "Result") -> str:
    memory = result.memory
    spare_bytes = memory["capacity_bytes"] - memory["reserve_bytes"] - memory["peak_bytes"]
    verdict = f"fits, {_gib(spare_bytes)} to spare" if memory["fits"] else f"{_ALARM}, {_gib(-spare_bytes)} too much"
    used = f"{_gib(memory['peak_bytes'])} + {_gib(memory['reserve_bytes'])} reserve"
    return f"{used} of {_gib(memory['capacity_bytes'])}: {verdict}"


def _breakdown(result: "Result") -> list[str]:
    largest_first = dict(sorted(result.breakdown_s.items(), key=lambda item: -item[1]))
    return _shares("Where the time goes (compute stream, mean over GPUs)", largest_first, format_time)


def _phases(result: "Result") -> list[str]:
    return [] if result.tasks else _shares("Phases", result.phases_s, format_time)


def _memory(result: "Result") -> list[str]:
    title = f"Memory at its peak, on the fullest GPU (number {result.memory['gpu']})"
    return _shares(title, result.memory["at_peak_bytes"], _gib)


def _tasks(result: "Result") -> list[str]:
    tasks = result.tasks or {}
    rows = []
    for name, task in list(tasks.items())[:TASKS_SHOWN]:
        start_s, end_s = task["start_s"], task["end_s"]
        span = _bar(end_s, result.step_time_s, start=start_s)
        rows.append([_printable(name), format_time(start_s), format_time(end_s), span])
    more = [f"  and {len(tasks) - len(rows):,} more, which --json lists"] if len(tasks) > len(rows) else []
    return _table("Tasks (start, end)", rows) + more


def _links(result: "Result") -> list[str]:
    rows = []
    seen: Counter[str] = Counter()
    for link in result.to_dict()["links"]:
        kind, mean, peak = link["resource"].split()[0], link["utilization"], link["peak_utilization"]
        seen[kind] += 1
        if seen[kind] <= LINKS_SHOWN_PER_KIND:
            rows.append([link["resource"], format_bytes(link["bytes"]), f"{mean:.1%}", f"{peak:.0%}", _bar(mean, 1)])
    return _table("Busiest links (bytes, mean and peak utilization)", rows)


SECTIONS = (_headline, _breakdown, _phases, _memory, _tasks, _links)


def _shares(title: str, parts: Mapping[str, float], format_amount: Callable[[float], str]) -> list[str]:
    total = sum(parts.values())
    rows = [
        [_label(name), format_amount(amount), f"{amount / total:.1%}", _bar(amount, total)]
        for name, amount in parts.items()
        if amount > total * 1e-9
    ]
    return _table(title, rows)


def _table(title: str, rows: Sequence[Sequence[str]]) -> list[str]:
    """Each row is a label, figures to align on the right, and a bar."""
    if not rows:
        return []
    label_width = max(LABEL_WIDTH, *(len(row[0]) for row in rows))
    lines = [title]
    for label, *figures, bar in rows:
        lines.append(f"  {label:<{label_width}}{''.join(f'{figure:>10}' for figure in figures)}  {bar}".rstrip())
    return lines


def _bar(end: float, full: float, *, start: float = 0.0) -> str:
    first, last = (round(BAR_WIDTH * edge / full) if full else 0 for edge in (start, end))
    return " " * first + _BLOCK * (last - first)


def _styled(lines: list[str]) -> list[str]:
    title, *rows = lines
    return [f"\x1b[1m{title}\x1b[0m", *(row.replace(_ALARM, f"\x1b[1;41;97m{_ALARM}\x1b[0m") for row in rows)]


def _label(field: str) -> str:
    return _LABELS.get(field, field.replace("_", " "))


def _printable(text: str) -> str:
    """With control characters escaped, since a terminal would obey them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _gib(size_bytes: float) -> str:
    return format_bytes(size_bytes, binary=True)


def _count(number: float) -> str:
    return f"{number / 1e9:,.1f} B" if number >= 1e9 else f"{number / 1e6:.3g} M"
