"""Read an estimator into a structure: its raw scores, and then the link that its method applies."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ..._data.tables import Table, as_table
from ..columnwise import split_pipeline
from ..layers import own_class, peel
from ..links import all_alike
from ..trees import read_trees
from .heads import Calibrated, Chain, InverseTransform, Product, Scored, candidate_links
from .kernels import MAX_COLUMNS, read_rbf
from .linear import Affine, as_dense, read_linear, rounding_of
from .networks import read_network
from .parts import Head, Headed, Preprocessed, Structure, TreeSum, under_head

_AFFINE_STEPS = {
    *("PCA", "IncrementalPCA", "TruncatedSVD", "FactorAnalysis", "FastICA", "StandardScaler"),
    *("MinMaxScaler", "MaxAbsScaler", "RobustScaler", "LinearDiscriminantAnalysis"),
    *("GaussianRandomProjection", "SparseRandomProjection"),
}
_MAX_TREE_COLUMNS = 2**12  # trees read their rows as dense


class _Unreadable(Exception):
    pass


def read_output(
    model: Any, rows: Table, owner: np.ndarray, returned: np.ndarray, finish: Head
) -> Structure | None:
    """Find a structure for ``finish(returned)``, given what the model returned for ``rows``."""
    try:
        return _linked(model, rows, owner, returned, finish)
    except _Unreadable:
        return None


def _linked(
    model: Any, rows: Table, owner: np.ndarray, returned: np.ndarray, finish: Head
) -> Structure:
    raw = _read_raw(peel(model), rows, owner)
    scores = raw.scores(rows.view())
    slack = raw.rounding * np.abs(returned).max()

    def fits(link: Head) -> bool:
        found = link(scores.copy())
        return found.shape == returned.shape and bool((np.abs(found - returned) <= slack).all())

    with np.errstate(all="ignore"):
        links = list(filter(fits, candidate_links(model, scores, returned)))
    if not links or not all_alike(links, scores.shape[1]):
        raise _Unreadable
    return under_head(raw, Chain((links[0], finish)), scores.shape[1], raw.name)


def _read_raw(model: Any, rows: Table, owner: np.ndarray) -> Structure:
    if reader := _COMPOSITES.get(own_class(model)):
        return reader(model, rows, owner)
    for read in (read_linear, read_network, read_rbf):
        if structure := read(model, rows.view()):
            return structure
    trees = read_trees(model, rows.copy()) if rows.shape[1] <= _MAX_TREE_COLUMNS else None
    if trees is None:
        raise _Unreadable
    return TreeSum(trees)


def _member(model: Any, method: str, rows: Table, owner: np.ndarray) -> Structure:
    returned = np.array(getattr(model, method)(rows.copy()), float).reshape(len(rows), -1)
    return _linked(model, rows, owner, returned, Chain(()))


def _width(structure: Structure, rows: Table) -> int:
    return structure.scores(rows.take(slice(1)).view()).shape[1]


def _pipeline(model: Any, rows: Table, owner: np.ndarray) -> Structure:
    steps, rest = split_pipeline(model, owner, rows.view())
    if steps.steps:
        inner = _read_raw(rest, as_table(steps(rows.copy())), steps.owner)
        return Preprocessed(steps, inner, owner)
    if own_class(rest) != "Pipeline":
        return _read_raw(rest, rows, owner)
    step = rest[0]
    if own_class(step) not in _AFFINE_STEPS or getattr(step, "clip", False):
        raise _Unreadable
    first = _affine_step(step, rows)
    outputs = as_table(step.transform(rows.copy()))
    inner = _read_raw(rest[1:], outputs, np.arange(outputs.shape[1]))
    return _after(first, inner)


def _affine_step(step: Any, rows: Table) -> Affine:
    if rows.shape[1] > MAX_COLUMNS:
        raise _Unreadable
    nameless = copy.copy(step)
    vars(nameless).pop("feature_names_in_", None)
    # Columns are scaled up, or a large offset would swallow the digits of the slopes.
    reach = np.maximum(np.abs(as_dense(rows.view())).max(axis=0), 1)
    offset, *moved = as_dense(nameless.transform(np.vstack([0 * reach, np.diag(reach)])))
    weights = (np.array(moved) - offset) / reach[:, None]
    return Affine(weights, offset, rounding_of(rows.view(), getattr(step, "components_", weights)))


def _after(first: Affine, inner: Structure) -> Structure:
    """Give a structure as a function of the scores of another, folded into one sum if it can be."""
    if isinstance(inner, Preprocessed):
        for step in inner.steps.steps:
            if own_class(step) not in _AFFINE_STEPS or getattr(step, "clip", False):
                raise _Unreadable
            first = _affine_step(step, as_table(np.ones((1, len(first.offset))))).after(first)
        return _after(first, inner.inner)
    if isinstance(inner, Affine):
        return inner.after(first)
    if isinstance(inner, Headed):
        return replace(inner, parts=tuple(_after(first, part) for part in inner.parts))
    return Headed((first,), Scored(inner), inner.name)


def _vote(model: Any, rows: Table, owner: np.ndarray) -> Structure:
    if getattr(model, "voting", "soft") != "soft":
        raise _Unreadable
    method = "predict_proba" if hasattr(model, "voting") else "predict"
    members = tuple(_member(member, method, rows, owner) for member in model.estimators_)
    given = np.ones(len(model.estimators)) if model.weights is None else np.asarray(model.weights)
    weights = given[[not isinstance(member, str) for _, member in model.estimators]]
    matrix = np.kron(weights[:, None] / weights.sum(), np.eye(_width(members[0], rows)))
    return Headed(members, Product(matrix), "vote")


def _stack(model: Any, rows: Table, owner: np.ndarray) -> Structure:
    members: list[Structure] = []
    kept = []
    methods = [method for method in model.stack_method_ if method != "drop"]
    for member, method in zip(model.estimators_, methods, strict=True):
        members.append(_member(member, method, rows, owner))
        # Of two probabilities, the first is left out.
        redundant = method == "predict_proba" and len(model.classes_) == 2
        kept.append(np.eye(_width(members[-1], rows))[:, int(redundant) :])
    if model.passthrough:
        width = rows.shape[1]
        members.append(Affine(np.eye(width), np.zeros(width), 0))
        kept.append(np.eye(width))
    stacked = as_table(as_dense(model.transform(rows.copy())))
    final = _read_raw(peel(model.final_estimator_), stacked, np.arange(stacked.shape[1]))
    return Headed(tuple(members), Chain((Product(block_diag(*kept)), Scored(final))), "stack")


def _calibration(model: Any, rows: Table, owner: np.ndarray) -> Structure:
    folds, n_classes = [], len(model.classes_)
    for fold in model.calibrated_classifiers_:
        scored = hasattr(fold.estimator, "decision_function")
        member = _member(
            fold.estimator, "decision_function" if scored else "predict_proba", rows, owner
        )
        head = Calibrated(copy.deepcopy(fold.calibrators), n_classes)
        folds.append(Headed((member,), head, member.name))
    mean = Product(np.tile(np.eye(n_classes), (len(folds), 1)) / len(folds))
    return Headed(tuple(folds), mean, f"calibrated {folds[0].name}")


def _transformed_target(model: Any, rows: Table, owner: np.ndarray) -> Structure:
    inner = _member(model.regressor_, "predict", rows, owner)
    transformer = copy.deepcopy(model.transformer_)
    head = InverseTransform(transformer)
    # Only a known class is affine everywhere: a function may bend where we do not look.
    known = own_class(transformer) in _AFFINE_STEPS or (model.transformer, model.func) == (
        None,
        None,
    )
    if known:
        return under_head(inner, head, _width(inner, rows), inner.name)
    return Headed((inner,), head, inner.name)


def _side_by_side(model: Any, rows: Table, owner: np.ndarray) -> Structure:
    """Read the raw scores of one model for each target or class."""
    members = [_read_raw(peel(member), rows, owner) for member in model.estimators_]
    sums = [member for member in members if isinstance(member, Affine)]
    if len(sums) < len(members):
        return Headed(tuple(members), Chain(()), members[0].name)
    weights, offset = np.hstack([s.weights for s in sums]), np.hstack([s.offset for s in sums])
    return Affine(weights, offset, sums[0].rounding)


_COMPOSITES: dict[str, Callable[[Any, Table, np.ndarray], Structure]] = {
    "Pipeline": _pipeline,
    "VotingClassifier": _vote,
    "VotingRegressor": _vote,
    "StackingClassifier": _stack,
    "StackingRegressor": _stack,
    "CalibratedClassifierCV": _calibration,
    "TransformedTargetRegressor": _transformed_target,
    "MultiOutputRegressor": _side_by_side,
    "MultiOutputClassifier": _side_by_side,
    "OneVsRestClassifier": _side_by_side,
}
