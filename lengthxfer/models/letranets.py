"""LeTraNets (Amplayo, Lim and Hwang, 2019, section 3.2)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from lengthxfer.batching.documents import Documents
from lengthxfer.models.layers import (
    Outputs,
    RowDropout,
    SegmentAttention,
    head,
    mean_over_segments,
    token_vectors,
)


class LeTraNets(nn.Module):
    """A lone CNN and a BaggedCNN over one embedding, and a joint head over both encodings.

    Each head classifies whole documents and single segments. The prediction is the joint
    head's or, without `joint_training`, the mean of the other two.

    Attributes:
        answer_by_segments: Predict with the mean of a head's logits over the segments, and
            not with its logits for the document. For heads that trained on short texts:
            a maximum over many more windows than they ever saw shifts their threshold.
    """

    embedding: nn.Module | None
    lone_encoder: nn.Module
    bag_encoder: nn.Module
    num_classes: int
    dropout: float = 0.5
    joint_training: bool = True
    answer_by_segments: bool = False

    @nn.compact
    def __call__(self, documents: Documents, *, train: bool = False) -> Outputs:
        vectors_UxE = token_vectors(self.embedding, documents)
        lone_DxH, lone_SxH = self.lone_encoder(vectors_UxE, documents.whole, documents.segments)
        (bag_SxH,) = self.bag_encoder(vectors_UxE, documents.segments)

        dropout = RowDropout(self.dropout)
        lone_DxH = dropout(lone_DxH, documents.document_index, train=train)
        lone_SxH = dropout(lone_SxH, documents.segment_index, train=train)
        bag_SxH = dropout(bag_SxH, documents.segment_index, train=train)
        bag_DxH, attention_S = SegmentAttention(name="attention")(bag_SxH, documents)

        encodings = {"lone": (lone_DxH, lone_SxH), "bag": (bag_DxH, bag_SxH)}
        if self.joint_training:
            encodings["joint"] = jnp.hstack([lone_DxH, bag_DxH]), jnp.hstack([lone_SxH, bag_SxH])
        document_logits, segment_logits = {}, {}
        for name, (whole_DxH, segments_SxH) in encodings.items():
            classify = head(self.num_classes, f"{name}_head")
            document_logits[name] = classify(whole_DxH)
            segment_logits[name] = classify(segments_SxH)

        def prediction_of(name: str) -> jax.Array:
            if self.answer_by_segments:
                return mean_over_segments(segment_logits[name], documents)
            return document_logits[name]

        if self.joint_training:
            logits_DxC = prediction_of("joint")
        else:  # The logarithm of the sum of the two heads' probabilities.
            logits_DxC = jnp.logaddexp(*(nn.log_softmax(prediction_of(x)) for x in ("lone", "bag")))
        return Outputs.from_logits(logits_DxC, document_logits, segment_logits, attention_S)
