"""Fits a cluster's link rates, and as few of its constants as explain the timings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from dessim.nccl.testbed import Timing
from dessim.overrides import tuned_gpu
from dessim.topology.algorithms import plan
from dessim.topology.cluster import Cluster
from dessim.topology.collective import Floats

Values = dict[str, float]


class Level(NamedTuple):
    """What the timings on one kind of link may move."""

    crosses_fabric: bool
    rate: str
    latencies: tuple[str, ...]
    efficiencies: tuple[str, ...]


NVLINK = Level(
    False,
    "nvlink_bandwidth",
    ("base_latency_s", "ll_hop_s", "ll128_hop_s", "simple_hop_s", "ll128_fill_s", "simple_fill_s", "nvls_latency_s"),
    ("nvls_efficiency", "exchange_nvlink_efficiency"),
)
FABRIC = Level(
    True,
    "nic_bandwidth",
    ("nic_hop_s", "nic_peer_s"),
    ("exchange_nic_efficiency", "relay_efficiency", "tree_efficiency"),
)

LARGE_BYTES = 2**24  # smaller messages say little about a rate
TOP_SPAN, TOP_WEIGHT = 4, 5.0  # sizes within this factor of a test's largest show its rate best, and count for more
OUTLIER = 0.05  # a larger log error counts linearly
LEAST_GAIN, LEAST_GAIN_SHARE = 0.002, 0.1  # what one more constant must take off the loss, and as a share of it
ROWS_PER_VALUE = 2
PRIOR_WEIGHT = 1e-4  # settles ties in favour of the preset
NUDGE = 0.01  # the step of a numerical slope, in log units
LEAST_SLOPE = 0.3  # of some row's log time against a log rate, for the rate to count as measured
SCAN_POINTS, MOST_STEPS, DIGITS = 25, 20, 4


def fit(cluster: Cluster, timings: Sequence[Timing]) -> Values:
    """NVLink comes first, because collectives across nodes use it too."""
    values: Values = {}
    for level in (NVLINK, FABRIC):
        if own := [each for each in timings if each.crosses_fabric == level.crosses_fabric]:
            values |= _fit_level(tuned(cluster, values), own, level)
    return values


def tuned(cluster: Cluster, values: Mapping[str, float]) -> Cluster:
    return replace(
        cluster,
        gpu=tuned_gpu(cluster.gpu, values),
        nvlink_bandwidth=values.get(NVLINK.rate, cluster.nvlink_bandwidth),
        nic_bandwidth=values.get(FABRIC.rate, cluster.nic_bandwidth),
    )


def values_of(cluster: Cluster) -> Values:
    return asdict(cluster.gpu.network) | {NVLINK.rate: cluster.nvlink_bandwidth, FABRIC.rate: cluster.nic_bandwidth}


def estimates_s(cluster: Cluster, timings: Sequence[Timing]) -> Floats:
    return np.array([plan(cluster, each.collective).time_s for each in timings])


def _fit_level(cluster: Cluster, timings: Sequence[Timing], level: Level) -> Values:
    """Efficiencies come last, with the rate held: fitted together, a faster link would cancel a lower efficiency."""
    problem = _Problem(cluster, timings)
    values: Values = {}
    if large := [each for each in timings if each.collective.size_bytes >= LARGE_BYTES]:
        values = problem.refined(_Problem(cluster, large).scanned({}, level.rate))
    values = _selected(problem, values, level.latencies)
    if level.rate in values and problem.only_bounds(values, level.rate):
        del values[level.rate]
    if large:
        values |= _selected(_Problem(tuned(cluster, values), timings), {}, level.efficiencies)
    return {name: float(f"{value:.{DIGITS}g}") for name, value in values.items()}


def _selected(problem: "_Problem", values: Values, names: Sequence[str]) -> Values:
    """Forward selection: adds the most helpful constant, for as long as one clearly helps."""
    unused = [name for name in names if problem.preset[name]]  # zero stands for a feature that the GPU lacks
    while unused and len(problem.timings) >= ROWS_PER_VALUE * (len(values) + 1):
        trials = {name: problem.refined(problem.scanned(values, name)) for name in unused}
        best, loss = min(trials, key=lambda name: problem.loss(trials[name])), problem.loss(values)
        if loss - problem.loss(trials[best]) < max(LEAST_GAIN, LEAST_GAIN_SHARE * loss):
            break
        values = trials[best]
        unused.remove(best)
    return values


def _weights(timings: Sequence[Timing]) -> Floats:
    largest = {each.title: each.collective.size_bytes for each in timings}  # a test's sizes ascend
    top = [each.collective.size_bytes * TOP_SPAN >= max(largest[each.title], LARGE_BYTES) for each in timings]
    return np.where(top, TOP_WEIGHT, 1.0)


class _Problem:
    """Robust least squares on the logarithms of times and values."""

    def __init__(self, cluster: Cluster, timings: Sequence[Timing]) -> None:
        self.cluster, self.timings, self.preset = cluster, timings, values_of(cluster)
        self.measured_s = np.array([each.time_s for each in timings])
        self.weights = _weights(timings)

    def errors(self, values: Values) -> Floats:
        return np.asarray(np.log(estimates_s(tuned(self.cluster, values), self.timings) / self.measured_s))

    def loss(self, values: Values) -> float:
        misfits = np.hypot(self.errors(values), OUTLIER) - OUTLIER
        moved = sum(abs(np.log(value / self.preset[name])) for name, value in values.items())
        return float(np.average(misfits, weights=self.weights) + PRIOR_WEIGHT * moved)

    def bounds(self, name: str) -> tuple[float, float]:
        preset = self.preset[name]
        if name.endswith("efficiency"):
            return preset / 10, 1.0
        return (preset / 1000, preset * 10) if name.endswith("bandwidth") else (preset / 10, preset * 100)

    def scanned(self, values: Values, name: str) -> Values:
        """Tries a value's whole range, since a link or algorithm that sets no row's pace gives no slope to follow."""
        points = [self.preset[name], *np.geomspace(*self.bounds(name), SCAN_POINTS).tolist()]
        return min((values | {name: point} for point in points), key=self.loss)

    def slopes(self, values: Values, name: str, errors: Floats) -> Floats:
        return np.asarray((self.errors(values | {name: values[name] * np.exp(NUDGE)}) - errors) / NUDGE)

    def refined(self, values: Values) -> Values:
        """Gauss-Newton steps, reweighted against outliers and shortened until they help."""
        loss = self.loss(values)
        for _ in range(MOST_STEPS):
            errors = self.errors(values)
            weights = np.sqrt(self.weights / np.hypot(errors, OUTLIER))
            slopes = np.column_stack([weights * self.slopes(values, name, errors) for name in values])
            step = np.clip(np.linalg.lstsq(slopes, -weights * errors, rcond=1e-3)[0], -1, 1)
            trials = (self._moved(values, step / 2**halvings) for halvings in range(4))
            better = next((trial for trial in trials if self.loss(trial) < loss - PRIOR_WEIGHT / 100), None)
            if better is None:
                break
            values, loss = better, self.loss(better)
        return values

    def only_bounds(self, values: Values, rate: str) -> bool:
        """Whether something else sets the pace, so that the preset's rate does as well."""
        binds = np.abs(self.slopes(values, rate, self.errors(values))).max() >= LEAST_SLOPE
        return not binds and self.loss(values | {rate: self.preset[rate]}) < self.loss(values) + LEAST_GAIN

    def _moved(self, values: Values, step: Floats) -> Values:
        return {
            name: float(np.clip(value * np.exp(change), *self.bounds(name)))
            for (name, value), change in zip(values.items(), step, strict=True)
        }
