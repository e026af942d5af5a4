"""What `lengthxfer train` says about the model that it has trained."""

from collections.abc import Iterator, Sequence

from lengthxfer.data.splits import Splits
from lengthxfer.inference.model import TrainedModel
from lengthxfer.tables import table

MAX_CLASSES_LISTED = 30
_METRICS = {
    "balanced_accuracy": "balanced accuracy",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "rmse": "RMSE",
}


def describe_fit(model: TrainedModel, splits: Splits) -> Iterator[str]:
    """Yields paragraphs: the scores beside the baselines', and the choices that training made."""
    about, scores = model.about, model.about["validation"]
    name = about["config"]["model"]["name"]
    titles = {"model": name, "constant": "constant answer", "tfidf": "TF-IDF"}
    kind = "held-out" if scores["held_out"] else "training"
    yield f"Validation on {scores['texts']:,} {kind} texts, of the labelled texts' length:"
    header = ["", *(_METRICS.get(metric, metric) for metric in scores["model"])]
    yield table(header, [[title, *scores[key].values()] for key, title in titles.items()])
    yield ""
    if "views" in about:
        yield f"Views: {', '.join(f'{view} {part:.0%}' for view, part in about['views'].items())}"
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


def _calibration(model: TrainedModel, splits: Splits) -> Iterator[str]:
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
    elif "pool_shares" in model.about:
        yield f"Predicted for the unlabelled texts: {listed(model.about['pool_shares'])}"
        if not model.multi_label:
            yield "  If you know their true shares, give them as --config.model.target_shares."
