"""Interrupts, threads, other processes and limits."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import textwrap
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
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and rlimits")


@pytest.fixture(scope="module")
def fitted():
    selector = BlindingSelector("matching", features=LocalAverages(6), n_features_to_select=2)
    return selector.fit(CURVES, LABELS)


def run(script):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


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


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_worker(fitted):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply(fitted.blind, (NEW,)), fitted.blind(NEW))


def test_dask_workers():
    distributed = pytest.importorskip("distributed")
    selector = BlindingSelector(MatchingError(SVC()), n_features_to_select=3, n_jobs=2)
    expected = selector.fit(CURVES, LABELS).path_
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            found = selector.fit(CURVES, LABELS).path_
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) >= 3
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_progress(capsys):
    BlindingSelector("pca", n_features_to_select=2).fit(CURVES)
    assert capsys.readouterr().err == ""
    BlindingSelector("pca", n_features_to_select=2, verbose=True).fit(CURVES)
    assert "Subsets of 2" in capsys.readouterr().err


@linux_only
def test_ctrl_c_stops_a_long_search():
    delays = run("""
        import os, signal, threading, time
        import numpy as np
        from functional_select import BlindingSelector

        signal.signal(signal.SIGINT, signal.default_int_handler)
        curves = np.random.default_rng(0).normal(size=(2000, 100))
        BlindingSelector("pca", n_features_to_select=1).fit(curves[:50])
        for n_jobs in (1, 2):
            selector = BlindingSelector("pca", n_features_to_select=4, exhaustive_size=4)
            threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
            start = time.process_time()
            try:
                selector.set_params(n_jobs=n_jobs).fit(curves)
            except KeyboardInterrupt:
                print((time.process_time() - start) / n_jobs - 0.7)
    """).split()
    assert len(delays) == 2
    assert max(map(float, delays)) < 2


@linux_only
def test_imports_are_light_and_limits_hold_under_a_memory_cap():
    messages = run("""
        import os, resource, sys
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        import numpy as np
        import functional_select as fs

        assert not {"shap", "matplotlib"} & set(sys.modules)
        curves = np.random.default_rng(0).normal(size=(100, 1000))
        for estimator in [
            fs.BlindingSelector("pca", exhaustive_size=5),
            fs.BlindingSelector("pca", exhaustive_size=500, n_features_to_select=500),
            fs.BlindingSelector("pca", beam_width=10**9),
            fs.BlindingSelector("pca", n_neighbors=10**9),
            fs.FunctionalLinearRegression(10**9),
            *(family(10**10) for family in (fs.PointValues, fs.LocalAverages, fs.OccupationMeasure,
                                            fs.UpCrossings, fs.NormPowers, fs.Moments)),
        ]:
            try:
                estimator.fit(curves, curves[:, 0])
            except ValueError as error:
                print(error)
    """).splitlines()
    assert len(messages) == 11
    assert "8.29e+12 subsets" in messages[0]
    assert all("must be <= 10000" in message for message in messages[5:])
