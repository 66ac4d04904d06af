"""Benchmarks and experiments. Run them from the checkout: python -m benchmarks.NAME."""
