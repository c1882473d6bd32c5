"""A search from start to end: once for the scenario as it stands, and once under each of its variants."""

import os
from collections.abc import Mapping, Sequence
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dessim.scenarios import loader
from dessim.scenarios.errors import ScenarioError, shown
from dessim.scenarios.schema import Scenario, Search
from dessim.scenarios.units import format_time
from dessim.searching.bounds import Estimator
from dessim.searching.cache import Cache
from dessim.searching.found import Found, Settings
from dessim.searching.ranking import Candidate, Ranking, on_front
from dessim.searching.space import auto_settings, listed_settings
from dessim.searching.trials import Outcome, Trials, dask_client, misfit, reason_of
from dessim.workers import Progress

if TYPE_CHECKING:
    import pandas as pd

_CANDIDATES_PER_WORKER = 3  # in one round; more would simulate candidates that the round itself rules out


def search(
    scenario: Scenario,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> "pd.DataFrame":
    """Try what the scenario lists under `search`, or else every sensible layout. A row for each result, best first.

    The frame's `attrs` hold `rejected`, `winners` and `warnings`. `scheduler` is the address of a Dask scheduler, and
    `cache` a folder that keeps results for later searches.
    """
    return run(scenario, workers=workers, scheduler=scheduler, cache=cache, progress=progress).frame()


def run(
    scenario: Scenario,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Found:
    store = None if cache is None else Cache(Path(cache).absolute())
    if store:
        store.prepare()
    try:
        with dask_client(scheduler) as client:
            return _Study(scenario, Trials(workers, client, store, progress)).found()
    except ScenarioError as error:
        raise loader.locate(scenario, error) from None


class _Study:
    def __init__(self, base: Scenario, trials: Trials) -> None:
        wanted = base.search or Search()
        self.base, self.trials, self.ranking = loader.edited(base, {"search": None}), trials, Ranking(wanted)
        self.auto = wanted.vary == "auto"
        self.space = auto_settings(self.base) if wanted.vary == "auto" else listed_settings(self.base, wanted.vary)
        self.warnings: list[str] = []
        self._under = ""  # names the variant in progress reports
        for name in base.what_if:
            try:
                loader.variant(self.base, name)
            except ScenarioError as error:
                raise loader.locate(base, error, name) from None

    def found(self) -> Found:
        candidates = self._judge(None)
        kept = self._ranked(candidates)
        results = [{"settings": each.settings, **(each.result or {})} for each in kept]
        for result, pareto in zip(results, on_front(results), strict=True):
            result["pareto"] = pareto
        winners = {}
        for name in self.base.what_if:
            self._add_variant(results, name)
            if ranked := self._ranked(self._judge(name)):
                winners[name] = ranked[0].settings
            else:
                self.warnings.append(f"Under what_if {shown(name)}, every candidate was rejected.")
        self._warn_about(results)
        return Found(
            description=f"{len(candidates):,} candidates" + (f"; best: {results[0]['description']}" if kept else ""),
            results=results,
            rejected=[{"settings": each.settings, "reason": each.reason} for each in candidates if each.reason],
            winners=winners,
            warnings=self.warnings,
            best=kept[0].scenario if kept else None,
        )

    def _judge(self, variant: str | None) -> list[Candidate]:
        self._under = "" if variant is None else f" under {shown(variant)}"
        candidates = [self._candidate(settings, variant) for settings in self.space]
        hopeful = [each for each in candidates if not each.reason]
        if self.auto:
            self._best_bound_first(hopeful)
        else:
            for candidate, outcome in zip(hopeful, self.trials.run([each.scenario for each in hopeful]), strict=True):
                self._settle(candidate, outcome)
        return candidates

    def _candidate(self, settings: Settings, variant: str | None) -> Candidate:
        try:
            scenario = loader.edited(self.base, settings)
            candidate = Candidate(settings, scenario if variant is None else loader.variant(scenario, variant))
        except ScenarioError as error:
            return Candidate(settings, self.base, reason=reason_of(error))
        self.ranking.check_names(candidate)
        candidate.reason = self.ranking.objection(candidate)
        return candidate

    def _best_bound_first(self, candidates: Sequence[Candidate]) -> None:
        """Workers run ahead, but outcomes are taken one by one in order, so their number changes nothing."""
        bounds_s = self._bounds_s(candidates)
        queue, best_s = sorted(bounds_s, key=bounds_s.__getitem__), inf
        size = 1 if self.trials.width == 1 else _CANDIDATES_PER_WORKER * self.trials.width
        for start in range(0, len(queue), size):
            batch = [each for each in queue[start : start + size] if bounds_s[each] <= best_s]
            outcomes = self.trials.run([each.scenario for each in batch], must_fit=True, quiet=True)
            for candidate, outcome in zip(batch, outcomes, strict=True):
                if bounds_s[candidate] <= best_s:
                    self._settle(candidate, outcome)
                if self.ranking.by_time and candidate.result and not candidate.reason:
                    best_s = min(best_s, candidate.result["step_time_s"])
            left = sum(bounds_s[each] <= best_s for each in queue[start + size :])
            self._report("simulating layouts", start + size, start + size + left)
            if not left:
                break
        for each in queue:
            if not each.result and not each.reason:
                least, best = format_time(bounds_s[each]), format_time(best_s)
                each.reason = f"cannot win: its step takes at least {least}, and the best takes {best}."

    def _bounds_s(self, candidates: Sequence[Candidate]) -> dict[Candidate, float]:
        """The least step time of each candidate that is valid and may fit. The others get their reasons."""
        estimator, bounds_s = Estimator(), {}
        for done, candidate in enumerate(candidates):
            self._report("sizing up layouts", done, len(candidates))
            try:
                bounds = estimator.bounds(candidate.scenario)
            except ScenarioError as error:
                candidate.reason = reason_of(error)
                continue
            candidate.reason = bounds.misfit
            if not candidate.reason:
                bounds_s[candidate] = bounds.step_time_s
        return bounds_s

    def _settle(self, candidate: Candidate, outcome: Outcome) -> None:
        if isinstance(outcome, str):
            candidate.reason = outcome
        else:
            candidate.result = outcome
            candidate.reason = (self.auto and misfit(outcome["memory"])) or self.ranking.objection(candidate)

    def _ranked(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return sorted((each for each in candidates if not each.reason), key=self.ranking.order)

    def _add_variant(self, results: Sequence[dict[str, Any]], name: str) -> None:
        """Every result under the variant, whether or not it would pass `where` there."""
        candidates = [self._candidate(result["settings"], name) for result in results]
        valid = [each for each in candidates if each.scenario is not self.base]
        outcomes = dict(zip(valid, self.trials.run([each.scenario for each in valid]), strict=True))
        for result, candidate in zip(results, candidates, strict=True):
            outcome = outcomes.get(candidate, candidate.reason)
            result["what_if"] = result["what_if"] or {}
            if isinstance(outcome, dict):
                result["what_if"][name] = outcome
            else:
                self.warnings.append(f"what_if {shown(name)} fails with {_spelled(result['settings'])}: {outcome}")

    def _warn_about(self, results: Sequence[Mapping[str, Any]]) -> None:
        if not results:
            self.warnings.append("Every candidate was rejected.")
        elif not results[0]["memory"]["fits"]:
            self.warnings.append("The best result does not fit in memory. Add `memory.fits == true` to search.where.")

    def _report(self, what: str, done: int, total: int) -> None:
        if self.trials.progress:
            self.trials.progress(what + self._under, done, total)


def _spelled(settings: Settings) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())
