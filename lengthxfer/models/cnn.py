"""The classifiers that know nothing of length: Kim's CNN, and two of them side by side."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp

from lengthxfer.batching.documents import Documents
from lengthxfer.models.layers import Outputs, RowDropout, head, token_vectors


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
