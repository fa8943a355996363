"""The columns seen in ``fit``, and the players that they form."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .codes import HUGE, encode_column, encode_plain_row, hash_rows, kind_of
from .tables import ArrayTable, PandasFrame, SparseTable, Table

MAX_PLAYERS = 2000  # of a dense table; the surrogate needs an atom for each
SEQUENCE_GROUPS = ("steps", "channels")


@dataclass(frozen=True)
class Schema:
    """Names and kinds of columns. A player is a column, or a group of them that moves as one."""

    columns: list[str]
    named: bool  # False for arrays, whose columns are x0, x1, ...
    text_labels: bool  # False for those too, and for frames whose labels are numbers
    kinds: list[str]
    players: list[str]
    owner: np.ndarray  # the player of each column
    row_shape: tuple[int, ...] | None = None  # (steps, channels), where a row is a sequence

    @classmethod
    def from_table(cls, table: Table, feature_groups: Mapping[Any, Any] | str | None) -> Schema:
        width, named, is_sparse = (
            table.shape[1],
            table.labels is not None,
            table.container == "sparse",
        )
        columns = table.names() if named else _default_names(table)
        _refuse_repeats(columns, "X has several columns named")
        group_of = _read_groups(feature_groups, table)
        members = [group_of.get(c, c) for c in range(width)]
        order = {member: player for player, member in enumerate(dict.fromkeys(members))}
        if len(order) > MAX_PLAYERS and not is_sparse:
            raise ValueError(
                f"X has {len(order):,} features, and the limit is {MAX_PLAYERS:,}. Join related "
                "columns with feature_groups."
            )
        players = [columns[member] if isinstance(member, int) else member for member in order]
        _refuse_repeats(players, "A group and a column outside it are both named")
        kinds = ["numbers" if is_sparse else kind_of(table.column(c)) for c in range(width)]
        text = named and all(isinstance(label, str) for label in table.labels)
        owner = np.array([order[member] for member in members], np.intp)
        return cls(columns, named, text, kinds, players, owner, table.row_shape)

    def renamed(self, columns: list[str]) -> Schema:
        new = dict(zip(self.columns, columns, strict=True))
        pairs = zip(self.players, self.members, strict=True)
        players = [new.get(name, name) if len(own) == 1 else name for name, own in pairs]
        return replace(self, columns=columns, players=players)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The columns of each player."""
        order = np.argsort(self.owner, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.owner))[:-1])

    @property
    def value_shape(self) -> tuple[int, ...]:
        """The shape of one row's SHAP values: that of the row, unless its columns are grouped."""
        ungrouped = len(self.players) == len(self.columns)
        return self.row_shape if self.row_shape and ungrouped else (len(self.players),)

    @cached_property
    def _all_numbers(self) -> bool:
        return set(self.kinds) == {"numbers"}

    def check(self, table: Table, who: str, *, positional: bool) -> None:
        """Refuse columns that are not ours. With ``positional``, a lack of names only warns."""
        if table.row_shape != self.row_shape:
            shape, known = (
                table.row_shape or table.shape[1:],
                self.row_shape or (len(self.columns),),
            )
            raise ValueError(f"A row of X has shape {shape}, but {who} was fitted on {known}.")
        if self.named and table.labels is not None:
            given = table.names()
            if given != self.columns:
                raise ValueError(_name_mismatch(self.columns, given))
        elif table.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {table.shape[1]} features, but {who} is expecting {len(self.columns)} "
                "features as input."
            )
        elif self.named and self.columns != numbered(len(self.columns)):
            problem = (
                f"X does not have valid feature names, but {who} was fitted with feature names"
            )
            _refuse_or_warn(problem, f"a frame with the columns {self.columns[:10]}", positional)
        elif table.labels is not None and table.names() != numbered(len(self.columns)):
            problem = f"X has feature names, but {who} was fitted without feature names"
            _refuse_or_warn(problem, "an array here, or a frame to fit", positional)

    def encode(self, table: Table) -> np.ndarray:
        """Turn a table into codes of shape ``(n_rows, n_columns)``."""
        if self._all_numbers and isinstance(table, ArrayTable) and table.dtype.kind in "biuf":
            codes = np.require(table.values, float, ["C", "W"])
        elif isinstance(table, SparseTable):
            codes = table.matrix.astype(float).toarray()
        elif (
            isinstance(table, PandasFrame)
            and len(table) == 1
            and (row := encode_plain_row(table.first_row(), self.kinds))
        ):
            codes = np.array([row])
        else:
            codes = np.empty(table.shape)
            for c, (name, kind) in enumerate(zip(self.columns, self.kinds, strict=True)):
                codes[:, c] = encode_column(table.column(c), kind, name)
        return codes.clip(-HUGE, HUGE) if np.isinf(codes).any() else codes

    def keys(self, codes: np.ndarray) -> np.ndarray:
        """One code for each player: its column's, or a hash of its columns'."""
        if len(self.players) == len(self.columns):
            return codes
        keys = np.empty((len(codes), len(self.players)))
        for player, columns in enumerate(self.members):
            block = codes[:, columns]
            keys[:, player] = block[:, 0] if len(columns) == 1 else hash_rows(block) >> 12
        return keys


def column_position(column: Any, table: Table, parameter: str) -> int:
    """Find a column by its label or, where labels are not numbers, by its position."""
    labels = [] if table.labels is None else list(table.labels)
    if column in labels:
        return labels.index(column)
    whole = isinstance(column, int | np.integer) and not isinstance(column, bool)
    if whole and all(isinstance(label, str) for label in labels) and 0 <= column < table.shape[1]:
        return int(column)
    raise ValueError(f"{parameter} names the column {column!r}, which X does not have.")


def _default_names(table: Table) -> list[str]:
    if table.row_shape is None:
        return [f"x{c}" for c in range(table.shape[1])]
    return [f"step{step}_channel{channel}" for step, channel in np.ndindex(table.row_shape)]


def _read_groups(groups: Mapping[Any, Any] | str | None, table: Table) -> dict[int, str]:
    if groups is None:
        return {}
    if table.row_shape is not None and isinstance(groups, str) and groups in SEQUENCE_GROUPS:
        axis, word = SEQUENCE_GROUPS.index(groups), groups.removesuffix("s")
        return {c: f"{word}{cell[axis]}" for c, cell in enumerate(np.ndindex(table.row_shape))}
    if not isinstance(groups, Mapping):
        raise TypeError(
            "feature_groups must be a dict of name: columns or, for X of shape (rows, steps, "
            f"channels), 'steps' or 'channels'; got {groups!r}."
        )
    _refuse_repeats(list(map(str, groups)), "feature_groups has several groups named")
    group_of: dict[int, str] = {}
    for name, columns in groups.items():
        columns = [columns] if np.isscalar(columns) else list(columns)
        if not columns:
            raise ValueError(f"feature_groups[{name!r}] has no columns.")
        for column in columns:
            position = column_position(column, table, f"feature_groups[{name!r}]")
            if group_of.setdefault(position, str(name)) != str(name):
                raise ValueError(
                    f"Column {column!r} is in both {group_of[position]!r} and {name!r} of "
                    "feature_groups; a column can be in one group only."
                )
    return group_of


def numbered(width: int) -> list[str]:
    return list(map(str, range(width)))


def _refuse_or_warn(problem: str, remedy: str, positional: bool) -> None:
    if not positional:
        raise ValueError(f"{problem}, so its columns cannot be matched. Pass {remedy}.")
    warnings.warn(problem, UserWarning, stacklevel=2)  # as scikit-learn's transformers do


def _refuse_repeats(names: list[str], problem: str) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"{problem} {repeated[0]!r}. Give each a name of its own.")


def _name_mismatch(expected: list[str], given: list[str]) -> str:
    # scikit-learn's wording, which its users and its checks know.
    message = "The feature names should match those that were passed during fit.\n"
    differences = {
        "Feature names unseen at fit time": sorted(set(given) - set(expected)),
        "Feature names seen at fit time, yet now missing": sorted(set(expected) - set(given)),
        "Feature names that are repeated": [n for n, k in Counter(given).items() if k > 1],
    }
    for heading, names in differences.items():
        if names:
            shown = names if len(names) <= 5 else [*names[:5], "..."]
            message += f"{heading}:\n" + "".join(f"- {name}\n" for name in shown)
    if not any(differences.values()):
        message += "Feature names must be in the same order as they were in fit.\n"
    return message
