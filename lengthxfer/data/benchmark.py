"""The review sets of Amplayo, Lim and Hwang (2019): where they are, and their file format."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lengthxfer.data.files.sources import text_lines
from lengthxfer.data.raw_files import RawFile
from lengthxfer.errors import UserError
from lengthxfer.text.words import normalise

UNLABELLED = -1
UPSTREAM = (
    "https://raw.githubusercontent.com/rktamplayo/LeTraNets/"
    "37e6e2a3950910448f1c46df05ec583a35ab618b/data"
)
_CHECKSUMS = {
    "movies": {
        "long_test": "f5df764447c514b3444f11e92e81d9dd3818ec016f9f6c19d1ec326d2101a616",
        "long_train": "a3e66ac4294c5c92a0e3408d2288c3da2e61be700e5281cff752f9ac992eabc4",
        "short_test": "96ee69154c47004e08e7e7b01c1dc34b745ad16bbc0708b4d14560be284c3a86",
        "short_train": "4272f5ca186392ae9e9e79b0c0fac0c042388c996e4f89d0fc5002f9e2302a43",
        "short_unlabeled": "b473bd40389a7712b19fa48062440644c50eea9005eb6f81e91066276fc3d4c5",
    },
    "restaurants": {
        "long_test": "cef89bc5a69596b735e5c1c818be56859289ca8be87c0af70a6d4f609a0fb0a1",
        "long_train": "22fd3c2fad2c359eab6d74f0b245ab1298201eedbea70b80934cde4254acbe1d",
        "short_test": "425588be6d9e4a3f5e5545e76994a90f42853825220cad194244e68e77d4588d",
        "short_train": "2ac848b131e57d55511eb2c2aee9c96d3e265fbf459e84119030604ad4e18e2f",
        "short_unlabeled": "aacc60df6d5958a776dca4c0d87a744a14ce78f7d319d9f68ee0b75ebba30cb2",
    },
    "naver": {
        "long_test": "9cdcac2e3a24f7099e0a58931bb3251a089bddbfcc78bb5a45120ec107970cdb",
        "long_train": "d50a3271b4cf8be87f7690e1bd57f98175745dcecba15ebbe46e782b1c18d324",
        "short_test": "c026888467811fcbefadfbd80d1996e39db63560cd60421ac23a9610da6cbfe6",
        "short_train": "be6cd5773bd659e326ad27893d65aef7296d7803a7644e065b415ccaf2328ef6",
        "short_unlabeled": "080fcc26d7f7254727f92897342b52d5238e9a66002fb589f795a07dd3cb9f47",
    },
}
_DEMO_FOLDER = Path(__file__).parent / "demo"


@dataclasses.dataclass(frozen=True)
class ReviewSet:
    folder: str | None  # Upstream and under `clt/`; None for the bundled demo.
    has_ratings: bool  # From 1 to 5, on both lengths.
    is_english: bool = True

    def locate_files(self) -> dict[str, Path]:
        """The file of each split, downloaded if need be."""
        if self.folder is None:
            return {path.stem: path for path in sorted(_DEMO_FOLDER.glob("*.dat"))}
        files = {}
        for split, sha256 in _CHECKSUMS[self.folder].items():
            path = f"{self.folder}/{split}.dat"
            files[split] = RawFile(f"clt/{path}", f"{UPSTREAM}/{path}", sha256).locate()
        return files


REVIEW_SETS = {
    "mov_en": ReviewSet("movies", has_ratings=False),
    "res_en": ReviewSet("restaurants", has_ratings=True),
    "mov_ko": ReviewSet("naver", has_ratings=True, is_english=False),
    "demo": ReviewSet(None, has_ratings=True),
}


class Review(NamedTuple):
    text: str
    polarity: int  # 0 negative, 1 positive, or UNLABELLED.
    fine: int  # The rating less one, or UNLABELLED.


def read_reviews(path: Path, *, labelled: bool, has_ratings: bool) -> Iterator[Review]:
    """Reads lines of `text TAB TAB rating TAB TAB polarity`, passing over blank ones.

    The unlabelled files carry true labels too, which must never be read.
    """
    with path.open("rb") as file:
        lines = [(number, line) for number, line in text_lines(file, path) if line.strip()]
    if not lines:
        raise UserError(f"{path} holds no reviews")
    for number, line in lines:
        text, *labels = (field.strip() for field in line.rstrip().rsplit("\t\t", 2))
        text = normalise(text)
        if not labelled:
            yield Review(text, UNLABELLED, UNLABELLED)
        elif problem := _find_problem(text, labels, has_ratings):
            raise UserError(f"{path}, line {number}: {problem}")
        else:
            yield Review(text, int(labels[1]), int(labels[0]) - 1 if has_ratings else UNLABELLED)


def _find_problem(text: str, labels: list[str], has_ratings: bool) -> str | None:
    if len(labels) != 2 or not text:
        return "expected a text, two tabs, a rating, two tabs and a polarity"
    if has_ratings and labels[0] not in ("1", "2", "3", "4", "5"):
        return f"the rating must be from 1 to 5, not {labels[0]!r}"
    if labels[1] not in ("0", "1"):
        return f"the polarity must be 0 or 1, not {labels[1]!r}"
    return None
