"""The ensemble's views of its training texts: n-grams, token vectors, and a frozen encoder.

Each gives a sentence some features, and a text the weighted mean of its sentences'. A long text
therefore lies in the same space as a short one.

Shapes: N texts, S sentences, F features of a sentence, D those that a regression sees, C classes.
"""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from lengthxfer.inference.ensemble import EnsembleScorer
from lengthxfer.inference.pooling import Pooling, Sentences, familiarity_signs, sentence_hash
from lengthxfer.methods.backbones import BertBackbone, vocabulary
from lengthxfer.pretrained.vectors import SubwordVectors, WordVectors, reduce_table
from lengthxfer.text.marks import MarkedTokens, plain_spelling
from lengthxfer.text.ngrams import NgramIndex
from lengthxfer.text.segments import Segmenter
from lengthxfer.text.tokens import Document, SentenceTokens

_MOST_PAIRS, _MOST_PAIRS_TIMES_CLASSES = 500_000, 5_000_000
_FEWEST_TEXTS = 3  # That must have an n-gram for it to count as neutral.
_SHARE_WITH_BOILERPLATE, _FEWEST_WITH_BOILERPLATE = 0.1, 5  # Of the target's texts.


@dataclasses.dataclass(frozen=True)
class View:
    """Features of the sentences, and of the texts.

    Attributes:
        penalty: Of its ridge regression, in units of the features' mean squared norm.
        projection: [F, D], if the regression sees a projection of the sentences' features.
        naive_bayes: As in `ridge`.
    """

    name: str
    sentences_SxF: Any
    texts_NxD: Any
    penalty: float
    projection: np.ndarray | None = None
    naive_bayes: bool = False

    def for_sentences(self, weights_DxC: np.ndarray) -> np.ndarray:
        """Turns a regression's weights into weights [F, C] on the sentences' own features."""
        return weights_DxC if self.projection is None else self.projection @ weights_DxC

    def rms_norm(self, rows: np.ndarray) -> float:
        """Returns the root mean square norm of some texts' features; never quite zero."""
        features = self.texts_NxD[rows]
        values = features.data if sparse.issparse(features) else features
        return max(float(np.linalg.norm(values)) / len(rows) ** 0.5, 1e-6)


class Views:
    """Reads texts in every view that some pretrained weights allow, on first use.

    Args:
        labelled: How many of the texts, from the first, are the source's.
        others: How many, up to the last, stand for neither the source nor the target.
        vector_size: Of an encoder's token vectors, once reduced. 0 leaves the vectors' view out.
        sentences_read: The most sentences of a text that an encoder reads.
    """

    def __init__(
        self,
        weights: BertBackbone | WordVectors | SubwordVectors,
        segmenter: Segmenter,
        texts: Sequence[str],
        *,
        labelled: int,
        others: int,
        classes: int,
        vector_size: int,
        sentences_read: int,
        seed: int,
    ) -> None:
        segmented, self._labelled = list(map(segmenter.as_written, texts)), labelled
        self._has_vectors, self._sentences_read = vector_size > 0, sentences_read
        self._encoder = weights if isinstance(weights, BertBackbone) else None
        if isinstance(weights, BertBackbone):
            self.checksums, tokens = weights.checksums, weights.tokens
            inputs = np.array(weights.frozen_params["tokens"]["embedding"])
            vectors = np.pad(reduce_table(inputs, vector_size), ((1, 0), (0, 0)))
        else:
            plain = (plain_spelling(segmenter.plain(x)) for each in segmented for x in each)
            lexicon, vectors = vocabulary(weights, segmenter, plain, seed, sort=True)
            self.checksums = weights.checksums()
            tokens = SentenceTokens.of(lexicon, segmenter)
        self._tokens = MarkedTokens.learnt(tokens, segmented[:labelled])
        without_vector = 1 + len(self._tokens.marks)  # The first is an unknown word.
        self._vectors = np.pad(vectors[: tokens.size + 1], ((0, without_vector), (0, 0)))

        documents = self._tokens.encode(segmented)
        self.boilerplate = _boilerplate(
            documents[:labelled], documents[labelled : len(texts) - others]
        )
        self.sentences = Sentences.of(documents, self.boilerplate)
        self._sentences, self.text_S = self.sentences.ids, self.sentences.text_S
        self._bounds = np.append(self.sentences.starts_N, [len(self._sentences)])
        is_source_N, end = np.arange(len(texts) - others) < labelled, self._bounds[-1 - others]
        most_pairs = min(_MOST_PAIRS, _MOST_PAIRS_TIMES_CLASSES // classes)
        self._index = NgramIndex.of(
            self._sentences[:end], self.text_S[:end], is_source_N, len(self._vectors), most_pairs
        )
        self._ngrams = self._index(self._sentences)
        self._mean_NxS = sparse.csr_array(
            (
                self.sentences.weights_S.astype(np.float32),
                np.arange(len(self._sentences)),
                self._bounds,
            )
        )

    @functools.cached_property
    def all(self) -> list[View]:
        """Builds the views, with the n-grams first, and keeps what `scorer` needs of them."""
        sentence_G, row_G, value_G = self._ngrams
        is_kept_G = row_G < len(self._index.idf) - 1  # Not the row that all rare pairs share.
        self._rows, column_G = np.unique(row_G[is_kept_G], return_inverse=True)
        sentences = sparse.csr_array(
            (value_G[is_kept_G], (sentence_G[is_kept_G], column_G)),
            (len(self._sentences), len(self._rows)),
        )
        texts = self._mean_NxS @ sentences
        texts.sort_indices()  # SciPy would later, and so change a second fit's rounding.
        views = [View("n-grams", sentences, texts, penalty=1, naive_bayes=True)]
        if self._has_vectors:
            ids = self._rows[self._rows < len(self._vectors)]
            vectors = self._vectors[ids]
            tokens = sentences[:, : len(ids)]
            views.append(View("vectors", tokens, texts[:, : len(ids)] @ vectors, 4, vectors))
        if self._encoder:
            states_SxH = self._states(self._encoder)
            source_NxH = (self._mean_NxS @ states_SxH)[: self._labelled]
            self._centre_H = source_NxH.mean(axis=0)
            deviations_H = states_SxH[: self._bounds[self._labelled]].std(axis=0)
            self._scale_H = np.where(deviations_H > 1e-4, deviations_H, 1)
            states_SxH = (states_SxH - self._centre_H) / self._scale_H
            views.append(View("encoder", states_SxH, self._mean_NxS @ states_SxH, penalty=8))
        return views

    def neutral_parts(self, truth_LxC: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        """Returns [D] for each view of n-grams: the part of some texts' mean that tells no class.

        That part lies on the n-grams which all classes of the L labelled texts use about equally.
        So it hardly depends on the classes of the texts in `rows`.
        """
        ngrams, *others = self.all
        source_LxF = ngrams.texts_NxD[: len(truth_LxC)]
        means_CxF = (truth_LxC / truth_LxC.sum(axis=0).clip(1)).T @ source_LxF
        # 0 if all classes use an n-gram alike, and 1 if only one class does.
        unevenness_F = means_CxF.std(axis=0) / means_CxF.mean(axis=0).clip(1e-9)
        unevenness_F /= (len(means_CxF) - 1) ** 0.5
        texts_F = np.bincount(source_LxF.indices, minlength=len(unevenness_F))
        neutral_F = (texts_F >= _FEWEST_TEXTS) * (1 - unevenness_F)
        part_F = (neutral_F * ngrams.texts_NxD[rows].mean(axis=0)).astype(np.float32)
        projections = [x.projection for x in others if x.projection is not None]
        return [part_F, *(part_F[: len(each)] @ each for each in projections)]

    @functools.cached_property
    def signs_Nx2(self) -> np.ndarray:
        """The texts' `familiarity_signs`, to which their own n-grams add nothing."""
        familiar_S = self._index.familiar_share(self._ngrams, len(self._sentences), trained_on=True)
        return familiarity_signs(self.sentences, familiar_S, self._tokens)

    def scorer(
        self, pooling: Pooling, weights: Sequence[np.ndarray], bias_C: np.ndarray
    ) -> EnsembleScorer:
        """Adds up each view's weights [D, C], to a network that can read any text."""
        of = dict(zip((view.name for view in self.all), weights, strict=True))
        table = np.zeros((len(self._index.idf), len(bias_C)), np.float32)
        if "vectors" in of:  # This reaches tokens that no training text has.
            table[: len(self._vectors)] = self._vectors @ of["vectors"].astype(np.float32)
        table[self._rows] += of["n-grams"]
        params = {"index": vars(self._index), "table": table, "bias": bias_C.astype(np.float32)}
        if not (encoder := self._encoder):
            return EnsembleScorer(pooling, params, self._tokens)
        head_HxC = (of["encoder"] / self._scale_H[:, None]).astype(np.float32)
        bias_C = (bias_C - self._centre_H @ head_HxC.astype(float)).astype(np.float32)
        params |= {"frozen": encoder.frozen_params, "head": head_HxC, "bias": bias_C}
        return EnsembleScorer(pooling, params, self._tokens, encoder.frozen, encoder.cache)

    def _states(self, encoder: BertBackbone) -> np.ndarray:
        """Encodes evenly spaced sentences of each text. The others get the mean of those."""
        runs = itertools.pairwise(self._bounds)
        read = np.concatenate([a + evenly_spaced(b - a, self._sentences_read) for a, b in runs])
        found = encoder.rounded_mean_states(
            [self._tokens.subwords(self._sentences[i]) for i in read]
        )
        weights = self._mean_NxS[:, read]
        states_SxH = (weights @ found / weights.sum(axis=1)[:, None])[self.text_S]
        states_SxH[read] = found
        return np.asarray(states_SxH, np.float32)


def evenly_spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _boilerplate(source: Sequence[Document], target: Sequence[Document]) -> tuple[int, ...]:
    """Returns the hashes of the sentences that recur throughout the target, such as a signature.

    One that a labelled text has is left to the labels.
    """
    counts = Counter(x for each in target if len(each) > 1 for x in set(map(sentence_hash, each)))
    fewest = max(_FEWEST_WITH_BOILERPLATE, _SHARE_WITH_BOILERPLATE * len(target))
    common = {each for each, count in counts.items() if count >= fewest}
    return tuple(sorted(common.difference(sentence_hash(x) for each in source for x in each)))
