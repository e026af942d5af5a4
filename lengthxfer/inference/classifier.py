"""A trained classifier, with all that it needs to predict for raw text of any length.

Shapes: N texts, S sentences, C classes.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from lengthxfer.evaluation.predictions import (
    PREDICTION,
    Predictions,
    centred_logits,
    log_odds,
    predicted_labels,
    sigmoid,
    softmax,
)
from lengthxfer.text import sentences
from lengthxfer.text.segments import Segmenter, Text
from lengthxfer.text.words import Span, is_blank, normalise
from lengthxfer.training.progress import History

Label = str | int | float | bool
# Prediction holds no more than this, and one more text, in memory.
TEXTS_AT_ONCE, CHARACTERS_AT_ONCE = 4096, 1_000_000


class Scorer(Protocol):
    """What a method trains: it gives texts their uncalibrated probabilities."""

    def segmenter(self, text: Text) -> Segmenter:
        """Returns the rule by which it cuts this text into sentences."""
        return Segmenter()

    def predict(self, texts: Sequence[Text], *, all_heads: bool = False) -> Predictions:
        """Scores normalised texts, none of which is blank."""

    def for_serving(self) -> Self:
        """Returns it without the devices and caches of its training, like a loaded one."""
        return self


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """A scorer's probabilities [texts, C] for texts that it did not train on, by their kind.

    Attributes:
        predict: Gives the probabilities of any such texts.
        texts: The "validation" texts, the unlabelled "pool" and the labelled "target" texts.
        known: Probabilities that need no predicting. A method that trains on all those texts gives
            their out-of-fold ones here.
        suits_target: The method has corrected its scores for the target's length.
    """

    predict: Callable[[Sequence[Text]], np.ndarray]
    texts: Mapping[str, Sequence[Text]]
    known: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    suits_target: bool = False

    def __getitem__(self, kind: str) -> np.ndarray:
        if kind not in self.known:
            self.known[kind] = self.predict(self.texts[kind])
        return self.known[kind]


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Corrects probabilities for texts of another length: new logits are `scale * logits + bias`.

    Attributes:
        shares: The class prior that it took the target to have.
        rating_variance: For ratings. The result is then a bell curve of this variance
            around the expected rating, so that the likeliest class is the nearest.
        multi_label: The probabilities are independent, and their logits are log-odds.
    """

    scale: float
    bias: tuple[float, ...]
    shares: tuple[float, ...]
    rating_variance: float | None = None
    multi_label: bool = False

    def __call__(self, probabilities_NxC: np.ndarray) -> np.ndarray:
        if self.multi_label:
            return sigmoid(self.scale * log_odds(probabilities_NxC) + self.bias)
        calibrated_NxC = softmax(self.scale * centred_logits(probabilities_NxC) + self.bias)
        if self.rating_variance is None:
            return calibrated_NxC
        ratings_C = np.arange(len(self.bias))
        gaps_NxC = (calibrated_NxC @ ratings_C)[:, None] - ratings_C
        return softmax(-(gaps_NxC**2) / (2 * self.rating_variance))


@dataclasses.dataclass(frozen=True)
class Classifier:
    """What `fit` returns, what the tasks score, and what is saved.

    Attributes:
        classes: In the order of the scorer's outputs.
        class_prior: Of the labelled texts. It is the prediction for a blank text.
        about: How it was trained and what it scored, for people to read.
        multi_label: A text may have any number of labels, each with its own probability.
        ratings: The classes' values, if they lie on a scale.
        history, held_out: Of its training. They are not saved.
    """

    scorer: Scorer
    classes: list[Label]
    class_prior: list[float]
    about: dict[str, Any]
    calibration: Calibration | None = None
    multi_label: bool = False
    ratings: list[float] | None = None
    history: History = dataclasses.field(default_factory=History)
    held_out: HeldOut | None = None

    @property
    def method(self) -> str:
        """The `model.name` that it was trained under."""
        return str(self.about["config"]["model"]["name"])

    def probabilities(self, texts: Sequence[Text]) -> np.ndarray:
        """Returns [texts, classes]. Every text is read on its own."""
        return self.predict(texts).heads[PREDICTION]

    def predict(self, texts: Sequence[Text], *, all_heads: bool = False) -> Predictions:
        """Predicts in bounded memory. `all_heads` adds each head's uncalibrated probabilities."""
        prior = np.tile(self.class_prior, (len(texts), 1))
        heads = {PREDICTION: prior.copy()}
        attention = [np.zeros(0)] * len(texts)  # Empty where all segments count equally.
        for indices in chunks(texts):
            chunk = [index for index in indices if not is_blank(_whole(texts[index]))]
            if not chunk:
                continue
            found = self.scorer.predict([_normalised(texts[i]) for i in chunk], all_heads=all_heads)
            if self.calibration:
                found.heads[PREDICTION] = self.calibration(found.heads[PREDICTION])
            for head, probabilities in found.heads.items():
                if head not in heads:
                    heads[head] = prior.copy()
                heads[head][chunk] = probabilities
            for index, weights in zip(chunk, found.attention, strict=False):
                attention[index] = weights
        return Predictions(heads, attention)

    def explain(self, texts: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yields each text's prediction, with that for each of its sentences alone."""
        for chunk in chunks(texts):
            yield from self._explain([texts[index] for index in chunk])

    def _explain(self, texts: Sequence[str]) -> Iterator[dict[str, Any]]:
        heads, attention = self.predict(texts)
        spans = [self._spans(text) for text in texts]
        pieces = [text[a:b] for text, each in zip(texts, spans, strict=True) for a, b in each]
        alone = iter(self.probabilities(pieces))
        for index, (text, parts_SxC) in enumerate(zip(texts, self._evidence(texts), strict=True)):
            count = len(spans[index])
            weights = attention[index] if len(attention[index]) else np.ones(count) / count
            found = self.describe(text, heads[PREDICTION][index])
            found["sentences"] = [
                {"start": start, "end": end, "text": text[start:end]}
                | self.describe(text[start:end], next(alone))
                | {"weight": round(float(weight), 8)}
                for (start, end), weight in zip(spans[index], weights, strict=True)
            ]
            if parts_SxC is not None:
                logits = log_odds if self.multi_label else centred_logits
                (logits_C,) = logits(heads[PREDICTION][[index]])
                found["prior"] = self._by_class(logits_C - parts_SxC.sum(axis=0))
                for sentence, part_C in zip(found["sentences"], parts_SxC, strict=True):
                    sentence["evidence"] = self._by_class(part_C)
            yield found

    def _evidence(self, texts: Sequence[str]) -> Iterator[np.ndarray | None]:
        """Yields what each text's sentences add to its logits, if the scorer adds them up."""
        read = [_normalised(text) for text in texts if not is_blank(text)]
        of_scorer = getattr(self.scorer, "evidence", None)
        found = iter(of_scorer(read) if of_scorer and read else ())
        for text in texts:
            parts_SxC = None if is_blank(text) else next(found, None)
            if parts_SxC is not None:
                parts_SxC -= (not self.multi_label) * parts_SxC.mean(axis=1, keepdims=True)
                parts_SxC *= self.calibration.scale if self.calibration else 1
            yield parts_SxC

    def _by_class(self, values_C: np.ndarray) -> dict[Label, float]:
        return dict(zip(self.classes, values_C.round(8).tolist(), strict=True))

    def describe(self, text: str, probabilities_C: np.ndarray) -> dict[str, Any]:
        """Returns one prediction as the commands print it."""
        answer: dict[str, Any]
        (predicted,) = predicted_labels(probabilities_C[None], multi_label=self.multi_label)
        if self.multi_label:
            ranked = np.argsort(-probabilities_C, kind="stable")
            answer = {"labels": [self.classes[i] for i in ranked if predicted[i]]}
        else:
            answer = {"label": self.classes[predicted]}
        answer["probabilities"] = self._by_class(probabilities_C)
        if self.ratings:
            answer["expected_rating"] = round(float(probabilities_C @ self.ratings), 8)
        return answer | ({"blank": True} if is_blank(text) else {})

    def uncalibrated(self) -> Self:
        return dataclasses.replace(self, calibration=None)

    def for_serving(self) -> Self:
        """Returns it without what only its training needed, like a loaded one."""
        return dataclasses.replace(self, scorer=self.scorer.for_serving(), held_out=None)

    def _spans(self, text: str) -> list[Span]:
        if is_blank(text):
            return []
        normal = normalise(text)
        return sentences.spans_in_original(text, self.scorer.segmenter(normal).spans(normal))


def _normalised(text: Text) -> Text:
    return normalise(text) if isinstance(text, str) else text


def _whole(text: Text) -> str:
    return text if isinstance(text, str) else "".join(text)


def chunks(texts: Sequence[Text], most_characters: int = CHARACTERS_AT_ONCE) -> Iterator[list[int]]:
    """Yields the indices of as many texts as may be in memory as tokens."""
    chunk, characters = [], 0
    for index, text in enumerate(texts):
        chunk.append(index)
        characters += len(_whole(text))
        if len(chunk) == TEXTS_AT_ONCE or characters >= most_characters:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
