"""Fits under other joblib back ends, and inside other programs' workers."""

import multiprocessing

import joblib
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from crf._parallel import count_workers, run_in_threads
from crf._training import plan

from .helpers import forest, mixed_frame, regressor, run_python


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


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_every_stage_gives_the_same_bits_on_any_number_of_threads(rng, monkeypatch, n_classes):
    """The table is large enough for each stage to use threads, and for the trees to be thinned."""
    monkeypatch.setattr(plan, "_FEWEST_IN_A_TREE", 2000)
    X = mixed_frame(rng, 12_000)[0].assign(a=rng.normal(size=12_000), b=rng.normal(size=12_000))
    X["town"] = rng.choice(list("abcdefghij"), 12_000)
    y = X["a"] * X["b"] + X["count"] * (X["colour"] == "red") / 4 + rng.normal(size=12_000)
    if n_classes:
        y = pd.qcut(y, n_classes, labels=False)
    fits = [
        (forest if n_classes else regressor)(6, smoothing=100, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 2, 5)
    ]
    assert fits[0]._model.screened and fits[0]._model.additive.tables
    assert (
        len({joblib.hash(each.set_params(n_jobs=1).__getstate__()["_model"]) for each in fits}) == 1
    )


def test_threads_work_after_the_main_thread_has_returned():
    code = """
        import threading
        from crf._parallel import run_in_threads

        def serve():
            threading.main_thread().join()
            print(run_in_threads(lambda task, _: -task, [1, 2, 3], 2))

        threading.Thread(target=serve).start()
    """
    assert run_python(code).strip() == "[-1, -2, -3]"


def test_the_first_error_of_a_task_stops_the_others():
    begun = []

    def work(task, cancelled):
        begun.append(task)
        while task and not cancelled[0]:
            pass
        raise InterruptedError if task else KeyError

    with pytest.raises(KeyError):
        run_in_threads(work, range(10), 2)
    assert len(begun) <= 2
