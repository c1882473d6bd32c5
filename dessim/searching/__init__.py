"""Sweeps over a scenario's keys, and the search for its best layout."""

from dessim.searching.found import Found

__all__ = ["Found"]
