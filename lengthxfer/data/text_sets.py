"""The classification sets of Marzban and Crick: where they are, and how their files read."""

import dataclasses
import functools
import logging
import re
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

from lengthxfer.data.files import RecordFile
from lengthxfer.data.files.reading import ReadOptions
from lengthxfer.data.files.sources import reporting_damage
from lengthxfer.data.raw_files import RawFile

Rows = Iterator[tuple[str, str]]  # Texts with the names of their classes.
_log = logging.getLogger(__name__)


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
