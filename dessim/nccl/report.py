"""A fit as a `cluster:` block, and as a table beside the measurements."""

from collections.abc import Iterator
from textwrap import wrap

import numpy as np

from dessim.nccl.fit import FABRIC, NVLINK, Values, estimates_s, tuned, values_of
from dessim.nccl.testbed import Testbed
from dessim.scenarios.units import format_bytes, format_time
from dessim.topology.collective import Floats

POOR_ERROR = 0.15


def errors(testbed: Testbed, values: Values) -> Floats:
    """Estimated over measured time, less one, for each row."""
    measured_s = np.array([each.time_s for each in testbed.timings])
    return np.asarray(estimates_s(tuned(testbed.cluster, values), testbed.timings) / measured_s - 1)


def as_block(testbed: Testbed, values: Values) -> str:
    notes = [f"Fitted to nccl-tests. {_verdict(testbed, values)}", *testbed.assumptions, *_limits(testbed, values)]
    comments = [line for note in notes for line in wrap(note, 118, initial_indent="# ", subsequent_indent="#   ")]
    return "\n".join([*comments, *_keys(testbed, values)])


def as_table(testbed: Testbed, values: Values) -> str:
    lines, title = [], None
    for timing, before, after in zip(testbed.timings, errors(testbed, {}), errors(testbed, values), strict=True):
        if timing.title != title:
            title = timing.title
            lines += [title, _columns("size", "measured", "fitted", "error", "preset's")]
        size = format_bytes(timing.collective.size_bytes, binary=True)
        times = format_time(timing.time_s), format_time(timing.time_s * (1 + after))
        lines.append(_columns(size, *times, f"{after:+.1%}", f"{before:+.1%}"))
    return "\n".join([*lines, _verdict(testbed, values)])


def poor_fits(testbed: Testbed, values: Values) -> Iterator[str]:
    titles, sizes = np.array([each.title for each in testbed.timings]), np.abs(errors(testbed, values))
    for title in dict.fromkeys(titles):
        if (error := np.median(sizes[titles == title])) > POOR_ERROR:
            yield f"{title} fits poorly, with a median error of {error:.0%}."


def _columns(*cells: str) -> str:
    return "".join(f"{cell:>11}" for cell in cells)


def _verdict(testbed: Testbed, values: Values) -> str:
    after, before = np.abs(errors(testbed, values)), np.abs(errors(testbed, {}))
    return (
        f"Mean error on the {len(after)} rows fitted: {after.mean():.1%}, at worst {after.max():.0%}. "
        f"The preset's is {before.mean():.1%}."
    )


def _limits(testbed: Testbed, values: Values) -> Iterator[str]:
    for level, link, where in ((NVLINK, "NVLink", "within one node"), (FABRIC, "NIC", "across nodes")):
        if level.rate not in values:
            yield f"The {link} rate is the preset's: no large test {where} is limited by it."
    if any(each.crosses_fabric for each in testbed.timings):
        yield "One NIC for each GPU and a full-rate fabric are assumed. Fewer NICs or a thin spine show as slower NICs."


def _keys(testbed: Testbed, values: Values) -> Iterator[str]:
    cluster, preset = testbed.cluster, values_of(testbed.cluster)
    yield "cluster:"
    yield f"  gpu: {cluster.gpu.name}"
    yield f"  nodes: {cluster.nodes}"
    yield f"  gpus_per_node: {cluster.gpus_per_node}"
    for key, name, unit, unit_bytes in (("nvlink", NVLINK.rate, "GB/s", 1e9), ("nic", FABRIC.rate, "Gb/s", 1e9 / 8)):
        if name in values:
            rate, usual = (f"{each[name] / unit_bytes:.5g} {unit}" for each in (values, preset))
            yield f"  {key}: {{bandwidth: {rate}}}  # preset: {usual}"
    if constants := [name for name in values if name not in (NVLINK.rate, FABRIC.rate)]:
        yield "  constants:"
        for name in constants:
            yield f"    {name}: {_number(values[name])}  # preset: {_number(preset[name])}"


def _number(value: float) -> str:
    """YAML 1.1 reads an exponent only after a decimal point."""
    return f"{value:#.4g}"
