"""A result or a search as one HTML file that needs no network."""

from dessim.report.page import write_result, write_search

__all__ = ["write_result", "write_search"]
