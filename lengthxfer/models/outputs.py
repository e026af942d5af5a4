"""What every classifier returns."""

from typing import Self

import jax
from flax import struct


@struct.dataclass
class Outputs:
    """A classifier's prediction, and the logits of each of its heads for the losses.

    Attributes:
        probabilities: [D, C], the softmax of `logits`.
        document_logits: [D, C] by head. The names are the first paper's: "lone" reads a text
            whole, "bag" reads its segments, and "joint" reads both encodings.
        segment_logits: [S, C] by head, for models that read segments.
        attention: [S], each segment's weight in the bag of its document.
        logits: [D, C], the model's prediction for each document.
    """

    probabilities: jax.Array
    document_logits: dict[str, jax.Array]
    segment_logits: dict[str, jax.Array] = struct.field(default_factory=dict)
    attention: jax.Array | None = None
    logits: jax.Array = None  # type: ignore[assignment]  # Last, as the others' order is public.

    @classmethod
    def from_logits(
        cls,
        logits_DxC: jax.Array,
        document_logits: dict[str, jax.Array] | None = None,
        segment_logits: dict[str, jax.Array] | None = None,
        attention_S: jax.Array | None = None,
    ) -> Self:
        heads = document_logits or {}, segment_logits or {}
        return cls(jax.nn.softmax(logits_DxC), *heads, attention_S, logits_DxC)
