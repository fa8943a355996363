"""Any model as a function from rows to an array of shape ``(n_rows, n_outputs)``."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from .calls import (
    METHODS,
    Call,
    as_numbers,
    call_model,
    log_probability_calls,
    public_call,
    score_calls,
    side_by_side,
)
from .classes import Membership, classes_of, find_membership, names_by_target
from .layers import descend, final_estimator, has_library_probabilities, lineage, owner, unwrap
from .links import (
    CheckedLogits,
    Probabilities,
    ProbabilityLogits,
    ScoreLogits,
    all_alike,
    find_links,
    logit_of_certainty,
    rounding_of_probability,
)

OUTPUTS = ("auto", "logit", "probability", "decision", "prediction")

Rows = Callable[[], Any]  # gives a new copy each time, as a model may change what it is given

_LOGISTIC_LINK = {
    "LogisticRegression",
    "LogisticRegressionCV",
    "LinearDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
    "AdaBoostClassifier",
    "GradientBoostingClassifier",
    "HistGradientBoostingClassifier",
    "LGBMClassifier",
    "XGBClassifier",
    "CatBoostClassifier",
    "MLPClassifier",
    "GaussianNB",
    "MultinomialNB",
    "ComplementNB",
    "BernoulliNB",
    "CategoricalNB",
}
_BATCH = 2**13  # background rows in one call, while looking for labels
_ROUNDING = 1e-6  # how far a probability in single precision may stray from [0, 1]


@dataclass(frozen=True)
class Model:
    """A fitted model, and how to read the output that is explained.

    Only ``estimator`` holds the model, so the tail of the same pipeline can take its place.
    """

    estimator: Any
    output: str
    call: Call
    width: int  # columns that the call returns
    convert: Callable[[np.ndarray], np.ndarray] = as_numbers  # from those to all the outputs
    clip: float = np.inf  # the logit of a probability of one
    names: tuple[str, ...] = ()
    column: int | None = None  # the one output that is explained, if there is a target
    opposite: bool = False  # the target is the first of two classes
    probed: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)  # what it returned

    @classmethod
    def probe(
        cls,
        estimator: Any,
        output: str,
        rows: Rows,
        target: Any = None,
        background: Rows | None = None,
    ) -> Model:
        """Decide how to call a model, from what it returns for a few dozen ``rows()``.

        ``background()`` is called only for a model that predicts labels and does not list them.
        """
        resolved = _default_output(estimator) if output == "auto" else output
        answers = _Answers(estimator, rows)
        if resolved == "prediction":
            model = _probe_prediction(estimator, answers, background or rows)
        elif resolved == "decision":
            model = _probe_decision(estimator, answers)
        else:
            model = _probe_probability(estimator, resolved, answers, auto=output == "auto")
        probed = answers.matrix(model.call)
        n_outputs = model.convert(probed).shape[1]
        model = replace(model, names=tuple(_names(model, n_outputs)), probed=probed)
        return model if target is None else _aim(model, target)

    def __call__(self, X: Any) -> np.ndarray:
        returned = _matrix(self.call, self.estimator, X)
        if returned.shape[1] != self.width:
            raise ValueError(
                f"The model returned shape {returned.shape} for {len(returned)} rows, but "
                f"{self.width} outputs for each row before. Their number must not vary."
            )
        return self.finite(self.finish(returned), X)

    def finish(self, returned: np.ndarray) -> np.ndarray:
        """Turn what the call returns into the outputs that are explained."""
        if self.column is None:
            values = self.convert(returned)
        elif isinstance(self.convert, ScoreLogits):
            values = self.convert(returned, self.column)
        else:
            values = self.convert(returned)[:, self.column, None].copy()
        if self.opposite:
            values = 1 - values if self._is_share else -values
        return values

    @staticmethod
    def finite(values: np.ndarray, X: Any) -> np.ndarray:
        if not np.isfinite(values).all():
            bad = np.flatnonzero(~np.isfinite(values).all(axis=1))
            raise ValueError(
                f"The model returned NaN or infinity for {len(bad)} of {len(values)} rows, such "
                f"as\n{X[int(bad[0]) : int(bad[0]) + 1]}\nIt must give a finite output for rows "
                "that mix the values of two rows. Use feature_groups for columns that cannot vary "
                "apart."
            )
        return values

    def output_names(self, n_outputs: int) -> list[str]:
        """Class labels where the outputs are classes, and otherwise ``y0``, ``y1``..."""
        return list(self.names[:n_outputs])

    @property
    def _is_share(self) -> bool:
        return isinstance(self.convert, Probabilities | Membership)


class _Answers:
    """What a model returns for the same few rows. Each call is made once, as it may be costly."""

    def __init__(self, estimator: Any, rows: Rows) -> None:
        self.estimator, self.rows = estimator, rows
        self.known: dict[Call, list[np.ndarray]] = {}

    def blocks(self, call: Call) -> list[np.ndarray]:
        if call not in self.known:
            self.known[call] = [a.copy() for a in call_model(call, self.estimator, self.rows())]
        return self.known[call]

    def matrix(self, call: Call) -> np.ndarray:
        return side_by_side(self.blocks(call))


def _matrix(call: Call, estimator: Any, X: Any) -> np.ndarray:
    return side_by_side(call_model(call, estimator, X))


def _default_output(model: Any) -> str:
    final = unwrap(model)[-1][0]
    if hasattr(model, "predict_proba"):
        logistic = lineage(final) & _LOGISTIC_LINK or getattr(final, "loss", None) == "log_loss"
        return "logit" if logistic else "probability"
    return "decision" if hasattr(model, "decision_function") else "prediction"


def _require(call: Call | None, estimator: Any, output: str) -> Call:
    if call is None:
        raise TypeError(
            f"output={output!r} needs a model with {METHODS[output]}, or a function; got "
            f"{type(estimator).__name__}."
        )
    return call


def _probe_prediction(estimator: Any, rows: _Answers, background: Rows) -> Model:
    call = _require(public_call(estimator, "prediction"), estimator, "prediction")
    blocks = rows.blocks(call)
    returned = side_by_side(blocks)
    model = Model(estimator, "prediction", call, returned.shape[1])
    if len(blocks) > 1:  # the predict_proba of several targets, passed as a function
        return replace(model, convert=Probabilities.of(blocks))

    def on_background() -> np.ndarray:
        X = background()
        batches = gen_batches(X.shape[0], _BATCH)
        return np.concatenate([_matrix(call, estimator, X[batch]) for batch in batches])

    return replace(model, convert=find_membership(estimator, returned, on_background) or as_numbers)


def _probe_decision(estimator: Any, rows: _Answers) -> Model:
    call = public_call(estimator, "decision")
    if call is not None:
        return Model(estimator, "decision", call, rows.matrix(call).shape[1])
    call = _call_by_target(estimator, "decision", rows) or next(iter(score_calls(estimator)), None)
    call = _require(call, estimator, "decision")
    # The model's own method checks the rows' names and order, which raw weights would not.
    own = public_call(estimator, "probability") or public_call(estimator, "prediction")
    returned = rows.blocks(own or call)
    model = Model(estimator, "decision", call, rows.matrix(call).shape[1])
    one_target = isinstance(classes_of(estimator), np.ndarray) and model.width == 2
    binary = one_target and Probabilities.of(returned).paired.all()
    return replace(model, convert=ScoreLogits("softmax")) if binary else model


def _probe_probability(estimator: Any, output: str, rows: _Answers, auto: bool) -> Model:
    call = _require(public_call(estimator, output), estimator, output)
    blocks = rows.blocks(call)
    returned = side_by_side(blocks)
    one_per_label = len(blocks) == 1 and isinstance(classes_of(estimator), list)
    columns = Probabilities.of(blocks, one_per_label)
    p, everything = columns(returned), as_numbers(returned)
    valid = not (everything.min() < -_ROUNDING or everything.max() > 1 + _ROUNDING)
    model = Model(estimator, output, call, returned.shape[1], columns)
    if valid and output == "probability":
        return model
    scores = _try_calls(score_calls(estimator), rows)
    if valid:
        precision = np.finfo(returned.dtype.name if returned.dtype.kind == "f" else "float64")
        model = replace(model, clip=logit_of_certainty(precision))
        if linked := _through_link(model, scores, p, precision):
            return linked
    # With some objectives, a booster's predict_proba gives its raw scores, or their signs.
    imitation = any(np.array_equal(p, s) or np.array_equal(p, s > 0) for _, s in scores)
    if auto and scores and (imitation or not valid):
        return _probe_decision(estimator, rows)
    if not valid:
        raise ValueError(
            f"output={output!r} needs probabilities, but the model returned values from "
            f"{everything.min():.3g} to {everything.max():.3g}. Use output='decision' for raw "
            "scores, or pass a function that returns the scores to explain."
        )
    if by_target := _call_by_target(estimator, "logit", rows):
        return replace(model, call=by_target, width=p.shape[1], convert=as_numbers)
    logs = _try_calls(log_probability_calls(estimator), rows)
    clipped = replace(model, convert=ProbabilityLogits(columns, model.clip))
    return _through_link(model, logs, p, precision) or clipped


def _try_calls(calls: list[Call], rows: _Answers) -> list[tuple[Call, np.ndarray]]:
    """Give the calls that this model answers, each with its answer."""
    answers = []
    for call in calls:
        try:
            answers.append((call, as_numbers(rows.matrix(call))))
        except ValueError:
            continue
    return answers


def _through_link(
    model: Model, answers: list[tuple[Call, np.ndarray]], p: np.ndarray, precision: np.finfo[Any]
) -> Model | None:
    for call, scores in answers:
        if not (links := find_links(final_estimator(model.estimator), scores, p, precision)):
            continue
        if has_library_probabilities(model.estimator) and all_alike(links, scores.shape[1]):
            return replace(model, call=call, width=scores.shape[1], convert=links[0])
        # A few rows cannot vouch for the user's own code, or for one link among several.
        assert isinstance(model.convert, Probabilities)
        plain, rounding = (
            ProbabilityLogits(model.convert, model.clip),
            rounding_of_probability(precision),
        )
        checked = CheckedLogits(plain, links[0], model.width, rounding)
        both = partial(_side_by_side, model.call, call)
        return replace(model, call=both, width=model.width + scores.shape[1], convert=checked)
    return None


def _side_by_side(first: Call, second: Call, estimator: Any, X: Any) -> np.ndarray:
    return np.hstack([_matrix(first, estimator, deepcopy(X)), _matrix(second, estimator, X)])


def _call_by_target(estimator: Any, output: str, rows: _Answers) -> Call | None:
    """Where each target has a model of its own, read each as it would be read alone."""
    final = final_estimator(estimator)
    if not lineage(final) & {"MultiOutputClassifier", "MultiOutputRegressor"}:
        return None
    members = [
        Model.probe(member, output, lambda: descend(estimator, rows.rows())[1])
        for member in final.estimators_
    ]
    return partial(_by_target, [replace(member, estimator=None) for member in members])


def _by_target(readers: list[Model], estimator: Any, X: Any) -> np.ndarray:
    final, X = descend(estimator, X)
    pairs = zip(readers, final.estimators_, strict=True)
    return np.hstack([replace(reader, estimator=member)(X) for reader, member in pairs])


def _classes(model: Model) -> Any:
    """Give the classes that the outputs stand for, in the form of ``classes_``."""
    if isinstance(model.convert, Membership):
        first, *others = model.convert.classes
        return None if others else np.array(first, object)
    shape = getattr(final_estimator(model.estimator), "decision_function_shape", None)
    pairwise = shape == "ovo" and _is_decision(model) and model.width > 1
    return None if pairwise else classes_of(model.estimator)


def _is_decision(model: Model) -> bool:
    bound = owner(model.estimator) is not model.estimator
    return model.output == "decision" or (bound and model.estimator.__name__ == "decision_function")


def _names(model: Model, n_outputs: int) -> list[str]:
    if isinstance(model.convert, Membership):
        return model.convert.names()
    classes = _classes(model)
    if isinstance(classes, list):
        names = names_by_target(classes)
    else:
        names = [] if classes is None else list(map(str, classes))
    return names if len(names) == n_outputs else [f"y{k}" for k in range(n_outputs)]


def _aim(model: Model, target: Any) -> Model:
    """Keep one output: by its label or, where that could not be a label, by its number."""
    classes, names = _classes(model), list(model.names)
    two_sided = model._is_share or model.output == "logit" or _is_decision(model)
    if classes is None and model.output in ("logit", "probability") and model.width == 2:
        classes = np.arange(2)  # a function's two probabilities
    labels = classes.tolist() if isinstance(classes, np.ndarray) else []
    binary = two_sided and len(labels) == 2 and len(names) == 1
    choices = labels if binary or len(labels) == len(names) else names
    by_number = not binary and not any(isinstance(label, Real) for label in choices)
    found = [k for k, label in enumerate(choices) if np.isscalar(target) and target == label]
    if (
        not found
        and by_number
        and type(target) is not bool
        and isinstance(target, int | np.integer)
    ):
        found = [int(target)] if 0 <= target < len(names) else []
    if not found:
        listed = ", ".join(map(repr, choices[:20])) + (", ..." if len(choices) > 20 else "")
        numbers = f", or an output's number from 0 to {len(names) - 1}" if by_number else ""
        raise ValueError(f"target must be one of {listed}{numbers}; got {target!r}.")
    k = found[0]
    return replace(
        model, names=(str(choices[k]),), column=0 if binary else k, opposite=binary and k == 0
    )
