"""Choosing one of the steps that the profiles hold."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace

from dessim.traces.profiles.profile import Activity, Profile, refusal


def choose_step(profiles: dict[int, Profile], wanted: int | None) -> tuple[dict[int, Profile], list[str]]:
    """The profiles cut down to one step, and a warning if that was a guess."""
    steps = {rank: _by_step(profile) for rank, profile in profiles.items()}
    if wanted is None and all(len(own) <= 1 for own in steps.values()):
        return profiles, []
    first, *others = steps.values()
    shared = sorted(set(first).intersection(*others))
    names, warnings = ", ".join(map(str, shared)), []
    path = next(iter(profiles.values())).path
    source = path.parent if others else path
    if wanted is not None and wanted not in shared:
        raise refusal(source, f"has no step {wanted}; it has {names or 'no ProfilerStep marks'}.", "replay.step")
    if not shared:
        raise refusal(source, "holds profiles that have no step in common.")
    if wanted is None:
        wanted = sorted(shared, key=lambda step: span_ns(first[step]))[(len(shared) - 1) // 2]
        warnings.append(f"of steps {names}, step {wanted} has the median length; replay.step chooses another")
    return {rank: replace(profile, activities=steps[rank][wanted]) for rank, profile in profiles.items()}, warnings


def span_ns(activities: list[Activity]) -> int:
    return max(activity.end_ns for activity in activities) - activities[0].start_ns


def _by_step(profile: Profile) -> dict[int, list[Activity]]:
    """A kernel belongs to the step that launched it, however much later it ran."""
    numbers = sorted(profile.steps, key=profile.steps.__getitem__)
    starts_ns = sorted(profile.steps.values())
    steps = defaultdict(list)
    for activity in profile.activities:
        if begun := bisect_right(starts_ns, activity.issued_ns):
            steps[numbers[begun - 1]].append(activity)
    return steps
