"""Random texts in the layouts of MOV_EN, IMDb and a corpus, for checks without a network.

Their words follow Zipf's law, and their lengths are about those of the real sets.
"""

import io
import tarfile
from pathlib import Path

import numpy as np

_WORDS = 20_000


def write_data(folder: Path) -> None:
    """Writes a folder for `LENGTHXFER_DATA`, with a pretraining corpus in its `corpus/`."""
    random = np.random.default_rng(0)

    def text(sentences: int) -> str:
        ranks = (_WORDS ** random.random((sentences, 30))).astype(int)
        rows = (row[: random.integers(8, 30)] for row in ranks)
        return " ".join(" ".join([*map(_word, row), "."]) for row in rows)

    (folder / "clt/movies").mkdir(parents=True)
    for split in "short_train", "short_test", "short_unlabeled", "long_train", "long_test":
        sizes = [1] * 800 if "short" in split else random.integers(10, 50, 800)
        lines = (f"{text(size)}\t\t{i % 2}\t\t{i % 2}\n" for i, size in enumerate(sizes))
        (folder / f"clt/movies/{split}.dat").write_text("".join(lines))

    (folder / "imdb").mkdir()
    with tarfile.open(folder / "imdb/aclImdb_v1.tar.gz", "w:gz") as archive:
        for index in range(1200):
            split, label = "train" if index < 1100 else "test", ("neg", "pos")[index % 2]
            content = text(random.integers(10, 13)).encode()
            member = tarfile.TarInfo(f"aclImdb/{split}/{label}/{index}_5.txt")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))

    (folder / "corpus").mkdir()
    for index in range(4):
        (folder / f"corpus/{index}.txt").write_text("\n\n".join(text(5) for _ in range(1000)))


def _word(rank: int) -> str:
    return "".join("bdfgklmnst"[int(digit)] + "a" for digit in str(rank))
