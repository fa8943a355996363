"""The sampler's compiled kernels against plain NumPy."""

import numpy as np
import pytest
from explainer.oracle import bumpy, grid_rows, normal_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from fourier_shap import FourierShapExplainer, FourierSurrogate
from fourier_shap._data.tables import SparseTable
from fourier_shap._methods.sampling.design import Contributions
from fourier_shap._methods.sampling.moments import StratifiedMoments, Summary
from fourier_shap._methods.sampling.permutations import marginal_contributions, shuffled
from fourier_shap._methods.sampling.strata import Strata
from fourier_shap._models.paths import distinct_inner_rows, sparse_inner_rows
from fourier_shap._models.pool import differing_players
from fourier_shap._models.structure import Affine

RNG = np.random.default_rng(0)
POOL = grid_rows(12, (2, 3, 2, 4, 2, 3))
ENDS = RNG.integers(12, size=(200, 2), dtype=np.int32)
PLAYERS, LENGTH = differing_players(POOL, ENDS)
PATHS, PLACES = shuffled(ENDS, PLAYERS, LENGTH, RNG.integers(2**64, size=200, dtype=np.uint64))


def rows_along(a, b, order):
    """All rows from one to the other, both included."""
    return np.array(
        [np.where(np.isin(np.arange(len(a)), order[:k]), b, a) for k in range(len(order) + 1)]
    )


SIDES = [
    (rows_along(POOL[a], POOL[b], order[:m]), rows_along(POOL[b], POOL[a], order[:m]))
    for (a, b), order, m in zip(*PATHS, strict=True)
]
INNER = np.concatenate([side[1:-1] for pair in SIDES for side in pair])


def plain_contributions(function):
    out = np.zeros((*PLAYERS.shape, 1))
    for path, (forward, backward) in enumerate(SIDES):
        out[path, PLACES[path, : LENGTH[path]], 0] = (
            np.diff(function(forward)) - np.diff(function(backward))
        ) / 2
    return out


def test_permutations_are_uniform():
    players, ends = np.tile(np.int32([4, 7, 8, 9]), (24_000, 1)), np.zeros((24_000, 2), np.int32)
    paths, places = shuffled(
        ends, players, np.full(24_000, 4), RNG.integers(2**64, size=24_000, dtype=np.uint64)
    )
    orders, counts = np.unique(paths.order, axis=0, return_counts=True)
    assert_array_equal(paths.order, players[0][places])
    assert len(orders) == 24
    assert stats.chisquare(counts).pvalue > 0.01


def test_each_distinct_inner_row_is_laid_out_once():
    hashes = RNG.integers(2**64, size=(4, 6), dtype=np.uint64)[POOL.astype(int), np.arange(6)]
    number, indices = distinct_inner_rows(PATHS, hashes, 50)
    rows = np.take_along_axis(POOL, np.concatenate(list(indices)), axis=0)
    assert_array_equal(rows[number], INNER)
    assert len(rows) == len(np.unique(INNER, axis=0))


def test_sparse_inner_rows_and_mixtures():
    table, owner = SparseTable(sparse.csr_array(POOL)), np.arange(6)
    matrix = table.matrix
    batches = sparse_inner_rows(PATHS, matrix, owner, 6, 300)
    rows = [table.build(matrix.data[c], matrix.indices[c], ends).toarray() for c, ends in batches]
    assert_array_equal(np.concatenate(rows), INNER)
    index = RNG.integers(12, size=(40, 3), dtype=np.int32)
    assert_array_equal(
        table.mix(index, owner // 2).toarray(), np.take_along_axis(POOL, index[:, owner // 2], 0)
    )


def test_running_sums():
    layer = Affine(RNG.normal(size=(6, 5)), RNG.normal(size=5), 0)
    assert_allclose(layer.along(POOL, np.arange(6), 6)(PATHS), INNER @ layer.weights + layer.offset)


def test_marginal_contributions():
    inner, outer = bumpy(INNER)[:, None], bumpy(POOL[ENDS.ravel()])[:, None]
    found = marginal_contributions(PLACES, LENGTH, inner, outer, np.zeros(1))
    assert_allclose(found, plain_contributions(bumpy), atol=1e-12)


def test_contributions_of_atoms():
    settings = FourierSurrogate(selection="greedy", max_atoms=70)
    explainer = FourierShapExplainer(bumpy, surrogate=settings, distill=False).fit(
        normal_rows(99, 6) + 1
    )
    control, _ = explainer._router._control_and_calibration
    found = control.on(POOL).contributions(PATHS, PLAYERS)
    assert_allclose(found, plain_contributions(explainer.surrogate_.predict), atol=1e-4)


@pytest.mark.parametrize("n_samples", [14, 20, 31, 75])
def test_moments_and_the_regression_estimate(n_samples):
    rng, n_strata, d, start = np.random.default_rng(n_samples), 20, 5, 6
    weights = rng.dirichlet(np.full(n_strata, 9.0))
    strata = Strata(np.arange(n_strata), weights, np.array([0.01, 0.0, 0.02]), 0)
    local = np.arange(n_samples) % n_strata
    has = (rng.random((n_strata, d)) < 0.8)[local]
    g = rng.normal(size=(n_samples, d)) * has
    y = (0.7 * g + 0.3 * rng.normal(size=g.shape) + 1) * has
    terms = np.argsort(~has, axis=1, kind="stable").astype(np.int32)
    packed = [np.take_along_axis(a, terms, axis=1)[..., None] for a in (y, g)]
    batch, moments = Contributions(terms, has.sum(axis=1), *packed, None), StratifiedMoments(d, 1)
    for some in (slice(9), slice(9, None)):
        moments.add(batch, some, local[some], n_strata)

    visits = np.bincount(local)
    w = weights[strata.visited(start, np.arange(len(visits)))]
    w[3:] *= (1 - w[:3].sum()) / w[3:].sum()
    mean_y, mean_g = (np.array([a[local == s].mean(axis=0) for s in range(len(w))]) for a in (y, g))
    dy, dg, scale = mean_y - w @ mean_y, mean_g - w @ mean_g, w[:, None]
    if n_samples > n_strata:
        dy, dg, scale = y - mean_y[local], g - mean_g[local], 1
    slope, known = (scale * dy * dg).sum() / (scale * dg**2).sum(), rng.normal(size=d)
    r = mean_y - slope * mean_g
    estimate, deviations = w @ r + slope * known, w[:, None] * (r - w @ r)
    sums, gap = deviations.sum(axis=1), 0.01
    out = np.zeros((len(Summary._fields), d, 1))
    moments.summarise(strata, start, known[:, None], np.array([estimate.sum() + gap]), out)
    found, bessel = Summary(*out[..., 0]), len(w) / (len(w) - 1)
    assert_allclose(found.slope, slope)
    assert_allclose(found.values, estimate + gap * sums @ deviations / (sums @ sums))
    assert_allclose(found.sentinel, bessel * (deviations[:3] ** 2).sum(axis=0))
    assert_allclose(found.common, bessel * (deviations[3:] ** 2).sum(axis=0))
    assert_allclose(
        found.unseen, (strata.stands_for[:, None] * (r - w @ r)[:3] ** 2 * has[:3]).max(axis=0)
    )
    assert_allclose(found.within, ((y - slope * g - r[local]) ** 2).sum(axis=0), atol=1e-12)
