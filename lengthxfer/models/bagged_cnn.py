"""BaggedCNN (Amplayo, Lim and Hwang, 2019, section 3.1)."""

import flax.linen as nn

from lengthxfer.batching.documents import Documents
from lengthxfer.models.layers import Outputs, RowDropout, SegmentAttention, head, token_vectors


class BaggedCNN(nn.Module):
    """A document is a bag of segments, and one classifier serves both.

        s_i = encoder(S_i)      a = softmax(v . tanh(W s_i + b))      d = sum_i a_i s_i

    Trained on documents of one segment, the attention gets no gradient and stays a mean.
    """

    embedding: nn.Module | None
    encoder: nn.Module
    num_classes: int
    dropout: float = 0.5

    @nn.compact
    def __call__(self, documents: Documents, *, train: bool = False) -> Outputs:
        vectors_UxE = token_vectors(self.embedding, documents)
        (segments_SxH,) = self.encoder(vectors_UxE, documents.segments)
        dropout = RowDropout(self.dropout)
        segments_SxH = dropout(segments_SxH, documents.segment_index, train=train)
        bags_DxH, attention_S = SegmentAttention(name="attention")(segments_SxH, documents)
        classify = head(self.num_classes, "bag_head")
        logits_DxC, logits_SxC = classify(bags_DxH), classify(segments_SxH)
        return Outputs.from_logits(
            logits_DxC, {"bag": logits_DxC}, {"bag": logits_SxC}, attention_S
        )
