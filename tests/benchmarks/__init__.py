"""piply beside its peers, on Linux: `python -m tests.benchmarks [ROW...]`."""
