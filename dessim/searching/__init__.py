"""Sweeps over a scenario's keys, and the search for its best layout."""

from dessim.searching.found import Found
from dessim.searching.study import run, search

__all__ = ["Found", "run", "search"]
