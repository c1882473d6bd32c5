"""From the Chrome trace events that Kineto, PyTorch's profiler, writes to a `Profile`."""

import re
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from dessim.scenarios import limits
from dessim.scenarios.errors import ScenarioError
from dessim.sim.program import NS_PER_S, Phase
from dessim.traces.profiles.events import read_events
from dessim.traces.profiles.messages import DEEPEP, is_communication, message_of
from dessim.traces.profiles.profile import Activity, Profile, StreamWait, refusal

NS_PER_US = 1000
SUFFIXES = (".json", ".gz")
LONGEST_NS = limits.DURATION_S * NS_PER_S

# Categories in lower case. Before PyTorch 1.13 they had the shorter names.
_KINDS = {"kernel": "kernel", "gpu_memcpy": "copy", "memcpy": "copy", "gpu_memset": "fill", "memset": "fill"}
_CALLS = ("cuda_runtime", "cuda_driver", "runtime")
_OPERATORS = ("cpu_op", "user_annotation", "operator")
_LAUNCH = re.compile("Launch|Memcpy|Memset")
_STEP = re.compile(r"ProfilerStep#(\d+)")
_PHASES: dict[Phase, str] = {"backward": "autograd::engine::evaluate_function", "optimizer": "Optimizer.step"}


def read_profiles(path: Path) -> dict[int, Profile]:
    """Profiles by rank. Files that do not state theirs are numbered in the order of their names."""
    profiles: dict[int, Profile] = {}
    for place, file in enumerate(_files(path)):
        profile = _read(file, place)
        if (other := profiles.setdefault(profile.rank, profile)) is not profile:
            raise refusal(file, f"and {other.path.name} are both of rank {profile.rank}; keep one file for each rank.")
    return dict(sorted(profiles.items()))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [file for file in path.glob("[!.]*") if file.suffix in SUFFIXES and file.is_file()]
    if not files:
        raise refusal(path, f"holds no profile: no file's name ends in {' or '.join(SUFFIXES)}.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))


def _read(path: Path, place: int) -> Profile:
    reader = _Reader(path)
    job: dict[str, Any] = {}
    try:
        for event in read_events(path, job):
            if event.get("ph") == "X":
                reader.take(event)
        return reader.finish(int(job.get("rank", place)), int(job.get("world_size", 0)) or None)
    except ScenarioError:
        raise
    except (AttributeError, ArithmeticError, KeyError, TypeError, ValueError):
        raise refusal(path, "is not a PyTorch profile: an event lacks a field, or has a wrong value in one.") from None


class _Reader:
    """Keeps a few numbers of each event that matters, and joins them at the end, since events come in any order."""

    def __init__(self, path: Path) -> None:
        self.profile = Profile(path)
        self.by_device: dict[object, list[Activity]] = defaultdict(list)
        self.launches_ns: dict[int, int] = {}
        self.phase_spans: dict[Phase, list[tuple[int, int]]] = defaultdict(list)
        self.communication: dict[Activity, tuple[str, Mapping[str, Any]]] = {}
        self.operator_args: dict[object, Mapping[str, Any]] = {}

    def take(self, event: Mapping[str, Any]) -> None:
        category, name, args = str(event.get("cat")).lower(), event.get("name", ""), event.get("args") or {}
        if category in _KINDS:
            self._activity(event, _KINDS[category], name, args)
        elif category in _CALLS:
            self._call(event, name, args)
        elif category in _OPERATORS:
            self._operator(event, name, args)
        elif category == "cuda_sync" and name == "Stream Wait Event":
            keys = "stream", "correlation", "wait_on_stream", "wait_on_cuda_event_record_corr_id"
            wait = StreamWait(*(int(args.get(key, -1)) for key in keys))
            if min(wait) >= 0:
                self.profile.stream_waits.append(wait)

    def _activity(self, event: Mapping[str, Any], kind: str, name: str, args: Mapping[str, Any]) -> None:
        stream = int(args["stream"] if "stream" in args else str(event["tid"]).removeprefix("stream "))
        activity = Activity(_short(name), kind, stream, *_span_ns(event), int(args.get("correlation", -1)))
        self.by_device[args.get("device", event.get("pid"))].append(activity)
        if is_communication(name):
            self.communication[activity] = name, args

    def _call(self, event: Mapping[str, Any], name: str, args: Mapping[str, Any]) -> None:
        if _LAUNCH.search(name) and "correlation" in args:
            self.launches_ns[int(args["correlation"])] = _span_ns(event)[0]
        elif "StreamWaitEvent" in name:
            self.profile.wait_calls_ns.append(_span_ns(event)[0])
        elif "Synchronize" in name:
            self.profile.sync_calls_ns.append(_span_ns(event)[0])

    def _operator(self, event: Mapping[str, Any], name: str, args: Mapping[str, Any]) -> None:
        if step := _STEP.fullmatch(name):
            self.profile.steps[int(step[1])] = _span_ns(event)[0]
        elif "Collective name" in args and "External id" in args:  # not every version copies these to the kernel
            self.operator_args[args["External id"]] = args
        for phase, prefix in _PHASES.items():
            if name.startswith(prefix):
                self.phase_spans[phase].append(_span_ns(event))

    def finish(self, rank: int, world_size: int | None) -> Profile:
        profile = self.profile
        if not self.by_device:
            raise refusal(profile.path, "is not a PyTorch profile with GPU kernels; record ProfilerActivity.CUDA.")
        profile.rank, profile.world_size, profile.devices = max(rank, 0), world_size, len(self.by_device)
        busiest = max(self.by_device.values(), key=len)
        profile.activities = sorted(busiest, key=lambda each: each.start_ns)
        if max(each.end_ns for each in profile.activities) - profile.activities[0].start_ns > LONGEST_NS:
            raise refusal(profile.path, f"spans more than the limit of {limits.DURATION_S:,.0f} s.")
        for activity in profile.activities:
            activity.launch_ns = self.launches_ns.get(activity.correlation)
        for phase, spans in self.phase_spans.items():
            _mark_phase(profile.activities, phase, sorted(spans))
        for activity, (name, args) in self.communication.items():
            operator_args = self.operator_args.get(args.get("External id"), {})
            activity.message = message_of(name, {**operator_args, **args}, profile.rank)
        _share_deepep_group(profile.activities)
        profile.wait_calls_ns.sort()
        profile.sync_calls_ns.sort()
        return profile


def _span_ns(event: Mapping[str, Any]) -> tuple[int, int]:
    start_us, duration_us = event["ts"], event["dur"]
    if duration_us < 0 or not 0 <= abs(start_us) + duration_us < 2**63:
        raise ValueError("not a time")
    return round(start_us * NS_PER_US), round((start_us + duration_us) * NS_PER_US)


@lru_cache(maxsize=4096)
def _short(name: str) -> str:
    """A kernel's name without its C++ arguments. A name that only wraps another keeps that one."""
    if name.startswith("Mem"):
        return name
    name = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    name = re.sub(r"^cutlass::(device_kernel|Kernel\d*)<", "", name)
    return sys.intern(re.split("[<>(]", name)[0].strip() or name)


def _mark_phase(activities: list[Activity], phase: Phase, spans: list[tuple[int, int]]) -> None:
    starts_ns, covered_ns = [start for start, _ in spans], list(accumulate((end for _, end in spans), max))
    for activity in activities:
        begun = bisect_right(starts_ns, activity.issued_ns)
        if begun and activity.issued_ns <= covered_ns[begun - 1]:
            activity.phase = phase


def _share_deepep_group(activities: list[Activity]) -> None:
    """Notify kernels do not all tell their group's size, but they serve the same ranks as the dispatches."""
    messages = {each: each.message for each in activities if each.message and each.message.group == DEEPEP}
    ranks = next((message.ranks for message in messages.values() if message.ranks), None)
    for activity, message in messages.items():
        activity.message = message._replace(ranks=message.ranks or ranks)
