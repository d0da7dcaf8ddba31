"""A run as one HTML file, with no scripts and nothing to fetch."""

from dkmeans.report.page import write_report

__all__ = ["write_report"]
