"""A method trains in stages. Each says which parameters move, and on which loss."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

from lengthxfer.batching.batches import Batch

ANSWER = "answer"  # Stands among the heads' names for the model's own answer.


class Mean(NamedTuple):
    """A mean still to be divided, so that devices can add up their shares first."""

    total: jax.Array
    rows: jax.Array


Term = Callable[[Any, Batch], Mean]  # From a model's outputs and its batch.


@dataclasses.dataclass(frozen=True)
class Stage:
    """One part of a method's training.

    Attributes:
        terms: The loss is the sum of these means.
        trains: Top-level names of the parameters that move; None for all.
        judged_by: The head whose validation accuracy ends the stage.
    """

    name: str
    terms: Mapping[str, Term]
    trains: tuple[str, ...] | None = None
    judged_by: str = ANSWER

    def moves(self, parameter: str) -> bool:
        return self.trains is None or parameter in self.trains
