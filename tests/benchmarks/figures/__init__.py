"""The figures of docs/performance.md that need no other engine: `python -m tests.benchmarks.figures [PART ...]`."""
