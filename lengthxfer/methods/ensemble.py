"""The method behind both presets: a ridge regression in each view, and their weighted sum.

Each regression is fitted five times, without a fifth of the texts. That gives every text a score
that its own label had no part in, on which the views are weighted and the sum is calibrated. The
model is the mean of the five. With a pool, it is trained again with soft labels for those texts.
docs/presets.md shows what each step gains.

Shapes: N texts of all kinds, L labelled, P in the pool, S sentences, K views, D features, C
classes, F folds.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.calibration.calibrate import calibrate
from lengthxfer.calibration.rescaling import lie_on_a_scale
from lengthxfer.calibration.stacking import Stack, fit_stack
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.evaluation.metrics import log_loss
from lengthxfer.evaluation.predictions import centred_logits, is_right, log_odds, spread
from lengthxfer.inference.classifier import HeldOut
from lengthxfer.inference.pooling import Pooling
from lengthxfer.methods import decisive, teachers
from lengthxfer.methods.backbones import BertBackbone
from lengthxfer.methods.method import Trained, held_out_of, target_of
from lengthxfer.methods.ridge import ridge
from lengthxfer.methods.supervision import FOLDS, Problem, Supervision
from lengthxfer.methods.views import View, Views
from lengthxfer.pretrained.vectors import open_vectors
from lengthxfer.training.progress import ACCURACY, History

_CORRELATION = 0.45  # Chosen on dev. Pseudo-texts understate it: their sentences are independent.
_USUAL_SIGNS = 0.5, 0.75  # The shares of a median text's signs of familiarity that cost nothing.
_MOST_TEXTS_FOR_A_TEACHER = 25_000  # It would take long, and so many labels hardly need it.
_SENTENCES_IN_A_SHORT_TEXT = 2
_SCORED_BEFORE_DISTILLING = (
    "the scores are from before distilling; the teacher may know those texts"
)
# Of the stack's prior. On few texts, a class's bias out of fold is mostly noise.
_DEVIATIONS, _DEVIATIONS_OF_A_MAXIMUM = (1, 0.25), (1, 10)
_MOST_CLASSES_TO_SEARCH = 100  # For decisive ones, which takes every sentence's scores.
_LARGEST_GAIN = 10  # By which the target's features or scores are scaled up.
_LARGE_CLASS = 200  # Texts.


class _Round(NamedTuple):
    """The regressions of one training, and how their scores are combined.

    Attributes:
        weights: [F, D, C] for each view.
        scores_KxNxC: From the regressions that did not train on the text.
    """

    views: Sequence[View]
    weights: list[np.ndarray]
    scores_KxNxC: np.ndarray
    of_source: Stack
    of_target: Stack


class Ensemble:
    """Trains the ensemble on some splits. Its folds and rounds share the features."""

    def __init__(self, config: ConfigDict, splits: Splits, folder: epath.Path | None) -> None:
        model, self._config, self._aim = config.model, config, target_of(config)
        if model.passage_length and splits.segmenter.pretokenised:
            raise UserError("model.passage_length needs raw texts, and this set's are tokenised")
        segmenter = dataclasses.replace(splits.segmenter, passage=model.passage_length)
        self._splits = splits = dataclasses.replace(splits, segmenter=segmenter)
        self._decisive = decisive.named(
            model.decisive_labels, splits.classes, multi_label=splits.multi_label
        )
        distils = teachers.is_saved_model(model.teacher)
        if distils and (splits.multi_label or self._decisive or not model.self_training):
            raise UserError(
                "distilling model.teacher needs model.self_training, one label to a text, and "
                "no model.decisive_labels"
            )
        self._rows = rows = Supervision(
            splits,
            model.teacher if distils else "",
            model.training_sentences,
            # One task's folds differ by leaving those texts out, and the other scores them as dev.
            trains_on_validation=len(splits.folds) == 1 and config.task != "classify",
        )
        self._views = Views(
            BertBackbone(config, splits.segmenter)
            if model.pretrained
            else open_vectors(model.vectors, model.embedding_size),
            splits.segmenter,
            rows.texts,
            labelled=len(rows.source),
            others=len(rows.taught) + len(rows.names),
            classes=len(splits.classes),
            vector_size=model.embedding_size
            if model.pretrained or model.vectors != "random"
            else 0,
            sentences_read=model.training_sentences,
            seed=config.seed,
        )
        self.checksums = dict(self._views.checksums)
        if rows.lessons:
            self.checksums["teacher"] = rows.lessons.checksum

    def train(self, fold: int, folder: epath.Path) -> Trained:
        """Trains on the labels, and then again with the pool. It needs no checkpoint."""
        splits, model, views = self._splits, self._config.model, self._views.all
        problem, found = self._on_labels(fold)
        is_settled = model.decisive_labels or self._rows.lessons
        by_maximum = self._decisive if is_settled else self._found_decisive(problem, found)
        trained = first = self._trained(problem, found, by_maximum)
        # With several labels to a text, it helps the common ones at the cost of the rare.
        may_learn = model.self_training and not splits.multi_label and not by_maximum
        if self._rows.lessons or (may_learn and len(self._rows.pool)):
            problem = problem._replace(soft_FxPxC=self._soft_labels(problem, found, first.held_out))
            trained = self._trained(problem, self._round(problem, views))
        if self._rows.lessons:  # The teacher may know the held-out labels, and would pass them on.
            trained.held_out.known.update({x: first.held_out[x] for x in ("validation", "target")})
            trained = trained._replace(history=first.history, warnings=[_SCORED_BEFORE_DISTILLING])
        if splits.unlabelled and not len(self._rows.pool):
            count = len(splits.unlabelled)
            unused = f"{count} unlabelled texts are too few to adapt the model to them"
            return trained._replace(warnings=[unused])
        return trained

    def _on_labels(self, fold: int) -> tuple[Problem, _Round]:
        """Takes the classes for ratings, or their names for evidence, if held-out labels agree."""
        splits, views = self._splits, self._views.all
        problem = Problem(fold, bool(splits.ratings))
        found, truth = self._round(problem, views), splits.labelled.labels

        def source_LxC(found: _Round) -> np.ndarray:
            evidence_NxC = found.of_source(found.scores_KxNxC)
            return self._pooling.probabilities(evidence_NxC, self._strengths_N)[self._rows.source]

        rivals = [problem._replace(uses_names=True)] if len(self._rows.names) else []
        # Numbered topics may lie on a line too, but one axis then predicts them worse.
        if splits.ratings is None and lie_on_a_scale(source_LxC(found), truth):
            rivals.append(problem._replace(ratings=True))
        tried = [*((rival, self._round(rival, views)) for rival in rivals), (problem, found)]
        return min(tried, key=lambda each: log_loss(source_LxC(each[1]), truth))

    def _soft_labels(self, problem: Problem, found: _Round, held_out: HeldOut) -> np.ndarray:
        """Returns the pool's labels [F, P, C], by a saved model or else by the views."""
        if self._rows.lessons:
            soft = [self._rows.lessons.texts_NxC[self._rows.pool]] * FOLDS
        else:
            soft = self._pool_by_fold(problem, found)
        if not len(self._rows.pool):
            return np.array(soft)
        held_out = dataclasses.replace(held_out, known=held_out.known | {"pool": np.mean(soft, 0)})
        prior_C = np.array(self._pooling.prior)  # Sharpened too, it would wipe a rare class out.
        if calibration := calibrate(held_out, self._splits, problem.fold, self._aim).calibration:
            soft, prior_C = list(map(calibration, soft)), 0 * prior_C
        if problem.ratings:
            return np.array(soft)
        return np.array([teachers.soft_labels(centred_logits(x) - prior_C, prior_C) for x in soft])

    def _pool_by_fold(self, problem: Problem, found: _Round) -> list[np.ndarray]:
        """Returns each fold's probabilities [P, C], with the sentence encoder as one more view."""
        if self._config.model.teacher and len(self._rows.texts) <= _MOST_TEXTS_FOR_A_TEACHER:
            encoder = teachers.sentence_encoder(self._config, self._splits.segmenter)
            view = View("teacher", None, teachers.embeddings(encoder, self._rows.texts), penalty=4)
            found = self._round(problem, [*found.views, view], found.weights)
        pairs = zip(found.views, found.weights, strict=True)
        scores_FxKxPxC = np.stack(
            [[x.texts_NxD[self._rows.pool] @ z for z in y] for x, y in pairs], 1
        )
        strengths_P = self._strengths_N[self._rows.pool]
        return [
            self._pooling.probabilities(found.of_target(x), strengths_P) for x in scores_FxKxPxC
        ]

    def _round(
        self, problem: Problem, views: Sequence[View], solved: Sequence[np.ndarray] = ()
    ) -> _Round:
        """Fits and stacks the regressions of the views. Those of the first may be `solved`."""
        fold_N = self._rows.folds(problem.fold)
        targets = [self._rows.targets(problem, index) for index in range(FOLDS)]
        weights = [*solved, *(self._regress(x, targets, fold_N) for x in views[len(solved) :])]
        scores_KxNxC = np.array(
            [_out_of_fold(x.texts_NxD, y, fold_N) for x, y in zip(views, weights, strict=True)]
        )
        of_source = self._stack(scores_KxNxC[:, self._rows.source])
        of_target = self._for_target(of_source, scores_KxNxC, [x.mean(axis=0) for x in weights])
        return _Round(views, weights, scores_KxNxC, of_source, of_target)

    def _for_maximum(self, found: _Round, pooling: Pooling, fold: int) -> _Round:
        """Fits the stacks again. A decisive class needs no correction for length."""
        evidence_NxC, old = self._evidence(found, found.of_source, pooling, fold), found.of_source
        again = self._stack(
            evidence_NxC[None, self._rows.source], _DEVIATIONS_OF_A_MAXIMUM, pooling
        )
        new = Stack(again.weights_K * old.weights_K, again(old.bias_C[None]))
        corrected = found.of_target
        is_plain_C = np.isin(range(len(new.bias_C)), pooling.decisive) | (not pooling.multi_label)
        weights_KxC = np.where(is_plain_C, new.weights_K[:, None], corrected.weights_K[:, None])
        of_target = Stack(weights_KxC, np.where(is_plain_C, new.bias_C, corrected.bias_C))
        return found._replace(of_source=new, of_target=of_target)

    def _trained(
        self, problem: Problem, found: _Round, by_maximum: tuple[int, ...] = ()
    ) -> Trained:
        splits, fold, pooling = self._splits, problem.fold, self._pooling
        if by_maximum:
            pooling = dataclasses.replace(pooling, decisive=by_maximum, correlation=1)
            found = self._for_maximum(found, pooling, fold)
        strengths_N = pooling.strengths(self._views.sentences, self._views.signs_Nx2)
        source_NxC, target_NxC = (
            pooling.probabilities(self._evidence(found, stack, pooling, fold), strengths_N)
            for stack in (found.of_source, found.of_target)
        )
        parts_K = found.of_source.weights_K * [
            spread(x[self._rows.source]) for x in found.scores_KxNxC
        ]
        about = {
            "views": {
                x.name: float(y / parts_K.sum()) for x, y in zip(found.views, parts_K, strict=True)
            },
            "uses_names": problem.uses_names,
            "decisive_labels": [splits.classes[index] for index in by_maximum],
        }
        validation_VxC = source_NxC[splits.folds[fold].validation]
        score = is_right(validation_VxC, splits.validation(fold).labels).mean()
        history = History([{"name": "ridge", "steps": 0, "best_step": 0, ACCURACY: float(score)}])
        final = [
            x * y.mean(axis=0)
            for x, y in zip(found.of_target.weights_K, found.weights, strict=True)
        ]
        scorer = self._views.scorer(pooling, final, found.of_target.bias_C)
        known = {
            "validation": validation_VxC,
            "target": target_NxC[self._rows.target],
            "pool": target_NxC[self._rows.pool],
        }
        held_out = dataclasses.replace(
            held_out_of(scorer, splits, fold), known=known, suits_target=True
        )
        return Trained(scorer, held_out, history, problem.ratings, about)

    def _found_decisive(self, problem: Problem, found: _Round) -> tuple[int, ...]:
        """Returns the classes that labelled long texts, or the pool, show to rest on a sentence."""
        splits, sentences, classes = self._splits, self._views.sentences, len(self._splits.classes)
        if problem.ratings or classes > _MOST_CLASSES_TO_SEARCH:
            return ()

        def odds(evidence: np.ndarray) -> np.ndarray:
            return log_odds(self._pooling.probabilities(evidence, np.ones(len(evidence))))

        whole_NxC = odds(found.of_source(found.scores_KxNxC))
        each_SxC = odds(found.of_source(self._sentence_scores(found, problem.fold)))
        top_NxC = np.maximum.reduceat(each_SxC, sentences.starts_N)
        is_long_N = np.bincount(sentences.text_S) > _SENTENCES_IN_A_SHORT_TEXT
        asks_pool = self._aim.direction == "short_to_long" and not self._aim.shares
        shown = decisive.shown(
            self._rows.known.one_hot(classes) > 0,
            whole_NxC,
            top_NxC,
            is_long_N,
            self._rows.others if asks_pool else self._rows.others[:0],
            multi_label=splits.multi_label,
        )
        return shown if splits.multi_label or len(shown) < classes else ()

    @functools.cached_property
    def _pooling(self) -> Pooling:
        splits, views = self._splits, self._views
        prior_C = self._prior_C + (
            0 if splits.class_weights is None else np.log(splits.class_weights)
        )
        medians_2 = np.nan_to_num(
            np.median(views.signs_Nx2[self._rows.like_target], axis=0), posinf=0
        )
        share, letters = (medians_2 * _USUAL_SIGNS).tolist()
        correlation = 1 if splits.multi_label else _CORRELATION  # A maximum grows with length.
        usual, prior = (share, letters), tuple(prior_C.tolist())
        return Pooling(prior, correlation, usual, views.boilerplate, splits.multi_label)

    @functools.cached_property
    def _prior_C(self) -> np.ndarray:
        """The logits of the labelled texts' class shares."""
        splits, count = self._splits, len(self._rows.source)
        shares_C = (count * splits.class_prior() + 0.5) / (count + 1)
        return log_odds(shares_C) if splits.multi_label else np.log(shares_C)

    @functools.cached_property
    def _strengths_N(self) -> np.ndarray:
        return self._pooling.strengths(self._views.sentences, self._views.signs_Nx2)

    def _regress(
        self, view: View, problems: list[tuple[np.ndarray, np.ndarray]], fold_N: np.ndarray
    ) -> np.ndarray:
        """Returns the weights [F, D, C] of the regressions that each leave one fold out."""
        # A mean over many sentences is short. This is as if the target's had the source's norm.
        norm, gain_Nx1 = view.rms_norm(self._rows.source), np.ones((len(fold_N), 1), np.float32)
        for rows in filter(len, (self._rows.others, self._rows.taught, self._rows.names)):
            gain_Nx1[rows] = norm / max(view.rms_norm(rows), norm / _LARGEST_GAIN)
        weights = [
            np.broadcast_to((weights_N * (fold_N != fold))[:, None], targets_NxC.shape)
            for fold, (targets_NxC, weights_N) in enumerate(problems)
        ]
        used = np.flatnonzero(problems[0][1])
        weights_DxK = ridge(
            view.texts_NxD[used],
            np.hstack([targets_NxC[used] for targets_NxC, _ in problems]),
            np.hstack([each[used] for each in weights]),
            self._config.model.ridge_penalty * view.penalty * norm**2,
            naive_bayes=view.naive_bayes,
            gains_Nx1=gain_Nx1[used],
        )
        return np.array(np.split(weights_DxK, FOLDS, axis=1))

    def _stack(
        self,
        scores_KxLxC: np.ndarray,
        deviations: tuple[float, float] = _DEVIATIONS,
        pooling: Pooling | None = None,
    ) -> Stack:
        """Weights the views, and finds the bias, that best suit the labelled texts."""
        splits, (views, _, classes) = self._splits, scores_KxLxC.shape
        strengths_N = (pooling or self._pooling).strengths(
            self._views.sentences, self._views.signs_Nx2
        )
        strengths_L = strengths_N[self._rows.source]
        spreads_K = np.array([spread(strengths_L[:, None] * each) for each in scores_KxLxC])
        return fit_stack(
            scores_KxLxC,
            splits.labelled.one_hot(classes),
            splits.labelled.weights_or_ones(),
            Stack(classes**0.5 / (views * spreads_K), np.zeros(classes)),
            deviations=deviations,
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
        ratios_K = [
            spread(x[self._rows.source]) / spread(x[self._rows.like_target]) for x in evidence_KxNxC
        ]
        gains_K = np.minimum(ratios_K, _LARGEST_GAIN)
        # A gain makes up for neutral sentences, which dilute the scores but not the bias.
        weights_K, bias_C = gains_K * stack.weights_K, min(1, gains_K.mean()) * stack.bias_C
        if direction == "short_to_long" and not splits.multi_label:
            # In a long text, neutral words outnumber the telling ones. They must not add up.
            truth_LxC = splits.labelled.one_hot(len(bias_C))
            parts = self._views.neutral_parts(truth_LxC, self._rows.like_target)
            neutral_C = sum(x * y @ z for x, y, z in zip(weights_K, parts, weights, strict=False))
            # Against a small class, those words also make up for its overfitting, and must stay.
            bias_C = bias_C - neutral_C * min(1, truth_LxC.sum(axis=0).min() / _LARGE_CLASS) ** 2
        return Stack(weights_K, bias_C)

    def _evidence(self, found: _Round, stack: Stack, pooling: Pooling, fold: int) -> np.ndarray:
        """Returns each text's evidence [N, C], out of fold."""
        if not (pooling.multi_label or pooling.decisive):  # The features are means already.
            return stack(found.scores_KxNxC)
        scores_SxC = stack(self._sentence_scores(found, fold))
        return pooling.evidence(scores_SxC.__getitem__, self._views.sentences)

    def _sentence_scores(self, found: _Round, fold: int) -> np.ndarray:
        """Returns [K, S, C], out of fold."""
        fold_S = self._rows.folds(fold)[self._views.text_S]
        pairs = zip(found.views, found.weights, strict=True)
        return np.array(
            [_out_of_fold(x.sentences_SxF, list(map(x.for_sentences, y)), fold_S) for x, y in pairs]
        )


def check(config: ConfigDict) -> None:
    if config.model.get("tuned_layers"):
        raise UserError(
            "model.name=ensemble keeps its encoder frozen, so model.tuned_layers must be 0"
        )
    if target_of(config).texts == "pseudo":
        raise UserError(
            "model.calibration=pseudo does not apply to model.name=ensemble; use none or unlabeled"
        )


def _out_of_fold(features_NxD: Any, weights: Any, fold_N: np.ndarray) -> np.ndarray:
    """Scores each row [N, C] with the weights [D, C] of its fold."""
    scores_NxC = np.zeros((len(fold_N), weights[0].shape[1]), np.float32)
    for fold, weights_DxC in enumerate(weights):
        rows = np.flatnonzero(fold_N == fold)
        scores_NxC[rows] = features_NxD[rows] @ weights_DxC
    return scores_NxC
