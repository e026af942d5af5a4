"""The papers' data sets: where their files are, and how they read.

The review sets are those of Amplayo, Lim and Hwang (2019), and the text sets Marzban and Crick's.
"""

import dataclasses
import functools
import logging
import re
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from lengthxfer.data.files import RecordFile
from lengthxfer.data.files.sources import reporting_damage, text_lines
from lengthxfer.data.raw_files import RawFile
from lengthxfer.data.read_options import ReadOptions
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
Rows = Iterator[tuple[str, str]]  # Texts with the names of their classes.
_log = logging.getLogger(__name__)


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


def _read_archive(members: str, decode: Callable[[bytes], str], path: Path, split: str) -> Rows:
    """`members` matches the files of a split, and captures their class."""
    pattern = re.compile(rf"(?:^|/){members.format(split=split)}$")
    with reporting_damage(path), tarfile.open(path) as archive:
        found = {
            member.name: (decode(file.read()), match[1])
            for member in archive
            if (match := pattern.search(member.name)) and (file := archive.extractfile(member))
        }
    return (found[name] for name in sorted(found))  # However the archive was packed.


def _imdb_review(content: bytes) -> str:
    return content.decode().replace("<br />", "\n")


def _subject_and_body(content: bytes) -> str:
    """Returns a post without its other headers, whose senders and hosts give the group away."""
    headers, _, body = content.decode("latin-1").replace("\r\n", "\n").partition("\n\n")
    subject = re.search(r"^Subject:(.*(?:\n[ \t].*)*)", headers, re.MULTILINE)
    return f"{subject[1].strip() if subject else ''}\n\n{body}"


def _read_table(text_column: str, label_column: str, path: Path, split: str) -> Rows:
    """Reads all rows of a set that has no splits of its own."""
    options = ReadOptions(text_column, label_column)
    file = RecordFile(str(path), options, labelled=True)
    yield from ((record.text, str(record.label)) for record in file)
    _log.info("%s", "\n".join(file.reading.summary()))


@dataclasses.dataclass(frozen=True)
class Variant:
    description: str
    file: RawFile
    read: Callable[[Path, str], Rows]
    splits: tuple[str, ...] = ("train", "test")


@dataclasses.dataclass(frozen=True)
class TextSet:
    variants: dict[str, Variant]
    min_words: int = 0  # The paper's filter.
    ratings: bool = False

    def choose(self, name: str) -> str:
        """Returns the named variant, or else the first: the one that our figures are for."""
        return name or next(iter(self.variants))


_read_kindle = functools.partial(_read_table, "reviewText", "overall")

_IMDB = Variant(
    "IMDb (Maas et al., 2011)",
    RawFile(
        "imdb/aclImdb_v1.tar.gz",
        "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
        "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
    ),
    functools.partial(_read_archive, r"{split}/(pos|neg)/\d+_\d+\.txt", _imdb_review),
)
_NEWSGROUPS = Variant(
    "20 Newsgroups by date, subject and body",
    RawFile(
        "newsgroups/20news-bydate.tar.gz",
        "https://ndownloader.figshare.com/files/5975967",
        "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
    ),
    functools.partial(_read_archive, r"20news-bydate-{split}/([^/]+)/\d+", _subject_and_body),
)
_FOUR_TAGS = Variant(
    "Stack Overflow, TensorFlow's 4-tag set (the paper's has 20 tags)",
    RawFile(
        "stackoverflow/stack_overflow_16k.tar.gz",
        # Only the owner of a domain can have a bucket of its name.
        "https://storage.googleapis.com/download.tensorflow.org/data/stack_overflow_16k.tar.gz",
    ),
    functools.partial(_read_archive, r"{split}/([^/]+)/\d+\.txt", bytes.decode),
)
_TWENTY_TAGS = Variant(
    "Stack Overflow, 20 tags",
    # Its bucket is gone, and anyone could now take the name.
    RawFile("stackoverflow/stack-overflow-data.csv"),
    functools.partial(_read_table, "post", "tags"),
    splits=("train",),
)
_KINDLE = {
    "2014_sample": Variant(
        "Kindle reviews, a 0.5% sample of the 2014 5-core set",
        RawFile("kindle/kindle_5core_2014_sample.csv.gz"),
        _read_kindle,
        splits=("train",),
    ),
    "2014_full": Variant(
        "Kindle reviews, the whole 2014 5-core set",
        RawFile(
            "kindle/reviews_Kindle_Store_5.json.gz",
            "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/"
            "reviews_Kindle_Store_5.json.gz",
        ),
        _read_kindle,
        splits=("train",),
    ),
    "2018_sample": Variant(
        "Kindle reviews, 1,000 for each star from the 2018 set",
        RawFile("kindle/kindle_2018_balanced_sample.csv.gz"),
        _read_kindle,
        splits=("train",),
    ),
}

TEXT_SETS = {
    "imdb": TextSet({"full": _IMDB}),
    "newsgroups": TextSet({"bydate": _NEWSGROUPS}, min_words=128),
    "stackoverflow": TextSet({"4_tags": _FOUR_TAGS, "20_tags": _TWENTY_TAGS}, min_words=128),
    "kindle": TextSet(_KINDLE, ratings=True),
}
