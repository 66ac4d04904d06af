"""Fits under other joblib back ends, and inside other programs' workers."""

import multiprocessing

import joblib
import pytest
from numpy.testing import assert_array_equal

from crf._parallel import count_workers

from .helpers import forest


@pytest.mark.parametrize("backend", ["multiprocessing", "loky", "threading", "sequential"])
def test_any_back_end_gives_the_same_bits(blobs, backend):
    X, y = blobs
    with joblib.parallel_config(backend=backend):
        shares = forest(n_jobs=2).fit(X, y).predict_proba(X.repeat(8, axis=0))
    assert_array_equal(shares[::8], forest().fit(X, y).predict_proba(X))


def fit_with_all_cores(X, y):
    return forest(n_jobs=-1).fit(X, y).predict_proba(X), count_workers(-1), count_workers(3)


def test_a_daemon_keeps_to_its_share_of_the_cores(blobs, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        shares, *counts = pool.apply(fit_with_all_cores, blobs)
    assert counts == [1, 3]
    assert_array_equal(shares, forest().fit(*blobs).predict_proba(blobs[0]))
