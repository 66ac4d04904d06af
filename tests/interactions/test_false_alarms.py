"""Tables with no interaction raise an alarm in at most 5% of runs."""

import itertools

import numpy as np
import pandas as pd
import pytest

from benchmarks.nulls import NULLS, ON_ANOTHER_SCALE, null_scores, raises_alarm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("null", NULLS)
def test_false_alarms_are_rare(null):
    """Wald's sequential test. It fails a rate of 15% 19 times in 20, and one of 5% once in 100."""
    runs, evidence = [], 0
    for seed in itertools.count():
        runs.append(null_scores(null, seed, 1000, 7))
        evidence += np.log(0.15 / 0.05 if raises_alarm(runs[-1]) else 0.85 / 0.95)
        assert evidence < np.log(0.95 / 0.01)
        if evidence < np.log(0.05 / 0.99):
            break
    if NULLS[null] not in ON_ANOTHER_SCALE:  # all p-values together show a smaller excess
        p_values = pd.concat(runs)["p_value"]
        assert np.mean(p_values < 0.05) < 0.05 + 0.7 / np.sqrt(len(p_values))
        assert p_values.min() > 0.001 / len(p_values)
