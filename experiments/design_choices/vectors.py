"""Which subword table to start from: a CNN's source validation accuracy, and download size.

python -m experiments.design_choices.vectors
"""

from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config, paper_recipe
from experiments.common.tables import print_table
from experiments.common.training import cached, run
from lengthxfer.pretrained.hub import model_file

CNN = {"model.name": "cnn", "data.score_on": "dev", "train.folds": 3}
SETS = {"English": ["mov_en", "res_en"], "Multilingual": ["mov_ko"]}
CANDIDATES = {
    "English": [
        "sentence-transformers/all-MiniLM-L6-v2",
        "intfloat/e5-small-v2",
        "distilbert/distilbert-base-uncased",
        "FacebookAI/roberta-base",
    ],
    "Multilingual": [
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "FacebookAI/xlm-roberta-base",
    ],
}


@cached("vectors")
def measure(config: ConfigDict) -> dict[str, float]:
    accuracy, vectors = run(config)["validation_accuracy"], config.model.vectors
    size = 0 if vectors == "random" else model_file(vectors, "model.safetensors").stat().st_size
    return {"validation_accuracy": accuracy, "megabytes": round(size / 1e6)}


def main() -> None:
    script.parser().parse_args()
    for language, sets in SETS.items():
        rows = []
        for vectors in ["random", *CANDIDATES[language]]:
            shared = CNN | {"model.vectors": vectors}
            found = [measure(make_config(paper_recipe(name) | shared)) for name in sets]
            accuracies = [each["validation_accuracy"] for each in found]
            rows.append([vectors.split("/")[-1], f"{found[0]['megabytes']:,}", *accuracies])
        print_table([f"{language} vectors", "Download, MB", *map(str.upper, sets)], rows)


if __name__ == "__main__":
    script.start(main)
