"""Which subword table to start from: a CNN's source validation accuracy, and download size.

python experiments/choose_vectors.py
"""

from cells import Table, print_table, run

from lengthxfer.pretrained.hub import model_file

ENGLISH = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
]
MULTILINGUAL = [
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base",
]


def measure(data: str, vectors: str) -> dict[str, float]:
    overrides = {"model.name": "cnn", "model.vectors": vectors, "data.score_on": "dev"}
    results, _ = run(data, overrides | {"train.folds": 3})
    size = 0 if vectors == "random" else model_file(vectors, "model.safetensors").stat().st_size
    return {"validation_accuracy": results["validation_accuracy"], "megabytes": round(size / 1e6)}


def main() -> None:
    table = Table("choose_vectors")
    for sets, candidates in (["mov_en", "res_en"], ENGLISH), (["mov_ko"], MULTILINGUAL):
        rows = []
        for vectors in ["random", *candidates]:
            cells = [table.cell(measure, data, vectors) for data in sets]
            rows.append(
                [vectors, cells[0]["megabytes"], *(x["validation_accuracy"] for x in cells)]
            )
        print_table(["Vectors", "MB", *map(str.upper, sets)], rows)


if __name__ == "__main__":
    main()
