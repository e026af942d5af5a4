"""What every classifier returns."""

import jax
from flax import struct


@struct.dataclass
class Outputs:
    """The model's answer, and the logits of each of its heads for the losses.

    Attributes:
        probabilities: [D, C], the answer for each document.
        document_logits: [D, C] by head: "lone" reads a text whole, "bag" reads its
            segments, and "joint" reads both encodings.
        segment_logits: [S, C] by head, for models that read segments.
        attention: [S], each segment's weight in the bag of its document.
    """

    probabilities: jax.Array
    document_logits: dict[str, jax.Array]
    segment_logits: dict[str, jax.Array] = struct.field(default_factory=dict)
    attention: jax.Array | None = None
