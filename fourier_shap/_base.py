"""What the surrogate and the explainer share as scikit-learn estimators."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ._data.schema import Schema
from ._data.tables import Table, as_table
from ._runtime import is_fitted


class ModelWrapper(TransformerMixin, BaseEstimator):
    """A transformer whose subject is a model, which it never refits or changes."""

    estimator: Any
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
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_schema")

    def _check_fitted(self) -> None:
        # check_is_fitted builds the tags, which takes a good part of the time for one row.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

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
