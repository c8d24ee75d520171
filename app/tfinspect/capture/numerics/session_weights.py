"""The variables of a v1 Session's step: copied and checked by fetching them into NumPy."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfinspect.capture import private
from tfinspect.capture.numerics.finite import is_finite
from tfinspect.capture.numerics.kept_step import SMALL_VALUES, CopyAmount, VariableValues


class SessionWeights:
    """The `Weights` of a Session's step. A variable's key is its op's name."""

    def __init__(self, session: Any, variables: list[Any]) -> None:
        self.variables = {variable.op.name: variable for variable in variables}
        self.names = {name: name for name in self.variables}
        self.has_whole_copy = False
        counts = {name: variable.shape.num_elements() or 0 for name, variable in self.variables.items()}
        self.size_bytes = sum(counts[name] * variable.dtype.size for name, variable in self.variables.items())

        #: A fetched array may share its variable's buffer. Only a resource variable moves to another before a write.
        self._written_in_place = {name for name, item in self.variables.items() if item.op.type != "VarHandleOp"}
        small = [name for name in self.variables if counts[name] <= SMALL_VALUES]
        self._fetchers: dict[CopyAmount, tuple[list[str], Callable[[], Any]]] = {}
        for amount, names in ((CopyAmount.SMALL, small), (CopyAmount.ALL, list(self.variables))):
            if names:
                tensors = [session.graph.as_graph_element(self.variables[name]) for name in names]
                self._fetchers[amount] = names, private.make_fetcher(session, tensors)

        first_values = self.fetch(CopyAmount.ALL)
        self._checked_names = self._choose_checked(session.graph, first_values)
        self._trainable_count = sum(self.variables[name].trainable for name in self._checked_names)
        #: What the last check fetched, until something may have written the variables. It serves as the next copy.
        self.current_values: VariableValues | None = first_values

    def _choose_checked(self, graph: Any, first_values: VariableValues) -> list[str]:
        """All floats, the trainable ones first, but for those of metrics and untrained ones that begin as Inf."""
        of_metrics = {variable.op.name for variable in graph.get_collection(tf.compat.v1.GraphKeys.LOCAL_VARIABLES)}
        checked = [
            name
            for name, variable in self.variables.items()
            if variable.dtype.is_floating
            and name not in of_metrics
            and (variable.trainable or is_finite(first_values[name]))
        ]
        return sorted(checked, key=lambda name: not self.variables[name].trainable)

    @property
    def checks_any(self) -> bool:
        return bool(self._checked_names)

    def fetch(self, amount: CopyAmount) -> VariableValues:
        if amount not in self._fetchers:
            return {}
        names, fetch = self._fetchers[amount]
        values = dict(zip(names, fetch(), strict=True))
        for name in self._written_in_place.intersection(values):
            values[name] = copy.copy(values[name])
        return values

    def check(self) -> tuple[float, list[str]]:
        values = self.current_values = self.fetch(CopyAmount.ALL)
        with np.errstate(all="ignore"):
            squares = [float(np.vdot(values[name], values[name])) for name in self._checked_names]
        norm = math.sqrt(sum(squares[: self._trainable_count]))
        if math.isfinite(sum(squares)):
            return norm, []
        return norm, self.bad_names(values)  # The square of a large finite value is Inf too.

    def has_bad_trainable(self) -> bool:
        return any(self.variables[name].trainable for name in self.check()[1])

    def bad_names(self, values: VariableValues) -> list[str]:
        return [name for name in self._checked_names if not is_finite(values[name])]
