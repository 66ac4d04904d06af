import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd

from crf import CompositeRandomForestClassifier, CompositeRandomForestRegressor

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"


def forest(n_estimators=20, **settings):
    return CompositeRandomForestClassifier(n_estimators, **{"random_state": 0} | settings)


def regressor(n_estimators=20, **settings):
    return CompositeRandomForestRegressor(n_estimators, **{"random_state": 0} | settings)


def run_python(code, *args, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def coin(rng, log_odds):
    return (rng.logistic(size=len(log_odds)) < log_odds).astype(int)


def xor_table(rng, n_rows=1500, n_columns=10):
    """x0 and x1 interact with no main effect; x2 and x3 only add."""
    X = rng.uniform(-1, 1, (n_rows, n_columns))
    return X, coin(rng, 2 * np.sign(X[:, 0] * X[:, 1]) + 1.5 * (X[:, 2] + X[:, 3]))


def mixed_frame(rng, n_rows=400):
    """The label follows `colour` and `size`."""
    colour = rng.choice(["red", "green", "blue", "teal", "pink", "grey"], n_rows)
    size = rng.normal(size=n_rows)
    y = np.where(2 * np.isin(colour, ["red", "blue", "pink"]) + size > 1, "yes", "no")
    frame = pd.DataFrame(
        {
            "colour": colour,
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, size),
            "member": rng.random(n_rows) < 0.5,
            "count": rng.integers(0, 9, n_rows),
        }
    )
    return frame, y
