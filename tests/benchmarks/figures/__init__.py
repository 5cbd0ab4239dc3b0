"""Figures for docs/reference/performance.md: `python -m tests.benchmarks.figures [PART ...]`."""
