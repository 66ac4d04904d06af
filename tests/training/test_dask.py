import os
import pickle
import threading
import time

import joblib
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

from ..helpers import forest


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def table(rng):
    return rng.normal(size=(20_000, 60)), rng.integers(4, size=20_000)


def assert_same(remote, local, X):
    assert_array_equal(remote.predict_proba(X[:3000]), local.predict_proba(X[:3000]))
    assert_array_equal(remote.pair_importances_, local.pair_importances_)
    assert_array_equal(remote.pooled_pair_importances_, local.pooled_pair_importances_)


def test_a_cluster_gives_the_local_result_and_gets_the_data_once(client, table, monkeypatch):
    X, y = table
    settings = {"max_depth": 6, "bootstrap": True, "verbose": 1}  # verbose makes 20 tasks
    sent = []
    client.amm.stop()  # or Dask may drop an idle worker's copy at any time, and fetch it again

    def counting(send):
        def count(first, **options):
            sent.append(len(pickle.dumps((first, options.get("tasks")))))
            return send(first, **options)

        return count

    for way in "scatter", "submit":
        monkeypatch.setattr(client, way, counting(getattr(client, way)))
    with joblib.parallel_config(backend="dask"):
        remote = forest(n_jobs=-1, **settings).fit(X, y)
    assert_same(remote, forest(**settings).fit(X, y), X)
    matrix_bytes = X.size * 4
    assert len(sent) > 20
    assert matrix_bytes < sum(sent) < 1.5 * matrix_bytes
    between = client.run(
        lambda dask_worker: sum(entry["total"] for entry in dask_worker.transfer_incoming_log)
    )
    assert 0 < max(between.values()) < 1.5 * matrix_bytes


@pytest.mark.parametrize("moment", ["holds the only copy", "is growing trees"])
def test_the_fit_survives_losing_a_worker(client, table, moment):
    X, y = table
    killed = []

    def kill():
        pids = client.run(os.getpid)
        while not killed:
            holding = client.has_what() if "holds" in moment else client.processing()
            for worker, keys in holding.items():
                if len(keys) >= (1 if "growing" in moment else 2) and not killed:
                    time.sleep(0 if "holds" in moment else 0.3)
                    os.kill(pids[worker], 9)
                    killed.append(worker)

    threading.Thread(target=kill, daemon=True).start()
    with joblib.parallel_config(backend="dask"):
        remote = forest(n_jobs=-1).fit(X, y)
    assert killed
    assert_same(remote, forest().fit(X, y), X)
