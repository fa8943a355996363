"""Choose how each term of the trees is explained, and run the rows through them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import gen_batches

from ..._models.trees import Trees
from ..._runtime import map_chunks
from ..._shapley import lay_out
from .background import Background
from .pairs import Pairs
from .product import Products, count_products
from .rows import Rows
from .tables import MAX_SLOTS, Tables, n_tables
from .terms import Terms, find_terms

Allowed = Callable[[np.ndarray], np.ndarray]
# Values, and their variances unless they are exact.
Result = tuple[np.ndarray, np.ndarray | None]

# Entries of the tables of one order: 256 MB.
_MAX_ENTRIES = 2**25
# If those would still leave more than this share of the terms, smaller tables do as well.
_MOSTLY_DEEP, _FEW_ENTRIES = 0.25, 2**22
# Steps in one call of a kernel, and rows: what they read stays in the cache.
_PART_STEPS, _BLOCK_ROWS = 2**12, 2**10
# Bounds on a block's values, and on its rows times a part's steps.
_BLOCK_VALUES, _BLOCK_STEPS = 2**21, 2**26
# So few rows do not repay the start of a job.
_FEW_ROWS = 32
# The whole background is used if it is at most this many times the work of a first sample.
_ABOUT_AS_CHEAP = 2
# The SHAP values in a matrix are far cheaper to sample than its pairs, so they get little variance.
_MAIN_SHARE = 0.15


@dataclass(frozen=True)
class _Plan:
    """What explains the terms, for one order."""

    order: int
    n_players: int  # with the null player
    tables: list[Tables]
    deep: Pairs | Products | None
    exact: bool
    mean: np.ndarray | None  # of the terms, if it came for free
    block_rows: int


class TreeShap:
    """SHAP values and interactions of a sum of trees.

    Terms with few players on their path are looked up in tables, exactly. Deeper ones are exact
    too under the product measure or with a small background, and are otherwise sampled.

    Parameters
    ----------
    trees : Trees
    owner : ndarray of shape (n_columns,)
        Each column's player, or -1 for a constant column.
    n_players : int
    background : ndarray of shape (n_rows, n_columns)
        Rows as ``trees.inputs`` gives them.
    weights : ndarray of shape (n_rows,)
        They sum to 1.
    measure : {"joint", "product"}
    seed : int
    """

    def __init__(
        self,
        trees: Trees,
        owner: np.ndarray,
        n_players: int,
        background: np.ndarray,
        weights: np.ndarray,
        measure: str,
        seed: int,
    ) -> None:
        trees.check_width(background)
        self.trees, self.n_players, self._seed = trees, n_players, seed
        self._is_joint = measure == "joint"
        self._background = Background(trees, background, np.asarray(weights, np.float64))
        # Columns of no player get one more. It is a null player, so it changes no value.
        owner = np.where(np.asarray(owner) < 0, n_players, owner).astype(np.int64)
        self._terms, constant = find_terms(trees, owner)
        plan = self._make_plan(1)
        self._plans = {1: plan}
        self.exact = plan.exact
        if plan.mean is None:
            self.expected_value = self._background.weights @ trees.scores(background)
        else:
            self.expected_value = constant + plan.mean

    def explain(
        self, inputs: np.ndarray, order: int, allowed: Allowed, n_jobs: int | None = None
    ) -> Result:
        """Give values (n_rows, n_players, n_scores) and, if any is sampled, their variances.

        With ``order=2`` they are (n_rows, n_players, n_players, n_scores), with the Shapley
        interaction index above the diagonal. ``allowed(values)`` gives the most that each row's
        variance, averaged over the players, may be for each score. Zeros ask for exact values.
        """
        return self._explain(inputs, order, allowed, n_jobs, None)

    def matrices(self, inputs: np.ndarray, allowed: Allowed, n_jobs: int | None = None) -> Result:
        """Give shap's interaction matrices and any variances. ``allowed`` judges a whole matrix."""
        main = self.explain(inputs, 1, partial(_part_of, _MAIN_SHARE, allowed), n_jobs)
        return _as_matrices(self._explain(inputs, 2, allowed, n_jobs, main), main)

    def _explain(
        self,
        inputs: np.ndarray,
        order: int,
        allowed: Allowed,
        n_jobs: int | None,
        main: Result | None,
    ) -> Result:
        self.trees.check_width(inputs)
        if order not in self._plans:  # threads that race here make equal plans
            self._plans[order] = self._make_plan(order)
        plan, shape = self._plans[order], (*[self.n_players] * order, self.trees.n_scores)
        is_sampled = not plan.exact and bool(np.any(allowed(np.ones((1, *shape)))))
        work = _Work(self.trees, plan, self.expected_value, allowed if is_sampled else None)
        if len(inputs) <= min(plan.block_rows, _FEW_ROWS):
            return work.explain((inputs, main))
        values = np.empty((len(inputs), *shape))
        variance = np.empty_like(values) if is_sampled else None
        n_shares = effective_n_jobs(n_jobs)
        n_blocks = -(-len(inputs) // (plan.block_rows * n_shares)) * n_shares
        blocks = list(gen_batches(len(inputs), -(-len(inputs) // n_blocks)))
        chunks = [(inputs[block], main and _take(main, block)) for block in blocks]
        for block, found in zip(
            blocks, map_chunks(_Work.explain, work, chunks, n_jobs), strict=True
        ):
            values[block] = found[0]
            if variance is not None:
                variance[block] = found[1]
        return values, variance

    def _make_plan(self, order: int) -> _Plan:
        terms, background = self._terms, self._background
        is_shallow = terms.steps["n_slots"] <= _most_slots(terms, order)
        parts = list(terms.only(is_shallow).parts(_PART_STEPS))
        tables = [Tables.empty(part, order) for part in parts]
        (_count_rows if self._is_joint else count_products)(tables, background)
        reaches = [table.reach() for table in tables]
        for table in tables:
            table.integrate(order)
        rest, exact = terms.only(~is_shallow), True
        deep: Pairs | Products | None = None
        if len(rest) and self._is_joint:
            deep = Pairs(rest, background, order, self.n_players + 1, self._seed)
            first_sample = 2 * deep.n_first * len(rest) + sum(map(len, parts))
            exact = deep.n_words * len(rest) <= _ABOUT_AS_CHEAP * first_sample
            parts += deep.parts
        elif len(rest):
            deep = Products(list(rest.parts(_PART_STEPS)), background)
            parts, reaches = parts + deep.parts, reaches + deep.reaches()
        mean = None if isinstance(deep, Pairs) else _mean(parts, reaches, self.trees.n_scores)
        n_values = (self.n_players + 1) ** order * self.trees.n_scores + self.trees.n_columns
        most = min(_BLOCK_VALUES // n_values, _BLOCK_STEPS // max(map(len, parts), default=1))
        block_rows = int(np.clip(most, 1, _BLOCK_ROWS))
        return _Plan(order, self.n_players + 1, tables, deep, exact, mean, block_rows)


@dataclass(frozen=True)
class _Work:
    """All that a worker needs."""

    trees: Trees
    plan: _Plan
    expected_value: np.ndarray
    allowed: Allowed | None  # None for exact values

    def explain(self, chunk: tuple[np.ndarray, Result | None]) -> Result:
        """Take inputs and, if it is whole matrices that are judged, their SHAP values."""
        (inputs, main), order, deep = chunk, self.plan.order, self.plan.deep
        rows = Rows(self.trees, np.array(inputs.T, np.float64, order="C"))
        out = np.zeros((self.trees.n_scores, *[self.plan.n_players] * order, len(rows)))
        for table in self.plan.tables:
            table.add(order, rows.left(table.terms), out)
        if isinstance(deep, Products):
            deep.add(rows, out)
        elif deep is not None and self.allowed is None:
            deep.add_exact(rows, out)
        elif deep is not None and self.allowed is not None:
            totals = (self.trees.scores(inputs) - self.expected_value).T if order == 1 else None
            variance = deep.add_sampled(rows, out, totals, partial(_is_enough, self.allowed, main))
            return _rows_first(out), _rows_first(variance)
        return _rows_first(out), None


def _is_enough(
    allowed: Allowed, main: Result | None, rows: np.ndarray, *estimate: np.ndarray
) -> np.ndarray:
    found: Result = _rows_first(estimate[0]), _rows_first(estimate[1])
    values, variance = found if main is None else _as_matrices(found, _take(main, rows))
    assert variance is not None
    return (variance.mean(axis=tuple(range(1, values.ndim - 1))) <= allowed(values)).all(axis=1)


def _part_of(share: float, allowed: Allowed, values: np.ndarray) -> np.ndarray:
    return share * allowed(values)


def _take(result: Result, rows: np.ndarray | slice) -> Result:
    return result[0][rows], None if result[1] is None else result[1][rows]


def _as_matrices(pairs: Result, main: Result) -> Result:
    """Lay out interaction indices and SHAP values, in the former's place."""
    matrices, variance = lay_out(pairs[0], main[0]), pairs[1]
    if variance is None and main[1] is None:
        return matrices, None
    variance = np.zeros_like(matrices) if variance is None else variance
    variance, diagonal = (variance + variance.swapaxes(1, 2)) / 4, np.arange(matrices.shape[1])
    variance[:, diagonal, diagonal] = variance.sum(axis=2) + (0 if main[1] is None else main[1])
    return matrices, variance


def _rows_first(out: np.ndarray) -> np.ndarray:
    """From the kernels' layout to the caller's, without the null player."""
    return out.swapaxes(0, -1)[(slice(None), *[slice(-1)] * (out.ndim - 2))].copy()


def _most_slots(terms: Terms, order: int) -> int:
    """The most slots that a term with a table has."""
    counts = np.bincount(terms.steps["n_slots"][terms.has_term], minlength=MAX_SLOTS + 1)
    entries = n_tables(order) * np.cumsum(counts[: MAX_SLOTS + 1] << np.arange(MAX_SLOTS + 1))
    most, fewer = np.searchsorted(entries, [_MAX_ENTRIES, _FEW_ENTRIES], side="right") - 1
    return fewer if counts[most + 1 :].sum() > _MOSTLY_DEEP * counts.sum() else most


def _count_rows(tables: list[Tables], background: Background) -> None:
    for i, left, weights in background.scan([table.terms for table in tables]):
        tables[i].count(left, weights)


def _mean(parts: list[Terms], reaches: list[np.ndarray], n_scores: int) -> np.ndarray:
    mean = np.zeros(n_scores)
    for part, reach in zip(parts, reaches, strict=True):
        for k, values in enumerate(part.values.T):
            mean += np.bincount(part.steps["score"] + k, values * reach, n_scores)
    return mean
