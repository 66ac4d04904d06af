import os

os.environ["SCIPY_ARRAY_API"] = "1"  # or one of scikit-learn's checks skips itself
os.environ["MPLBACKEND"] = "agg"
os.environ["OMP_NUM_THREADS"] = "1"  # or each worker's BLAS would spin on the other's core

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import make_classification

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def close_figures():
    """Or the next test would draw into a figure that this one left open."""
    yield
    plt.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def blobs():
    """300 rows of three classes; the first 4 of the 8 columns are informative."""
    return make_classification(
        300, 8, n_informative=4, n_redundant=0, n_classes=3, shuffle=False, random_state=0
    )
