"""Size, memory and interruption. Each case runs in its own process, under a memory cap."""

import os

import numpy as np
import pytest

from ..helpers import forest, run_python

PRELUDE = """
import resource
import numpy as np
import pytest
from scipy import sparse
from crf import CompositeRandomForestClassifier as Forest
from crf.inspection import interaction_scores, rank_pairs

rng = np.random.default_rng(0)

def cap(megabytes):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20,) * 2)
"""
CASES = {
    "50 rows by 10,000 columns": """
X = rng.normal(size=(50, 10_000))
cap(350)  # one float32 per cell of the pair matrix would be 400 MB
fitted = Forest(20, random_state=0).fit(X, X[:, 77] > 0)
assert fitted.score(X, X[:, 77] > 0) == 1
assert "x77" in rank_pairs(fitted, top=3).iloc[0].tolist()
""",
    "one class per row": """
cap(500)
X = rng.normal(size=(10_001, 5))
assert Forest(2).fit(X[1:], np.arange(10_000)).predict(X[1:4]).tolist() == [0, 1, 2]
with pytest.raises(ValueError, match="10,001 classes.*Regress"):
    Forest().fit(X, np.arange(10_001))
with pytest.raises(ValueError, match="continuous"):
    Forest().fit(X, X[:, 0])
""",
    "the HTML view of 6,000 columns": """
from sklearn.pipeline import make_pipeline
fitted = Forest(2).fit(rng.normal(size=(20, 6000)), np.arange(20) % 2)
cap(100)
assert "CompositeRandomForest" in fitted._repr_html_() + make_pipeline(fitted)._repr_html_()
assert not fitted._model.importances._matrices
""",
    "many rows of many classes": """
fitted = Forest(2).fit(np.arange(1000.0)[:, None], np.arange(1000))
cap(200)  # all probabilities at once would be 1.6 GB
y = np.arange(200_000) % 1000
assert fitted.score(y[:, None], y) == 1
""",
    "the strongest of 4.5 million pairs": """
X = rng.integers(3, size=(200, 3000), dtype=np.int8)
interaction_scores(X[:, :300] + rng.random((200, 300)), X[:, 0] % 2, top=1)  # loads BLAS
cap(100)  # the scores of all pairs would be 108 MB
assert len(interaction_scores(X, rng.integers(2, size=200), top=10)) == 10
""",
    "past each limit": """
cap(200)
with pytest.raises(ValueError, match="rows; the limit.*sample"):
    Forest().fit(np.broadcast_to(0.0, (2**31, 1)), [0])
with pytest.raises(ValueError, match="cells. Select"):
    interaction_scores(sparse.eye(20_000, 50_000, format="csr"), np.arange(20_000) % 2, top=1)
X, y = rng.normal(size=(4, 20_000)), [0, 0, 1, 1]
with pytest.raises(ValueError, match="candidates at every node"):
    Forest(max_pairs=None).fit(X, y)
with pytest.raises(ValueError, match="rank_pairs"):
    Forest(1).fit(X, y).pair_importances_
with pytest.raises(ValueError, match="top="):
    interaction_scores(X, y)
""",
    "out of memory in compiled code": """
X = rng.normal(size=(4, 5000))
cap(300)
estimator = Forest(1, max_pairs=None)
with pytest.raises(MemoryError, match="bad_alloc"):
    estimator.fit(X, [0, 0, 1, 1])
assert not hasattr(estimator, "classes_")
""",
}


@pytest.mark.parametrize("case", CASES)
def test_under_a_memory_cap(case):
    run_python(PRELUDE + CASES[case], env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_tree_that_would_take_hours(n_jobs):
    code = """
    import os, signal, sys, threading, time
    import numpy as np
    import pytest
    from crf import CompositeRandomForestClassifier

    def growing():
        return sum(frame.f_code.co_name == "grow" for frame in sys._current_frames().values())

    def interrupt():
        while not growing():
            time.sleep(0.01)
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    X = np.random.default_rng(0).random((20_000, 2000), np.float32)
    forest = CompositeRandomForestClassifier(
        2, max_pairs=0.9, max_node_samples=None, n_jobs=int(sys.argv[1])
    )
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        forest.fit(X, np.arange(20_000) % 2)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert not hasattr(forest, "classes_")
    while growing():
        time.sleep(0.01)
    """
    run_python(code, n_jobs)


def test_a_forest_past_the_tally_limit_predicts_and_says_why_it_cannot_rank(rng, monkeypatch):
    X, y = rng.normal(size=(40, 300)), np.arange(40) % 2
    expected = forest().fit(X, y).predict_proba(X)
    for module in "_importance.tally", "_training.growth":
        monkeypatch.setattr(f"crf.{module}.MAX_BYTES", 20_000)
    fitted = forest().fit(X, y)
    assert np.array_equal(fitted.predict_proba(X), expected)
    assert not fitted._model.forest.tally.logs
    with pytest.raises(ValueError, match="kept no importances"):
        _ = fitted.pair_importances_
