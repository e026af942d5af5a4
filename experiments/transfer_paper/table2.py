"""Table 2: the sizes of the three review sets.

python -m experiments.transfer_paper.table2
"""

import statistics

from experiments.common import script
from experiments.common.tables import print_table
from experiments.common.training import cached
from experiments.transfer_paper.paper import SETS
from lengthxfer.text.segments import Segmenter

# Unlabelled texts, and words in a text.
PUBLISHED = {
    "mov_en": {"short": (8000, 22), "long": (8000, 372)},
    "res_en": {"short": (8000, 22), "long": (8000, 249)},
    "mov_ko": {"short": (4000, 12), "long": (0, 57)},
}


@cached("set_sizes")
def measure(name: str, length: str) -> dict[str, float]:
    from lengthxfer.data.builder import CrossLengthReviews  # TFDS is slow to import.

    reviews, segmenter = CrossLengthReviews(name), Segmenter(pretokenised=True)
    train, test = (reviews.reviews(f"{length}_{split}") for split in ("train", "test"))
    pool = reviews.unlabelled(length)
    return {
        "train": len(train),
        "test": len(test),
        "unlabelled": 0 if pool == [x.text for x in train] else len(pool),
        "words": statistics.fmean(len(x.text.split()) for x in train + test),
        "segments": statistics.fmean(len(segmenter.spans(x.text)) for x in train + test),
        "positive": statistics.fmean(x.polarity for x in train + test),
    }


def main() -> None:
    script.parser().parse_args()
    rows = []
    for name in SETS:
        for length, (unlabelled, words) in PUBLISHED[name].items():
            x = measure(name, length)
            sizes = x["train"], x["test"], f"{x['unlabelled']} ({unlabelled})"
            shape = f"{x['words']:.0f} ({words})", f"{x['segments']:.1f}", f"{x['positive']:.0%}"
            rows.append([f"{name.upper()} {length}", *sizes, *shape])
    print_table(["", "Train", "Test", "Unlabelled", "Words", "Segments", "Positive"], rows)


if __name__ == "__main__":
    script.start(main)
