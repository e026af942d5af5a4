"""A run's results as the short table that the command prints."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lengthxfer.terminal import table

_METRICS = {"accuracy": "accuracy", "auc": "AUC", "rmse": "RMSE"}
Results = Mapping[str, Any]


def summarise(results: Results) -> str:
    lines = {"transfer": _transfer, "classify": _classify, "pretrain": _pretrain}
    return "\n".join([*lines[results["config"]["task"]](results), *_speed(results)])


def _speed(results: Results) -> list[str]:
    if not results.get("mfu"):  # A linear model takes no steps.
        return []
    return [
        f"Speed: {results['tokens_per_second']:,.0f} tokens/s, {results['mfu']:.1%} of the "
        f"devices' peak operations, {results['input_wait_share']:.1%} of the time waiting for input"
    ]


def _transfer(results: Results) -> list[str]:
    data, count = results["config"]["data"], len(results["folds"])
    is_balanced = results["config"]["train"].get("balance_classes")
    sets = " to ".join(dict.fromkeys([data["name"], data["target"] or data["name"]]))
    lines = [
        f"{sets}, {data['direction'].replace('_', ' ')}, {data['labels']} labels, scored on "
        f"{data['score_on']}, {count} {'fold' if count == 1 else 'folds'}",
        *_scores(results),
        f"{'Balanced accuracy' if is_balanced else 'Accuracy'} on held-out source texts: "
        f"{results['validation_accuracy']:.3f}",
    ]
    if data["name"] == "demo":
        lines.append("The demo reviews are model-written: this shows the code at work, no more.")
    return lines


def _classify(results: Results) -> list[str]:
    data = results["config"]["data"]
    lines = [
        f"{results['data']['description']}, scored on {data['score_on']}",
        *_scores(results),
        f"Accuracy on the validation texts: {results['validation_accuracy']:.3f}",
    ]
    if source := results["initialised_from"]:
        lines.append(f"Initialised from: {source}")
    for split, cut in results["truncation"].items():
        lines.append(
            f"Cut to {data['max_length']} tokens: {cut['texts_cut']} of {cut['texts']} {split} "
            f"texts, losing {cut['tokens_cut']} of {cut['tokens']} tokens "
            f"(at most {cut['longest_cut']} from one)"
            if cut["texts_cut"]
            else f"Every {split} text fits in {data['max_length']} tokens"
        )
    return lines


def _pretrain(results: Results) -> list[str]:
    if "variance_lost" in results:
        return [
            f"Healed on {results['tokens']:,} tokens. The share of the original's variance that is "
            f"lost, on held-out rows: {results['variance_lost']:.3f} of their mean states, and "
            f"{results['states_variance_lost']:.3f} of single states."
        ]
    layers = results["architecture"]["conv_pool_layers"]
    is_modern = results["architecture"].get("architecture") == "modern"
    accuracy = results.get("next_sentence_accuracy")
    losses = [
        [title, results[f"{name}_loss"], results[f"{name}_loss_at_mask"]]
        for title, name in [("masked LM", "mlm"), ("unigram baseline", "unigram")]
    ]
    return [
        f"{'Modern ' if is_modern else ''}"
        f"BERT with {layers} conv-pool {'layer' if layers == 1 else 'layers'} and "
        f"{results['parameters']:,} parameters: {results['steps']} steps, {results['tokens']:,} "
        "tokens",
        "",
        table(["Held-out loss", "predicted tokens", "[MASK] alone"], losses, align="left"),
        *([] if accuracy is None else ["", f"Next-sentence accuracy: {accuracy:.3f}"]),
    ]


def _scores(results: Results) -> list[str]:
    metrics = [name for name in _METRICS if name in results]

    def row(title: str, scores: Results, spread: Results) -> list[str]:
        cells = [
            (f"{scores[name]:.3f}" if name in scores else "-")
            + (f" +/- {spread[name]:.3f}" if name in spread else "")
            for name in metrics
        ]
        return [title, *cells]

    def shares(kind: str) -> str:
        mean = np.mean([fold[f"{kind}_shares"] for fold in results["folds"]], axis=0)
        return " / ".join(f"{share:.2f}" for share in mean)

    def mean_row(title: str, found: Sequence[Results | None]) -> list[list[str]]:
        folds = [each for each in found if each]
        means = {name: np.mean([x[name] for x in folds]) for name in metrics if folds}
        return [row(title, means, {})] if folds else []

    compared = [fold.get("compared", {}) for fold in results["folds"]]
    config = results["config"]
    is_transfer_bert = config["task"] == "transfer" and config["model"]["pretrained"]
    published = f"published{' LeTraNets' if is_transfer_bert else ''}, chosen on test data"
    rows = [
        row(config["model"]["name"], results, results["spread"]),
        *mean_row("  before calibration", [fold.get("uncalibrated") for fold in results["folds"]]),
        *mean_row("  with unlabelled texts", [each.get("calibrated") for each in compared]),
        *mean_row("TF-IDF", [each.get("tfidf") for each in compared]),
        row("best constant answer", results["constant"], {}),
        *([row(published, results["published"], {})] if results.get("published") else []),
    ]
    return [
        "",
        table(["", *(_METRICS[name] for name in metrics)], rows, align="left"),
        "",
        f"Class shares: predicted {shares('predicted')}, true {shares('true')}",
    ]
