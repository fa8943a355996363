"""Failed fits, threads and other processes."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from selector.plain import target, walks
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC

from functional_select import BlindingSelector, LocalAverages, MatchingError, ScalarRegressionError

CURVES, NEW = walks(100, 12), walks(40, 12, seed=1)
LABELS = target("matching", CURVES)


@pytest.fixture(scope="module")
def fitted():
    selector = BlindingSelector("matching", features=LocalAverages(6), n_features_to_select=2)
    return selector.fit(CURVES, LABELS)


def test_a_failed_fit_changes_nothing():
    calls = []

    def model(X):
        calls.append(len(X))
        if len(calls) == 4:
            raise KeyboardInterrupt
        return X[:, 2] ** 2

    selector = BlindingSelector(ScalarRegressionError(model), n_features_to_select=2)
    with pytest.raises(KeyboardInterrupt):
        selector.fit(CURVES)
    with pytest.raises(NotFittedError):
        selector.transform(CURVES)
    expected = selector.fit(CURVES).score(NEW)
    calls.clear()
    with pytest.raises(KeyboardInterrupt):
        selector.fit(NEW[:, :5])
    assert selector.score(NEW) == expected


def test_threads_share_one_selector(fitted):
    batches = [NEW[start:] for start in range(16)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(fitted.blind, batches))
    for start, blinded in enumerate(found):
        np.testing.assert_array_equal(blinded, fitted.blind(NEW)[start:])


def test_pickle_and_deepcopy(fitted):
    for twin in (pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted)):
        np.testing.assert_array_equal(twin.blind(CURVES), fitted.blind(CURVES))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_worker(fitted):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply(fitted.blind, (NEW,)), fitted.blind(NEW))


def test_dask_workers():
    distributed = pytest.importorskip("distributed")
    selector = BlindingSelector(MatchingError(SVC()), n_features_to_select=3, n_jobs=2)
    curves = walks(400, 60)  # enough for several tasks: a single one is not sent out
    labels = target("matching", curves)
    expected = selector.fit(curves, labels).path_
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            found = selector.fit(curves, labels).path_
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) >= 3
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_the_kernels_run_uncompiled():
    script = """
import numpy as np, functional_select as fs
curves = np.random.default_rng(0).normal(size=(40, 5)).cumsum(axis=1).round(1)
selector = fs.BlindingSelector("matching", blinding="neighbors", n_features_to_select=2)
selector.fit(curves, curves[:, 1] > curves[:, 3], groups=np.arange(40) // 2)
result = str([selector.path_.to_numpy().tolist(), selector.blind(curves).round(9).tolist()])
"""
    compiled = {}
    exec(script, compiled)
    command = [sys.executable, "-c", script + "print(result)"]
    env = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    assert subprocess.check_output(command, env=env, text=True).strip() == compiled["result"]


def test_progress(capsys):
    BlindingSelector("pca", n_features_to_select=2).fit(CURVES)
    assert capsys.readouterr().err == ""
    BlindingSelector("pca", n_features_to_select=2, verbose=True).fit(CURVES)
    assert "Subsets of 2" in capsys.readouterr().err
