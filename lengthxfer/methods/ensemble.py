"""The method behind both presets: a ridge regression in each view, and their weighted sum.

Each regression is fitted five times, without a fifth of the texts. That gives every text a score
that its own label had no part in, on which the views are weighted and the sum is calibrated. The
model is the mean of the five. With a pool, it is trained again with soft labels for those texts.
docs/presets.md shows what each step gains.

Shapes: N texts (labelled, labelled target, pool), P in the pool, K views, D features, C classes,
F folds.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.calibration.calibrate import Target, calibrate
from lengthxfer.calibration.rescaling import lie_on_a_scale
from lengthxfer.calibration.stacking import Stack, fit_stack
from lengthxfer.data.classes import rating_values
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.evaluation.metrics import log_loss
from lengthxfer.evaluation.predictions import centred_logits, is_right, log_odds, softmax, spread
from lengthxfer.inference.pooling import Pooling
from lengthxfer.methods.backbones import BertBackbone
from lengthxfer.methods.method import Trained, held_out_of
from lengthxfer.methods.ridge import ridge
from lengthxfer.methods.views import View, Views
from lengthxfer.pretrained.vectors import open_vectors
from lengthxfer.training.progress import ACCURACY, History

_FOLDS = 5
_LEAST_TARGET_TEXTS = 20  # To measure what their length does to the scores.
_CORRELATION = 0.45  # Chosen on dev. Pseudo-texts understate it: their sentences are independent.
_USUAL_SIGNS = 0.5, 0.75  # The shares of a median text's signs of familiarity that cost nothing.
_TARGET_LABEL_WEIGHT = 2.0
_LARGEST_GAIN = 10  # By which the target's features or scores are scaled up.
_LARGE_CLASS = 200  # Texts.
_SHARPNESS = 3  # Of soft labels: the deviation of their logits.
_RAREST_SHARE = 0.01  # No class is weighted up as if it were rarer.


class _Round(NamedTuple):
    """One training, with probabilities from regressions that did not train on the text.

    Attributes:
        source_LxC: Of the labelled texts, on the scale that suits their length.
        pool_FxPxC: From every fold's regressions. Soft labels made of these carry no label into
            the fold that left it out.
    """

    trained: Trained
    source_LxC: np.ndarray
    pool_FxPxC: np.ndarray


class Ensemble:
    """Trains the ensemble on some splits. Its folds and rounds share the features."""

    def __init__(self, config: ConfigDict, splits: Splits, folder: epath.Path | None) -> None:
        model, self._splits = config.model, splits
        self._aim = Target(model.calibration, model.target_shares, config.data.direction)
        self._penalty, self._self_training = model.ridge_penalty, model.self_training
        self._known = splits.labelled + splits.target if splits.target else splits.labelled
        pool = splits.pool()
        texts = self._known.texts + pool * (len(pool) >= _LEAST_TARGET_TEXTS)
        ends = len(splits.labelled.texts), len(self._known.texts)
        self._source, self._target, self._pool = np.split(np.arange(len(texts)), ends)
        others = np.concatenate([self._target, self._pool])
        self._like_target = others if len(others) >= _LEAST_TARGET_TEXTS else self._source
        self._views = Views(
            BertBackbone(config, splits.segmenter)
            if model.pretrained
            else open_vectors(model.vectors, model.embedding_size),
            splits.segmenter,
            texts,
            labelled=ends[0],
            classes=len(splits.classes),
            vector_size=model.embedding_size
            if model.pretrained or model.vectors != "random"
            else 0,
            sentences_read=model.training_sentences,
            seed=config.seed,
        )
        self.checksums = self._views.checksums

    def train(self, fold: int, folder: epath.Path) -> Trained:
        """Trains on the labels, and then again with the pool. It needs no checkpoint."""
        splits, ratings = self._splits, bool(self._splits.ratings)
        found = self._round(fold, ratings)
        labels = splits.labelled.labels
        if splits.ratings is None and lie_on_a_scale(found.source_LxC, labels):
            # Numbered topics may lie on a line too, but one axis then predicts them worse.
            as_ratings = self._round(fold, ratings=True)
            if log_loss(as_ratings.source_LxC, labels) <= log_loss(found.source_LxC, labels):
                found, ratings = as_ratings, True
        # With several labels to a text it helps the common ones at the cost of the rare.
        if self._self_training and len(self._pool) and not splits.multi_label:
            calibration = calibrate(found.trained.held_out, splits, fold, self._aim).calibration
            soft = [calibration(each) if calibration else each for each in found.pool_FxPxC]
            soft_FxPxC = np.array(soft if ratings else list(map(_sharpened, soft)))
            found = self._round(fold, ratings, soft_FxPxC)
        if splits.unlabelled and not len(self._pool):
            count = len(splits.unlabelled)
            unused = f"{count} unlabelled texts are too few to adapt the model to them"
            return found.trained._replace(warnings=[unused])
        return found.trained

    def _round(self, fold: int, ratings: bool, soft_FxPxC: np.ndarray | None = None) -> _Round:
        """Trains on the labels and, if they are given, on soft labels for the pool."""
        splits, views, fold_N = self._splits, self._views.all, self._folds(fold)
        soft = [None] * _FOLDS if soft_FxPxC is None else list(soft_FxPxC)
        problems = [self._targets(fold, ratings, each) for each in soft]
        weights = [self._regress(view, problems, fold_N) for view in views]
        scores_KxNxC = np.array(
            [_out_of_fold(x.texts_NxD, y, fold_N) for x, y in zip(views, weights, strict=True)]
        )
        means = [each.mean(axis=0) for each in weights]
        of_source = self._stack(scores_KxNxC)
        of_target = self._for_target(of_source, scores_KxNxC, means)
        source_NxC, target_NxC = (
            self._probabilities(x, weights, scores_KxNxC, fold_N) for x in (of_source, of_target)
        )
        pool_KxFxPxC = np.array(
            [
                [view.texts_NxD[self._pool] @ each for each in by_fold]
                for view, by_fold in zip(views, weights, strict=True)
            ]
        )
        parts_K = of_source.weights_K * [spread(x[self._source]) for x in scores_KxNxC]
        shares = {x.name: float(y / parts_K.sum()) for x, y in zip(views, parts_K, strict=True)}
        validation_VxC = source_NxC[splits.folds[fold].validation]
        score = is_right(validation_VxC, splits.validation(fold).labels).mean()
        history = History([{"name": "ridge", "steps": 0, "best_step": 0, ACCURACY: float(score)}])
        final = [x * y for x, y in zip(of_target.weights_K, means, strict=True)]
        scorer = self._views.scorer(self._pooling, final, of_target.bias_C)

        known = {
            "validation": validation_VxC,
            "target": target_NxC[self._target],
            "pool": target_NxC[self._pool],
        }
        held_out = dataclasses.replace(
            held_out_of(scorer, splits, fold), known=known, suits_target=True
        )
        return _Round(
            Trained(scorer, held_out, history, ratings, {"views": shares}),
            source_NxC[self._source],
            np.array(
                [
                    self._pooling.probabilities(of_target(each), self._strengths_N[self._pool])
                    for each in pool_KxFxPxC.swapaxes(0, 1)
                ]
            ),
        )

    @functools.cached_property
    def _pooling(self) -> Pooling:
        splits, views = self._splits, self._views
        prior_C = self._prior_C + (
            0 if splits.class_weights is None else np.log(splits.class_weights)
        )
        medians_2 = np.nan_to_num(np.median(views.signs_Nx2[self._like_target], axis=0), posinf=0)
        share, letters = (medians_2 * _USUAL_SIGNS).tolist()
        correlation = 1 if splits.multi_label else _CORRELATION  # A maximum grows with length.
        usual, prior = (share, letters), tuple(prior_C.tolist())
        return Pooling(prior, correlation, usual, views.boilerplate, splits.multi_label)

    @functools.cached_property
    def _prior_C(self) -> np.ndarray:
        """The logits of the labelled texts' class shares."""
        splits, count = self._splits, len(self._source)
        shares_C = (count * splits.class_prior() + 0.5) / (count + 1)
        return log_odds(shares_C) if splits.multi_label else np.log(shares_C)

    @functools.cached_property
    def _strengths_N(self) -> np.ndarray:
        return self._pooling.strengths(self._views.sentences, self._views.signs_Nx2)

    def _folds(self, fold: int) -> np.ndarray:
        """Gives each text a fold. The validation texts are the first, and copies share one."""
        training = self._splits.folds[fold].training
        fold_N = np.arange(len(self._strengths_N)) % _FOLDS
        fold_N[self._source] = 0
        fold_N[training] = 1 + self._known.take(training).stratified(_FOLDS - 1)
        if self._splits.target:
            fold_N[self._target] = self._splits.target.stratified(_FOLDS)
        return fold_N

    def _targets(
        self, fold: int, ratings: bool, soft_PxC: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns what the regressions should predict [N, C], and the texts' weights [N]."""
        splits, known = self._splits, self._known
        truth_NxC = np.zeros((len(self._strengths_N), len(splits.classes)), np.float32)
        weights_N = np.zeros(len(truth_NxC), np.float32)
        truth_NxC[: len(known.texts)] = known.one_hot(len(splits.classes))
        weights_N[: len(known.texts)] = known.weights_or_ones()
        weights_N[self._target] *= _TARGET_LABEL_WEIGHT
        if len(splits.folds) > 1:  # A task's folds differ by leaving these out.
            weights_N[splits.folds[fold].validation] = 0
        if soft_PxC is not None:
            truth_NxC[self._pool], weights_N[self._pool] = soft_PxC, 1

        source_LxC, of_source_L = truth_NxC[self._source], known.weights_or_ones()[self._source]
        centred_NxC = truth_NxC - np.average(source_LxC, axis=0, weights=of_source_L)
        if splits.multi_label:
            return centred_NxC, weights_N
        if ratings:  # One regression on the rating. A class's score is that times its own rating.
            values_C = rating_values(splits.classes, ordinal=True)
            assert values_C is not None
            return np.outer(centred_NxC @ values_C, values_C - values_C.mean()), weights_N

        # With balanced classes no intercept is needed, which would not carry over to other lengths.
        classes = len(splits.classes)
        for rows in np.concatenate([self._source, self._target]), self._pool:
            if weights_N[rows].any():
                shares_C = np.average(truth_NxC[rows], axis=0, weights=weights_N[rows])
                even_C = 1 / (classes * np.maximum(shares_C, min(_RAREST_SHARE, 0.1 / classes)))
                weights_N[rows] *= truth_NxC[rows] @ even_C
        return truth_NxC - 1 / classes, weights_N

    def _regress(
        self, view: View, problems: list[tuple[np.ndarray, np.ndarray]], fold_N: np.ndarray
    ) -> np.ndarray:
        """Returns the weights [F, D, C] of the regressions that each leave one fold out."""
        # A mean over many sentences is short. This is as if the target's had the source's norm.
        norm, gain_Nx1 = view.rms_norm(self._source), np.ones((len(fold_N), 1), np.float32)
        if len(others := np.concatenate([self._target, self._pool])):
            gain_Nx1[others] = norm / max(view.rms_norm(others), norm / _LARGEST_GAIN)
        targets = [targets_NxC / gain_Nx1 for targets_NxC, _ in problems]
        weights = [
            np.broadcast_to((weights_N * (fold_N != fold))[:, None] * gain_Nx1**2, targets[0].shape)
            for fold, (_, weights_N) in enumerate(problems)
        ]
        penalty = self._penalty * view.penalty * norm**2
        weights_DxK = ridge(
            view.texts_NxD,
            np.hstack(targets),
            np.hstack(weights),
            penalty,
            sparsity=view.sparsity,
        )
        return np.array(np.split(weights_DxK, _FOLDS, axis=1))

    def _stack(self, scores_KxNxC: np.ndarray) -> Stack:
        """Weights the views, and finds the bias, that best suit the labelled texts."""
        splits, scores_KxLxC = self._splits, scores_KxNxC[:, self._source]
        (views, _, classes), strengths_L = scores_KxNxC.shape, self._strengths_N[self._source]
        spreads_K = np.array([spread(strengths_L[:, None] * each) for each in scores_KxLxC])
        return fit_stack(
            scores_KxLxC,
            splits.labelled.one_hot(classes),
            splits.labelled.weights_or_ones(),
            Stack(classes**0.5 / (views * spreads_K), np.zeros(classes)),
            deviations=(1, 1),
            multi_label=splits.multi_label,
            strengths_N=strengths_L,
            prior_C=self._prior_C,
        )

    def _for_target(
        self, stack: Stack, scores_KxNxC: np.ndarray, weights: list[np.ndarray]
    ) -> Stack:
        """Corrects a stack for texts of the other length, whatever their class shares are."""
        splits, direction = self._splits, self._aim.direction
        if direction not in ("short_to_long", "long_to_short"):
            return stack
        evidence_KxNxC = self._strengths_N[:, None] * scores_KxNxC
        ratios_K = [spread(x[self._source]) / spread(x[self._like_target]) for x in evidence_KxNxC]
        gains_K = np.minimum(ratios_K, _LARGEST_GAIN)
        # A gain makes up for neutral sentences, which dilute the scores but not the bias.
        weights_K, bias_C = gains_K * stack.weights_K, min(1, gains_K.mean()) * stack.bias_C
        if direction == "short_to_long" and not splits.multi_label:
            # In a long text, neutral words outnumber the telling ones. They must not add up.
            truth_LxC = splits.labelled.one_hot(len(bias_C))
            parts = self._views.neutral_parts(truth_LxC, self._like_target)
            neutral_C = weights_K @ [x @ y for x, y in zip(parts, weights, strict=True)]
            # Against a small class, those words also make up for its overfitting, and must stay.
            bias_C = bias_C - neutral_C * min(1, truth_LxC.sum(axis=0).min() / _LARGE_CLASS) ** 2
        return Stack(weights_K, bias_C)

    def _probabilities(
        self,
        stack: Stack,
        weights: list[np.ndarray],
        scores_KxNxC: np.ndarray,
        fold_N: np.ndarray,
    ) -> np.ndarray:
        """Returns each text's probabilities, out of fold."""
        pooling, views = self._pooling, self._views
        if not pooling.multi_label:  # The mean over sentences has been taken in the features.
            return pooling.probabilities(stack(scores_KxNxC), self._strengths_N)
        scores_KxSxC = [
            _out_of_fold(x.sentences_SxF, list(map(x.for_sentences, y)), fold_N[views.text_S])
            for x, y in zip(views.all, weights, strict=True)
        ]
        evidence_NxC = pooling.evidence(stack(np.array(scores_KxSxC)).__getitem__, views.sentences)
        return pooling.probabilities(evidence_NxC, self._strengths_N)


def check(config: ConfigDict) -> None:
    if config.model.tuned_layers:
        raise UserError(
            "model.name=ensemble keeps its encoder frozen, so model.tuned_layers must be 0"
        )
    if config.model.calibration == "pseudo":
        raise UserError(
            "model.calibration=pseudo does not apply to model.name=ensemble; use none or unlabeled"
        )


def _sharpened(probabilities_PxC: np.ndarray) -> np.ndarray:
    logits_PxC = centred_logits(probabilities_PxC)
    return softmax(_SHARPNESS * logits_PxC.shape[1] ** 0.5 * logits_PxC / spread(logits_PxC))


def _out_of_fold(features_NxD: Any, weights: Any, fold_N: np.ndarray) -> np.ndarray:
    """Scores each row [N, C] with the weights [D, C] of its fold."""
    scores_NxC = np.zeros((len(fold_N), weights[0].shape[1]), np.float32)
    for fold, weights_DxC in enumerate(weights):
        rows = np.flatnonzero(fold_N == fold)
        scores_NxC[rows] = features_NxD[rows] @ weights_DxC
    return scores_NxC
