"""The interaction test: what each pair of columns adds beyond the main effects of all.

`test.py` runs these steps, and is the place to start reading.

1. `null.py` fits the null model, an additive one with no interactions. If the rows are a series
   (`series.py`), it takes runs of them as clusters.
2. `screen.py` gives every pair a quick chi-square test of that model's residuals.
3. `full.py` gives the likely pairs a score test, beside the whole null model.
4. `explaining.py` asks whether a stronger pair, or the target's scale, accounts for a finding.

Throughout, a test's *score* is minus the base-10 logarithm of its p-value. It stays finite where
the p-value is too small to store.
"""
