"""What takes a process of its own: interrupts, a memory cap, imports and a read-only install."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import fourier_shap
import functional_select

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and rlimits")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def run(script, cwd=None, **env):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        capture_output=True,
        text=True,
        timeout=90,
        cwd=cwd,
        env={**os.environ, **ONE_THREAD, **env},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_ctrl_c_stops_long_work():
    delays = run("""
        import os, signal, threading, time
        import numpy as np
        from fourier_shap import FourierShapExplainer, FourierSurrogate
        from functional_select import BlindingSelector

        def model(X):
            return np.sin(X.sum(axis=1))

        def interrupt(work, n_jobs):
            threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
            start = time.process_time()  # which a busy machine does not lengthen
            try:
                work()
            except KeyboardInterrupt:
                time.sleep(0.1)
                stopped = time.process_time()
                while time.sleep(0.1) or time.process_time() > stopped + 0.05:
                    stopped = time.process_time()  # a worker thread is still busy
                print((stopped - start) / n_jobs - 0.7)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(2000, 100))
        BlindingSelector("pca", n_features_to_select=1).fit(X[:50])
        small = FourierSurrogate(max_atoms=8, n_samples=256)
        explainer = FourierShapExplainer(model, surrogate=small, max_evals=10**9, tol=0.9).fit(X)
        explainer.shap_values(X[:1])
        for n_jobs in (1, 2):
            selector = BlindingSelector("pca", n_features_to_select=4, exhaustive_size=4)
            interrupt(lambda: selector.set_params(n_jobs=n_jobs).fit(X), n_jobs)
            explainer.set_params(n_jobs=n_jobs, tol=1e-4)
            interrupt(lambda: explainer.shap_values(X), n_jobs)
        surrogate = FourierSurrogate(model, max_atoms=4000)
        interrupt(lambda: surrogate.fit(X), 1)
        assert not hasattr(surrogate, "coef_") and not hasattr(selector, "support_")
    """)
    assert len(delays) == 5
    assert max(map(float, delays)) < 2


LIMITS = {
    'fs.BlindingSelector("pca", exhaustive_size=5).fit(curves)': "8.29e+12 subsets",
    'fs.BlindingSelector("pca", exhaustive_size=500, max_features=500).fit(curves)': "the limit",
    'fs.BlindingSelector("pca", beam_width=10**9).fit(curves)': "must be <= 1000",
    'fs.BlindingSelector("pca", n_neighbors=10**9).fit(curves)': "possible neighbours",
    "fs.FunctionalLinearRegression(10**9).fit(curves, curves[:, 0])": "must be <= 1000",
    **{
        f"fs.{family}(10**10).fit(curves)": "must be <= 10000"
        for family in ("PointValues", "LocalAverages", "OccupationMeasure", "UpCrossings")
    },
    "fs.NormPowers(10**10).fit(curves)": "must be <= 10000",
    "fs.Moments(10**10).fit(curves)": "must be <= 10000",
    "Explainer(total).fit(normal((5, 2001)))": "2,000",
    "Explainer(lambda X: np.tile(X, 10)).fit(curves)": "32,768",
    "Explainer(lambda X: np.tile(X, 5000)).fit(normal((10_000, 2)))": "33,554,432",
    "Surrogate(total, max_atoms=10**7).fit(curves)": "max_atoms <= 8,192",
    "Surrogate(total, max_order=40).fit(curves)": "max_order <= 12",
    "Surrogate(total, n_samples=10**10).fit(curves)": "n_samples <=",
    "wide.interaction_values(np.zeros((10**5, 200)))": "1,073,741,824",
    "wide.surrogate_.transform(np.broadcast_to(0.0, (10**9, 200)))": "1,073,741,824",
    "Grid(wide.surrogate_)": "4,194,304",
    "RandomNetwork([8]).nngp_kernel(normal((10**5, 2)))": "4,096",
}


def test_imports_are_light_and_limits_hold_under_a_memory_cap():
    messages = run(f"""
        import resource, sys
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        import numpy as np
        import functional_select as fs
        from fourier_shap import FourierShapExplainer as Explainer, FourierSurrogate as Surrogate
        from fourier_shap.bounds import Grid, RandomNetwork

        assert not {{"shap", "matplotlib"}} & set(sys.modules)
        normal = np.random.default_rng(0).standard_normal
        curves, total = normal((100, 1000)), lambda X: X.sum(axis=1)
        small = Surrogate(max_atoms=8, n_samples=256)
        wide = Explainer(total, measure="product", surrogate=small).fit(np.sign(normal((9, 200))))
        for call in {list(LIMITS)}:
            try:
                eval(call)
            except ValueError as error:
                print(error)
    """)
    for message, expected in zip(messages, LIMITS.values(), strict=True):
        assert expected in message


def test_an_install_with_nowhere_to_cache_kernels(tmp_path):
    # A file in the place of each cache folder stops root too, which permissions would not.
    for package in (fourier_shap, functional_select):
        source = Path(package.__file__).parent
        shutil.copytree(
            source, tmp_path / source.name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for module in list(tmp_path.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    blocked = str(tmp_path / "fourier_shap" / "__pycache__")
    lines = run(
        """
        import numpy as np, fourier_shap, functional_select
        X = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
        surrogate = fourier_shap.FourierSurrogate(lambda X: 3 * X[:, 0]).fit(X)
        print(fourier_shap.__file__, surrogate.predict(X).round(9).tolist(), sep="\\n")
        """,
        cwd=tmp_path,
        **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked),
    )
    assert lines == [str(tmp_path / "fourier_shap" / "__init__.py"), "[-3.0, -3.0, 3.0, 3.0]"]
    assert not list(tmp_path.rglob("*.nbi"))
