"""Short runs that show small BERT learning. Run nothing beside it.

python experiments/encoder_checks.py
"""

from pathlib import Path
from typing import Any

from cells import Table, cost, print_table, run
from encoder_paper import tfidf_accuracy

_LOSSES = ("mlm_loss", "unigram_loss", "mlm_loss_at_mask", "unigram_loss_at_mask")
STEPS = {0: 1000, 1: 1500}  # About the same time without and with a conv-pool layer.


def pretrain(layers: int) -> tuple[dict[str, Any], Path]:
    overrides = {"model.conv_pool_layers": layers, "train.steps": STEPS[layers]}
    return run("pretrain_small_bert", overrides)


def pretraining(layers: int) -> dict[str, float]:
    results, folder = pretrain(layers)
    names = ("steps", "tokens_per_second", *_LOSSES, "next_sentence_accuracy")
    return {name: results[name] for name in names} | cost(folder)


def fine_tuning(data: str) -> dict[str, float]:
    overrides = {"data.name": data, "data.max_length": 128, "data.test_texts": 1000}
    overrides["model.pretrained"] = str(pretrain(layers=1)[1])
    results, folder = run("finetune_small_bert", overrides)
    scored = results["truncation"]["scored"]
    return {
        "accuracy": results["accuracy"],
        "constant": results["constant"]["accuracy"],
        "tfidf": tfidf_accuracy(results),
        "share_of_tokens_cut": scored["tokens_cut"] / scored["tokens"],
        **cost(folder),
    }


def main() -> None:
    table = Table("encoder_checks")
    for title, measure, choices in [
        ("Pretraining, conv-pool layers", pretraining, [1, 0]),
        ("Fine-tuning with the encoder", fine_tuning, ["stackoverflow"]),
    ]:
        cells = {choice: table.cell(measure, choice) for choice in choices}
        print_table([title, *cells[choices[0]]], [[k, *x.values()] for k, x in cells.items()])


if __name__ == "__main__":
    main()
