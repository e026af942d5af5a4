"""`lengthxfer train`: from a labelled file to a saved model, and what it says about that."""

import argparse
import contextlib
import dataclasses
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from lengthxfer.commands.inputs import read_descriptions, read_training_files
from lengthxfer.data.classes import in_class_order
from lengthxfer.data.files.labels import label_name
from lengthxfer.data.own_splits import ClassWeights
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.data.splits import Splits
from lengthxfer.errors import MAX_CLASSES, UserError, quoted
from lengthxfer.evaluation.metrics import class_shares
from lengthxfer.evaluation.predictions import predicted_labels
from lengthxfer.fitting import own_texts
from lengthxfer.fitting.presets import preset_config, task_of
from lengthxfer.flags import parse_overrides, split_overrides
from lengthxfer.inference import folder
from lengthxfer.inference.classifier import Classifier
from lengthxfer.terminal import table

MAX_CLASSES_LISTED = 30
_NO_SCORE = """
There is no score to show, since no text came with a label. To get one, label about 80 texts, \
drawn at random, and run `lengthxfer evaluate` on them. Training on them will improve the model."""
_METRICS = {
    "balanced_accuracy": "balanced accuracy",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "rmse": "RMSE",
}


def train(flags: argparse.Namespace, override_flags: Sequence[str], options: ReadOptions) -> None:
    overrides = parse_overrides(override_flags, task_of(split_overrides(override_flags)))
    class_weight = _parse_weights(flags.class_weight)
    # Refuse bad flags before the files are read.
    preset_config(flags.preset, flags.direction, overrides)
    folder.check_destination(flags.out, overwrite=flags.overwrite)
    if flags.label_separator and not flags.multi_label:
        raise UserError("--label-separator needs --multi-label")
    descriptions = read_descriptions(flags.labels) if flags.labels else {}
    own = read_training_files(flags.file, flags.unlabeled, flags.target_labeled, options)
    own = dataclasses.replace(own, descriptions=descriptions)
    _print_labels([x for each in own.labels for x in each] if own.classes else own.labels)
    plan = own_texts.plan(
        own,
        preset=flags.preset,
        direction=flags.direction,
        language=flags.language,
        class_weight=class_weight,
        seed=0,
        overrides=overrides,
        ordinal=flags.ordinal,
    )
    print(*plan.choices, sep="\n", flush=True)
    _print_warnings(plan.warnings)
    with own_texts.fitted(plan) as model:
        folder.save(model, flags.out, overwrite=flags.overwrite)
    try:  # The baselines come after the saving, so that no failure of theirs costs the model.
        if plan.from_names:
            print(_NO_SCORE)
        else:
            own_texts.add_report(model, plan.splits)
            folder.update_about(flags.out, model.about)
            print("", *describe_fit(model, plan.splits), sep="\n")
    finally:
        print(f"\nSaved the model in {flags.out}", flush=True)
    _print_warnings(model.about["warnings"])


def _print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def _print_labels(labels: Sequence[Any]) -> None:
    counts = Counter(labels)
    if 0 < len(counts) <= MAX_CLASSES:
        commonest = dict(counts.most_common(MAX_CLASSES_LISTED))
        listed = [(label, counts[label]) for label in in_class_order(counts) if label in commonest]
        print("", table(["Label", "texts"], listed), sep="\n")
        print(f"and {len(counts) - len(listed)} more\n" if len(counts) > len(listed) else "")


def _parse_weights(arguments: Sequence[str] | None) -> ClassWeights:
    if not arguments or list(arguments) == ["balanced"]:
        return "balanced" if arguments else None
    pairs = [argument.rpartition("=") for argument in arguments]
    with contextlib.suppress(ValueError):
        if all(label for label, _, _ in pairs):
            return {label_name(label): float(weight) for label, _, weight in pairs}
    raise UserError("--class-weight takes 'balanced', or LABEL=WEIGHT once for each label")


def describe_fit(model: Classifier, splits: Splits) -> Iterator[str]:
    """Yields paragraphs: the scores beside the baselines', and the choices that training made."""
    about, scores = model.about, model.about["validation"]
    titles = {"model": model.method, "constant": "constant answer", "tfidf": "TF-IDF"}
    kind = "held-out" if scores["held_out"] else "training"
    yield f"Validation on {scores['texts']:,} {kind} texts, of the labelled texts' length:"
    header = ["", *(_METRICS.get(metric, metric) for metric in scores["model"])]
    yield table(header, [[title, *scores[key].values()] for key, title in titles.items()])
    yield ""
    if "views" in about:
        yield f"Views: {', '.join(f'{view} {part:.0%}' for view, part in about['views'].items())}"
    if about.get("uses_names"):
        yield "The labels' names agree with the texts, and count as evidence"
    if labels := about.get("decisive_labels"):
        yield f"One sentence is enough for {quoted(labels)} (model.decisive_labels)"
    if model.ratings:
        why = "as given" if splits.ratings else "assumed; --no-ordinal makes them mere classes"
        yield f"Ratings: the labels lie on a scale ({why})"
    yield from _calibration(model, splits)
    yield ""
    if target := about.get("target_validation"):
        low, high = target["interval"]
        yield (
            f"Cross-validated accuracy on the {target['texts']:,} labelled target texts: "
            f"{target['accuracy']:.3f} (95% interval {low:.3f} to {high:.3f})"
        )
        yield f"  constant answer {target['constant']:.3f}, TF-IDF {target['tfidf']:.3f}"
    else:
        yield (
            "The accuracy on texts of another length is unknown, and often far below the score "
            "above. To find it out, label about 80 such texts, drawn at random, and train again "
            "with --target-labeled FILE, or run `lengthxfer evaluate` on them."
        )


def _calibration(model: Classifier, splits: Splits) -> Iterator[str]:
    def listed(shares: Sequence[float]) -> str:
        pairs = zip(model.classes[:MAX_CLASSES_LISTED], shares, strict=False)
        return ", ".join(f"{label!r} {share:.0%}" for label, share in pairs)

    if splits.target:
        yield "Calibrated on the labelled target texts"
    elif model.about.get("class_shares") == "source":
        yield "Calibrated by a small step towards the labels' shares in the training texts"
    elif model.calibration:
        kind = "ratings" if model.ratings else "classes"
        shares = listed(model.calibration.shares)
        yield f"Calibrated for the other length, taking its {kind} to be {shares}"
    elif model.held_out and model.held_out.suits_target and len(model.held_out["pool"]):
        labels = predicted_labels(model.held_out["pool"], multi_label=model.multi_label)
        shares = listed(class_shares(labels, len(model.classes)))
        yield f"Predicted for the unlabelled texts: {shares}"
        if not model.multi_label:
            yield "  If you know their true shares, give them as --config.model.target_shares."
