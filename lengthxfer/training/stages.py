"""A method trains in stages. Each says which parameters move, and on which loss."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

from lengthxfer.batching.batches import Batch
from lengthxfer.evaluation.predictions import PREDICTION

Params = dict[str, Any]


class Mean(NamedTuple):
    """A mean as its sum and count, so that devices can add theirs up before the division."""

    total: jax.Array
    size: jax.Array


Term = Callable[[Any, Batch], Mean]  # A term of a loss, from a model's outputs and its batch.


@dataclasses.dataclass(frozen=True)
class Stage:
    """One part of a method's training.

    Attributes:
        terms: The loss is the sum of these. Each is logged under its name.
        trainable: Top-level names of the parameters that move; None for all.
        validated_head: The head whose validation accuracy ends the stage.
    """

    name: str
    terms: Mapping[str, Term]
    trainable: tuple[str, ...] | None = None
    validated_head: str = PREDICTION

    def trained(self, params: Params) -> Params:
        """Returns the parameters that this stage moves."""
        return {
            name: x
            for name, x in params.items()
            if self.trainable is None or name in self.trainable
        }
