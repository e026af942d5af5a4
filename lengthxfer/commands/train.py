"""`lengthxfer train`: from a labelled file to a saved model."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from lengthxfer.commands.streams import read_training_files
from lengthxfer.commands.terminal import table
from lengthxfer.data.classes import in_class_order
from lengthxfer.data.files.reading import ReadOptions, label_name
from lengthxfer.data.training_set import ClassWeights, training_set
from lengthxfer.errors import MOST_CLASSES, UserError
from lengthxfer.fitting.presets import Request
from lengthxfer.inference import folder

_MOST_CLASSES_LISTED = 30


def train(
    file: str,
    unlabeled: str | None,
    options: ReadOptions,
    request: Request,
    class_weights: Sequence[str] | None,
    out: str,
    overwrite: bool,
) -> None:
    seed, weights = request.check().seed, _parse_weights(class_weights)
    folder.check_destination(out, overwrite=overwrite)
    texts, labels, others = read_training_files(file, unlabeled, options)
    counts = Counter(labels)
    if 0 < len(counts) <= MOST_CLASSES:
        commonest = dict(counts.most_common(_MOST_CLASSES_LISTED))
        listed = [(label, counts[label]) for label in in_class_order(counts) if label in commonest]
        print("", table(["Label", "texts"], listed), sep="\n")
        print(f"and {len(counts) - len(listed)} more\n" if len(counts) > len(listed) else "")
    data = training_set(texts, labels, weights, seed)
    config, choices = request.settle(data, texts, others)
    print(*choices, sep="\n", flush=True)
    _warn(data.warnings)

    from lengthxfer.tasks import own_texts  # Late, so that a bad file is reported at once.

    model = own_texts.fit(config, data, others, lambda x: folder.save(x, out, overwrite=overwrite))
    scores = model.about["validation"]
    names = {"model": config.model.name, "constant": "constant answer", "tfidf": "TF-IDF"}
    rows = [[title, *scores[name].values()] for name, title in names.items()]
    kind = "held-out" if scores["held_out"] else "training"
    print(f"\nValidation on {scores['texts']:,} {kind} texts, of the labelled texts' length:")
    print(table(["", "accuracy", "balanced accuracy"], rows))
    if model.calibration:
        shares = zip(model.classes[:_MOST_CLASSES_LISTED], model.calibration.shares, strict=False)
        listed_shares = ", ".join(f"{label!r} {share:.0%}" for label, share in shares)
        kind = "ratings" if model.calibration.rating_variance else "classes"
        print(f"\nCalibrated for the other length, taking its {kind} to be {listed_shares}")
    print(f"\nSaved the model in {out}", flush=True)
    _warn(model.about["warnings"])


def _parse_weights(arguments: Sequence[str] | None) -> ClassWeights:
    if not arguments or list(arguments) == ["balanced"]:
        return "balanced" if arguments else None
    pairs = [argument.rpartition("=") for argument in arguments]
    with contextlib.suppress(ValueError):
        if all(label for label, _, _ in pairs):
            return {label_name(label): float(weight) for label, _, weight in pairs}
    raise UserError("--class-weight takes 'balanced', or LABEL=WEIGHT once for each label")


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
