"""Chunks on every joblib backend, and progress bars wherever they are drawn."""

import io
import os
import subprocess
import sys
import threading
import time

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

from fourier_shap import FourierShapExplainer
from fourier_shap._runtime import _parallel, map_chunks, progress_bar, stop_if_abandoned

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
BACKENDS = ["sequential", "threading", "multiprocessing", "loky"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_backend_keeps_the_order_and_takes_a_lambda(backend):
    with joblib.parallel_config(backend, n_jobs=2):
        run = map_chunks(lambda f, k: (f(k), os.getpid()), lambda k: k * k, range(30), None)
        squares, processes = zip(*run, strict=True)
    assert squares == tuple(k * k for k in range(30))
    assert (os.getpid() in processes) == (backend in ("sequential", "threading"))


@pytest.mark.filterwarnings("ignore:.*tasks")
@pytest.mark.parametrize("backend", BACKENDS)
def test_chunks_are_taken_as_they_are_needed(backend):
    chunks = iter(range(400))
    with joblib.parallel_config(backend):
        results = map_chunks(lambda pause, k: time.sleep(pause) or k, 0.05, chunks, 2)
        assert next(results) == 0
        results.close()
    assert next(chunks) < 40


@pytest.mark.parametrize("backend", BACKENDS[:3])
def test_a_chunks_error_reaches_the_caller(backend):
    with joblib.parallel_config(backend), pytest.raises(ZeroDivisionError):
        list(map_chunks(divmod, 1, [2, 1, 0], 2))


@pytest.mark.parametrize(("n_chunks", "n_jobs"), [(0, 2), (1, -1), (5, 1), (5, None)])
def test_joblib_is_not_started_for_nothing(n_chunks, n_jobs, monkeypatch):
    monkeypatch.setattr(_parallel, "Parallel", None)
    assert list(map_chunks(pow, 2, range(n_chunks), n_jobs)) == [2**k for k in range(n_chunks)]


@pytest.mark.filterwarnings("ignore:.*tasks")
def test_a_chunk_that_nobody_waits_for_stops():
    started, stopped = threading.Event(), threading.Event()

    def work(_, chunk):
        if chunk == 0:
            return started.wait(10)
        started.set()
        try:
            for _ in range(2000):
                time.sleep(0.01)
                stop_if_abandoned()
        finally:
            stopped.set()

    results = map_chunks(work, None, range(2), 2)
    assert next(results)
    results.close()
    assert stopped.wait(10)


def test_dask_tasks_share_one_copy_however_small():
    class Marked:
        def __reduce__(self):
            return os.urandom, (8,)  # each arrival is another value

    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, dashboard_address=None, **options) as local,
        Client(local),
        joblib.parallel_config("dask"),
    ):
        copies = list(map_chunks(lambda shared, _: shared, Marked(), range(20), None))
    assert len(copies) == 20
    assert len(set(copies)) == 1
    assert isinstance(copies[0], bytes)


def test_the_explainer_runs_on_the_multiprocessing_backend():
    X = np.random.default_rng(0).normal(size=(150, 8))
    explainer = FourierShapExplainer(lambda Z: np.sin(Z[:, 0] * Z[:, 1]) + Z.sum(axis=1), n_jobs=2)
    expected = explainer.fit(X).shap_values(X)
    with joblib.parallel_config("multiprocessing"):
        np.testing.assert_array_equal(explainer.fit(X).shap_values(X), expected)


@pytest.mark.parametrize("verbose", [True, "auto"])
@pytest.mark.parametrize("closed", [False, True])
def test_a_bar_needs_no_stream(verbose, closed, monkeypatch):
    stream = io.StringIO()
    stream.close()
    monkeypatch.setattr(sys, "stderr", stream if closed else None)
    with progress_bar(verbose, "Working", 3, "row") as bar:
        bar.update(3)
        assert bar.disable


NOTEBOOK = """
import sys, time, types
shell = type("ZMQInteractiveShell", (), {"config": {"IPKernelApp": {}}})()
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: shell)
sys.modules["ipykernel.zmqshell"] = types.ModuleType("zmqshell")
sys.modules["ipywidgets"] = None
from fourier_shap._runtime import _parallel
_parallel._QUIET_SECONDS = 0.01
with _parallel.progress_bar("auto", "Working", 3, "row") as bar:
    time.sleep(0.15)
    bar.update(1)
"""


def test_a_notebook_without_widgets_gets_a_bar_and_no_warning():
    shown = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, check=True).stderr
    assert b"Working" in shown
    assert b"Warning" not in shown
