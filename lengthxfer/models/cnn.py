"""Kim's CNN, two of them side by side, and BaggedCNN (Amplayo, Lim and Hwang, 2019, 3.1)."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp

from lengthxfer.batching.documents import Documents
from lengthxfer.models.layers import Outputs, RowDropout, SegmentAttention, head, token_vectors


class CNN(nn.Module):
    """Kim (2014): one encoder over the whole text, dropout, and a softmax."""

    embedding: nn.Module | None
    encoder: nn.Module
    num_classes: int
    dropout: float = 0.5

    @nn.compact
    def __call__(self, documents: Documents, *, train: bool = False) -> Outputs:
        return _classify_whole(self, [self.encoder], documents, train)


class CNNx2(nn.Module):
    """Two encoders over one embedding: LeTraNets' size without its mechanisms."""

    embedding: nn.Module | None
    first_encoder: nn.Module
    second_encoder: nn.Module
    num_classes: int
    dropout: float = 0.5

    @nn.compact
    def __call__(self, documents: Documents, *, train: bool = False) -> Outputs:
        return _classify_whole(self, [self.first_encoder, self.second_encoder], documents, train)


def _classify_whole(
    model: CNN | CNNx2, encoders: Sequence[nn.Module], documents: Documents, train: bool
) -> Outputs:
    vectors_UxE = token_vectors(model.embedding, documents)
    encodings = [encode(vectors_UxE, documents.whole)[0] for encode in encoders]
    if documents.features is not None:  # SCL+CNN, as in Yu and Jiang (2016).
        encodings.append(documents.features.astype(encodings[0].dtype))
    encodings_DxH = jnp.hstack(encodings)
    dropout = RowDropout(model.dropout)
    encodings_DxH = dropout(encodings_DxH, documents.document_index, train=train)
    logits_DxC = head(model.num_classes, "lone_head")(encodings_DxH)
    return Outputs.from_logits(logits_DxC, {"lone": logits_DxC})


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
