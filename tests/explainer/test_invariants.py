"""What holds for every model: the axioms, and independence of batch, order and threads."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from explainer.oracle import (
    bumpy,
    exact_values,
    grid_rows,
    normal_rows,
    product_background,
    relative_error,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neural_network import MLPRegressor

from fourier_shap import FourierShapExplainer, FourierSurrogate

SMALL = FourierSurrogate(max_atoms=64)
quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)
grids = st.lists(st.integers(1, 4), min_size=2, max_size=4)
measures = st.sampled_from(["joint", "product"])


def random_table(levels, seed):
    table = np.random.default_rng(seed).normal(size=levels)
    return lambda X: table[tuple(X.astype(int).T)]


@quick
@given(grids, measures, st.integers(0, 99))
def test_efficiency_and_linearity(levels, measure, seed):
    X, f, g = (
        grid_rows(40, levels, seed),
        random_table(levels, seed),
        random_table(levels, seed + 1),
    )
    models = f, g, lambda X: 2 * f(X) - g(X)
    a, b, both = (FourierShapExplainer(model, measure=measure).fit(X)(X) for model in models)
    assert_allclose(a.values.sum(axis=1) + a.base_values, f(X), atol=1e-10)
    assert_allclose(both.values, 2 * a.values - b.values, atol=1e-10)


@quick
@given(measures, st.integers(0, 99))
def test_symmetry_and_null_player(measure, seed):
    X, f = grid_rows(30, (3, 3, 2, 3), seed), random_table((3, 3, 2), seed)
    X = np.r_[X, X[:, [1, 0, 2, 3]]]
    explainer = FourierShapExplainer(lambda X: f(X[:, :3]) + f(X[:, [1, 0, 2]]), measure=measure)
    values = explainer.fit(X).shap_values(X)
    assert_allclose(values[:30, 0], values[30:, 1], atol=1e-10)
    assert not values[:, 3].any()


@quick
@given(grids, st.integers(0, 99))
def test_atoms_are_orthonormal_and_keep_the_energy(levels, seed):
    X, f = grid_rows(40, levels, seed), random_table(levels, seed)
    surrogate = FourierSurrogate(f).fit(X)
    cells, mass = product_background(X)
    atoms = np.c_[np.ones(len(cells)), surrogate.transform(cells)]
    assert_allclose(atoms.T * mass @ atoms, np.eye(atoms.shape[1]), atol=1e-10)
    assert_allclose(surrogate.intercept_**2 + (surrogate.coef_**2).sum(), mass @ f(cells) ** 2)
    assert_allclose(surrogate.predict(cells), f(cells), atol=1e-10)


def test_modes_of_continuous_and_missing_values_are_orthonormal():
    X = np.random.default_rng(0).lognormal(size=(2000, 2))
    X[::9, 0] = np.nan
    surrogate = FourierSurrogate(bumpy, max_atoms=60).fit(X)
    names = surrogate.get_feature_names_out()
    own = [name.startswith("x0[") and "*" not in name for name in names]
    modes = np.c_[np.ones(len(X)), surrogate.transform(X)[:, own]]
    assert sum(own) > 2
    assert_allclose(modes.T @ modes / len(X), np.eye(1 + sum(own)), atol=1e-8)
    assert_allclose(
        surrogate.transform(X) @ surrogate.coef_.T + surrogate.intercept_, surrogate.predict(X)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("tol", [0.02, None])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("measure", ["joint", "product"])
def test_an_ignored_copy_of_a_used_column_gets_exactly_zero(tol, dtype, measure):
    X = normal_rows(150, 9).astype(dtype)
    X[:, 8] = X[:, 0]
    network = MLPRegressor(hidden_layer_sizes=(19, 7), max_iter=20, random_state=0).fit(
        X, bumpy(X).astype(dtype)
    )
    network.coefs_[0][8] = 0
    explainer = FourierShapExplainer(network, tol=tol, measure=measure, surrogate=SMALL).fit(X)
    values = explainer.shap_values(X[:23])
    assert not values[:, 8].any()
    assert values[:, 0].all()


@pytest.fixture(scope="module")
def fitted():
    X = normal_rows(300, 10)
    explainer = FourierShapExplainer(bumpy, surrogate=SMALL).fit(X[60:])
    return explainer, X[60:], X[:60], explainer.shap_values(X[:60])


def test_a_row_does_not_depend_on_its_batch(fitted):
    explainer, _, rows, values = fitted
    assert_allclose(explainer.shap_values(rows[7:8]), values[7:8], atol=1e-12)
    assert_allclose(explainer.shap_values(rows[::-3]), values[::-3], atol=1e-12)


def test_jobs_global_state_and_background_order_change_nothing(fitted):
    _, background, rows, values = fitted
    np.random.seed(5)  # noqa: NPY002
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    explainer = FourierShapExplainer(bumpy, surrogate=SMALL, n_jobs=2).fit(background[::-1])
    assert_array_equal(explainer.shap_values(rows), values)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_a_weight_is_a_repeated_row():
    X, counts = normal_rows(50, 8), np.arange(50) % 4
    weighted = FourierShapExplainer(bumpy, surrogate=SMALL).fit(X, sample_weight=counts)
    repeated = FourierShapExplainer(bumpy, surrogate=SMALL).fit(X.repeat(counts, axis=0))
    assert_array_equal(weighted.shap_values(X[:5]), repeated.shap_values(X[:5]))


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e8)])
def test_the_outputs_units_do_not_matter(scale, offset):
    X = normal_rows(120, 7)
    explainer = FourierShapExplainer(lambda X: scale * bumpy(X) + offset, surrogate=SMALL)
    values = explainer.fit(X[20:]).shap_values(X[:20]) / scale
    assert relative_error(values, exact_values(bumpy, X[20:], X[:20])) < 0.025


def test_copies_and_threads_give_the_same_values(fitted):
    explainer, _, rows, values = fitted
    users = [explainer] * 3 + [copy.deepcopy(explainer), pickle.loads(pickle.dumps(explainer))]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda user: user.shap_values(rows), users):
            assert_array_equal(result, values)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_gives_the_same_values(fitted):
    explainer, _, rows, values = fitted
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(explainer.shap_values, [rows]).get(60), values)


def test_a_dask_cluster_gets_the_model_once_per_worker(tmp_path):
    log = tmp_path / "arrivals"

    class Model:
        def __call__(self, X):
            return np.sin(X.sum(axis=1)) + X[:, 0]

        def __getstate__(self):
            return {"sent": True}

        def __setstate__(self, state):
            with log.open("a") as file:
                file.write("arrived\n")

    X = normal_rows(200, 8) / 2
    explainer = FourierShapExplainer(Model(), surrogate=SMALL, n_jobs=2).fit(X)
    expected = explainer.shap_values(X)
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster),
        joblib.parallel_config("dask"),
    ):
        assert_allclose(explainer.shap_values(X), expected, atol=1e-12)
    assert 1 <= len(log.read_text().split()) <= 2
