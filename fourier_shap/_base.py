"""What the surrogate and the explainer share as scikit-learn estimators."""

from __future__ import annotations

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state, check_scalar

from ._data.background import MEASURES, Background
from ._data.forms import unpack_summary
from ._data.schema import Schema
from ._data.tables import Table, as_table
from ._models.game import Game, Rules
from ._models.outputs import OUTPUTS
from ._runtime import Verbose, check_option, fitted_model, is_fitted


class ModelWrapper(TransformerMixin, BaseEstimator):
    """A transformer whose subject is a model, which it never refits or changes."""

    estimator: Any
    output: str
    target: Any
    measure: str
    feature_groups: Any
    n_jobs: int | None
    random_state: Any
    verbose: Verbose
    _schema: Schema

    def __sklearn_clone__(self) -> Self:
        # The usual clone would discard the model's fit.
        bare = copy.copy(self)
        bare.estimator = None
        twin: Self = BaseEstimator.__sklearn_clone__(bare)
        model = self.estimator  # one that does not declare a fit may still hold one
        twin.estimator = model if is_fitted(model) else copy.deepcopy(model)
        return twin

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of a model that is already fitted are refused."""
        nested = [name for name in params if name.startswith("estimator__")]
        if nested and is_fitted(params.get("estimator", self.estimator)):
            raise ValueError(
                f"Cannot set {nested[0]}: the model is already fitted, and is never changed. Pass "
                "an unfitted model to tune it."
            )
        return super().set_params(**params)  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_schema")

    def _check_fitted(self) -> None:
        # check_is_fitted builds the tags, which takes a good part of the time for one row.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _start_game(self, X: Any, y: Any, sample_weight: Any, max_evals: float = np.inf) -> Game:
        """Read the background, fit a clone of the model if it is unfitted, and look into it."""
        if self.estimator is None:
            raise ValueError("estimator is None: pass a model or a function.")
        check_option(self.output, "output", OUTPUTS)
        check_option(self.measure, "measure", MEASURES)
        check_option(self.verbose, "verbose", ("auto", True, False, 0, 1))
        if self.n_jobs is not None:
            check_scalar(self.n_jobs, "n_jobs", Integral)
        X, sample_weight = unpack_summary(X, sample_weight)
        table, estimator = as_table(X), self.estimator
        data = Background.distinct(
            Schema.from_table(table, self.feature_groups), table, sample_weight
        )
        if not is_fitted(estimator):  # fitted_model then tries it on the rows
            estimator = fitted_model(estimator, table.copy(), y)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return Game(estimator, data, self._rules(self.output, seed, max_evals))

    def _rules(self, output: str, seed: int, max_evals: float) -> Rules:
        joint = self.measure == "joint"
        return Rules(output, joint, seed, self.target, max_evals, self.n_jobs, self.verbose)

    def _set_schema(self, schema: Schema) -> None:
        self._schema = schema
        self.n_features_in_ = len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if schema.text_labels:
            self.feature_names_in_ = np.array(schema.columns, object)

    def _read_input(self, X: Any, *, positional: bool = True) -> Table:
        self._check_fitted()
        table = as_table(X)
        self._schema.check(table, type(self).__name__, positional=positional)
        return table

    def _named_schema(self, input_features: Any) -> Schema:
        """Give the schema under the column names that a pipeline passes."""
        self._check_fitted()
        if input_features is None:
            return self._schema
        names = list(map(str, input_features))
        if self._schema.text_labels and names != self._schema.columns:
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(names) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(names)}"
            )
        return self._schema.renamed(names)


def drop_single_output(values: np.ndarray) -> np.ndarray:
    return values[..., 0] if values.shape[-1] == 1 else values
