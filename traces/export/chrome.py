"""Chrome's Trace Event Format, one event a line.

Times are microseconds with three decimals, printed from whole nanoseconds: Perfetto drops slices that overlap by 1 ns.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import BinaryIO

import orjson

from dessim.traces.export.tracks import FORMAT_VERSION, Counter, Label, Process, Thread, numbered_threads

_EVENTS_PER_WRITE = 4096


def write_chrome(processes: list[Process], file: BinaryIO) -> None:
    file.write(b'{"displayTimeUnit":"ms","otherData":{"dessim_trace_version":%d},"traceEvents":[' % FORMAT_VERSION)
    events, separator = _events(processes), b"\n"
    while batch := b",\n".join(islice(events, _EVENTS_PER_WRITE)):
        file.write(separator + batch)
        separator = b",\n"
    file.write(b"\n]}\n")


def _events(processes: list[Process]) -> Iterator[bytes]:
    for pid, process in enumerate(processes, 1):
        yield from _describe("process", process.name, pid, pid=pid)
    instant: set[int] = set()
    for pid, tid, thread in numbered_threads(processes):
        yield from _describe("thread", thread.name, tid, pid=pid, tid=tid)
        yield from _slices(thread, pid, tid, instant)
    for pid, process in enumerate(processes, 1):
        for counter in process.counters:
            yield from _samples(counter, pid)


def _describe(kind: str, name: str, position: int, **ids: int) -> Iterator[bytes]:
    yield _encode({"ph": "M", **ids, "name": f"{kind}_name", "args": {"name": name}})
    yield _encode({"ph": "M", **ids, "name": f"{kind}_sort_index", "args": {"sort_index": position}})


def _slices(thread: Thread, pid: int, tid: int, instant: set[int]) -> Iterator[bytes]:
    """A thread's events. `instant` collects the arrows whose send took no time."""

    @cache
    def opening(label: Label, in_microbatch: bool) -> bytes:
        """An event up to the end of its shared arguments, with `args` left open."""
        event = {"ph": "X", "pid": pid, "tid": tid, "name": label.name, "cat": label.category, "args": label.args}
        return _encode(event)[:-2] + (b"," if label.args and in_microbatch else b"")

    for label, _, start_ns, end_ns, microbatch, arrow in thread.slices:
        duration_ns = end_ns - start_ns
        if arrow > 0 and not duration_ns:
            instant.add(arrow)
        yield b'%b%b},"ts":%d.%03d,"dur":%d.%03d%b}' % (
            opening(label, microbatch >= 0),
            b'"microbatch":%d' % microbatch if microbatch >= 0 else b"",
            start_ns // 1000,
            start_ns % 1000,
            duration_ns // 1000,
            duration_ns % 1000,
            _binding(arrow) if arrow and abs(arrow) not in instant else b"",
        )
        if arrow and abs(arrow) in instant:
            yield _flow_event(arrow, pid, tid, start_ns)


def _binding(arrow: int) -> bytes:
    """Bound to a slice by id, an arrow reaches the run itself, where a flow event would reach its first kernel."""
    return b',"bind_id":"%#x","flow_%b":true' % (abs(arrow), b"out" if arrow > 0 else b"in")


def _flow_event(arrow: int, pid: int, tid: int, time_ns: int) -> bytes:
    """Perfetto reads the longest of simultaneous slices first, so it would lose an arrow bound to an instant."""
    end = {"ph": "s"} if arrow > 0 else {"ph": "f", "bp": "e"}
    place = {"pid": pid, "tid": tid, "ts": time_ns / 1000}
    return _encode({**end, **place, "name": "send", "cat": "comm", "id": abs(arrow)})


def _samples(counter: Counter, pid: int) -> Iterator[bytes]:
    # Perfetto names the track by the event's name and the argument's, with a space between them.
    name, _, unit = counter.name.rpartition(" ")
    opening = _encode({"ph": "C", "pid": pid, "name": name, "args": {unit: 0}})[:-3]
    values = orjson.dumps(counter.values.tolist())[1:-1].split(b",")
    for time_ns, value in zip(counter.times_ns.tolist(), values, strict=True):
        yield b'%b%b},"ts":%d.%03d}' % (opening, value, time_ns // 1000, time_ns % 1000)


def _encode(event: Mapping[str, object]) -> bytes:
    # Perfetto refuses a whole file in which a string ends in a backslash, unless that is spelled by its code.
    return orjson.dumps(event).replace(rb"\\", rb"\u005c")
