"""`lengthxfer train`: from a labelled file to a saved model."""

import argparse
import contextlib
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lengthxfer.commands.streams import read_training_files
from lengthxfer.commands.summary import MAX_CLASSES_LISTED, describe_fit
from lengthxfer.data.classes import in_class_order
from lengthxfer.data.files.labels import label_name
from lengthxfer.data.files.reading import ReadOptions
from lengthxfer.data.own_splits import ClassWeights
from lengthxfer.errors import MAX_CLASSES, UserError
from lengthxfer.fitting import own_texts, validation
from lengthxfer.fitting.presets import preset_config, task_of
from lengthxfer.flags import parse_overrides, split_overrides
from lengthxfer.inference import folder
from lengthxfer.tables import table


def train(flags: argparse.Namespace, override_flags: Sequence[str], options: ReadOptions) -> None:
    overrides = parse_overrides(override_flags, task_of(split_overrides(override_flags)))
    class_weight = _parse_weights(flags.class_weight)
    # Refuse bad flags before the files are read.
    preset_config(flags.preset, flags.direction, overrides)
    folder.check_destination(flags.out, overwrite=flags.overwrite)
    if flags.label_separator and not flags.multi_label:
        raise UserError("--label-separator needs --multi-label")
    own = read_training_files(flags.file, flags.unlabeled, flags.target_labeled, options)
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
        validation.add_report(model, plan.splits)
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
