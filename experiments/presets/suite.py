"""Seven sets with short and long texts, which make fourteen transfer tasks.

Outside the benchmark, an item has both a short and a long text, such as a title and its article.
An item gives its short text to training, or its long one, or is kept for test. As in the benchmark,
the target length's training texts are the unlabelled pool, and dev takes half of them from it.
"""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas

from experiments.common.configs import make_config
from experiments.transfer_paper.paper import DIRECTIONS
from experiments.transfer_paper.paper import SETS as BENCHMARK
from lengthxfer.data.builder import CrossLengthReviews, LabelledTextSet
from lengthxfer.data.named_sets import TEXT_SETS
from lengthxfer.data.raw_files import RawFile
from lengthxfer.data.splits import LabelledTexts
from lengthxfer.tasks import transfer
from lengthxfer.text.segments import Segmenter

# Each part's most items. A smaller set is shared out in the same proportions.
_PARTS = {"short": 1200, "long": 1200, "test": 400}
_NEWSGROUPS = (
    *("comp.graphics", "misc.forsale", "rec.autos", "rec.sport.hockey"),
    *("sci.med", "sci.space", "soc.religion.christian", "talk.politics.guns"),
)
_REUTERS_TOPICS, _REUTERS_LABELS = 8, 20
_MOST_WORDS = 1000  # A few posts hold whole files.


class Task(NamedTuple):
    """The pool's labels serve only to draw pools with other class shares. No system sees them."""

    labelled: LabelledTexts
    pool: LabelledTexts
    scored: LabelledTexts


def _newsgroups() -> pandas.DataFrame:
    posts = LabelledTextSet(TEXT_SETS["newsgroups"].variants["bydate"])
    rows = [
        (*text.partition("\n\n")[::2], label)
        for split in ("train", "test")
        for text, label in posts.rows(split)
        if label in _NEWSGROUPS
    ]
    items = pandas.DataFrame(rows, columns=["short", "long", "label"])
    # A thread then has one subject, and so only its first post stays.
    return items.assign(short=items.short.str.replace(r"(?i)^(\s*re:)+\s*", "", regex=True))


def _stories() -> pandas.DataFrame:
    return pandas.read_json(RawFile("reuters/reuters21578.jsonl.gz").locate(), lines=True)


def _reuters_topics() -> pandas.DataFrame:
    """Each story with a row of 0 and 1, for the commonest topics."""
    stories = _stories()
    topics = stories.topics.explode().value_counts().index[:_REUTERS_LABELS]
    rows = stories.topics.map(lambda own: [int(topic in own) for topic in topics])
    return _items(stories.title, stories.body, rows)[rows.map(any)]


def _reuters() -> pandas.DataFrame:
    stories = _stories()
    stories = stories[stories.topics.str.len() == 1]
    items = _items(stories.title, stories.body, stories.topics.str[0])
    return items[items.label.isin(items.label.value_counts().index[:_REUTERS_TOPICS])]


def _masakhanews() -> pandas.DataFrame:
    articles = pandas.read_csv(RawFile("masakhanews/masakhanews_fra.csv.gz").locate())
    return _items(articles.title, articles.body, articles.label)


def _kindle() -> pandas.DataFrame:
    items = _kindle_stars()
    return items.assign(label=items.label == 5)


def _kindle_rare() -> pandas.DataFrame:
    items = _kindle_stars()
    return items.assign(label=(items.label <= 2).astype(int))


def _kindle_stars() -> pandas.DataFrame:
    reviews = pandas.read_csv(TEXT_SETS["kindle"].variants["2014_sample"].file.locate())
    return _items(reviews.summary, reviews.reviewText, reviews.overall)


def _items(short: pandas.Series, long: pandas.Series, label: pandas.Series) -> pandas.DataFrame:
    return pandas.DataFrame({"short": short, "long": long, "label": label})


_PAIRED: dict[str, Callable[[], pandas.DataFrame]] = {
    "kindle": _kindle,
    "newsgroups": _newsgroups,
    "reuters": _reuters,
    "masakhanews": _masakhanews,
}
_OTHER_KINDS = {
    "kindle_stars": _kindle_stars,
    "kindle_rare": _kindle_rare,
    "reuters_topics": _reuters_topics,
}
SETS = (*BENCHMARK, *_PAIRED)
TITLES = (*map(str.upper, BENCHMARK), "Kindle", "Newsgroups", "Reuters", "MasakhaNEWS")
NOT_ENGLISH = ("mov_ko", "masakhanews")
UNEVEN = {"kindle_stars": "Kindle's five stars", "kindle_rare": "Kindle, at most two stars"}
# Plain words for each set's classes, in their order.
NAMES = dict.fromkeys([*BENCHMARK, "kindle"], ("negative", "positive")) | {
    "newsgroups": (
        *("computer graphics", "for sale", "cars", "hockey"),
        *("medicine", "space", "Christianity", "guns"),
    ),
    "reuters": (
        *("acquisitions", "crude oil", "earnings", "interest rates"),
        *("foreign exchange", "shipping", "sugar", "trade"),
    ),
    "masakhanews": ("business", "health", "politics", "sports", "technology"),
}
TOPICS = ("newsgroups", "reuters", "masakhanews")
SHARES = (0.1, 0.25, 0.75, 0.9)
TASKS = [(name, direction) for name in SETS for direction in DIRECTIONS]


@functools.cache
def load(name: str, direction: str, part: str) -> Task:
    """Returns a task whose scored texts are the `part` "dev" or "test"."""
    if name in BENCHMARK:
        return _benchmark(name, direction, part)
    source, target = direction.split("_to_")
    parts = _parts(name)

    def texts(part: str, length: str) -> LabelledTexts:
        return LabelledTexts(parts[part][length].tolist(), np.array(parts[part].label.tolist()))

    pool = texts(target, target)
    scored = texts("test", target) if part == "test" else pool.take(range(0, len(pool.texts), 2))
    return Task(texts(source, source), pool.without(scored.texts), scored)


def segmenter(name: str) -> Segmenter:
    return Segmenter(pretokenised=name in BENCHMARK)


def draw(texts: LabelledTexts, count: int, seed: int) -> LabelledTexts:
    return texts.take(np.random.default_rng(seed).permutation(len(texts.texts))[:count])


def even_draw(texts: LabelledTexts, count: int, seed: int) -> LabelledTexts:
    """Draws as many texts of each class."""
    shuffled = draw(texts, len(texts.texts), seed)
    classes = np.unique(texts.labels)
    return shuffled.take(
        np.concatenate([np.flatnonzero(shuffled.labels == x)[:count] for x in classes])
    )


def thinned(pool: LabelledTexts, share: float | None) -> LabelledTexts:
    """Keeps as many texts as allow the varied class to have this share. None keeps all."""
    if share is None:
        return pool
    shuffled = draw(pool, len(pool.texts), seed=0)
    inside, outside = (np.flatnonzero(_is_varied(shuffled.labels) == x) for x in (True, False))
    size = min(len(inside) / share, len(outside) / (1 - share))
    return shuffled.take([*inside[: round(size * share)], *outside[: round(size * (1 - share))]])


def at_share(is_right: np.ndarray, task: Task, share: float | None) -> float:
    """Returns the scored texts' accuracy, weighted so that the varied class has this share."""
    if share is None:
        return is_right.mean()
    is_varied = _is_varied(task.scored.labels)
    return share * is_right[is_varied].mean() + (1 - share) * is_right[~is_varied].mean()


def _is_varied(labels: np.ndarray) -> np.ndarray:
    """The class whose share is varied is the positive one, or else the first topic."""
    return labels == (labels.max() == 1)


@functools.cache
def _parts(name: str) -> dict[str, pandas.DataFrame]:
    items = (_PAIRED | _OTHER_KINDS)[name]().dropna()
    first_words = re.compile(rf"(?:\s*\S+){{0,{_MOST_WORDS}}}")
    for length in "short", "long":
        items[length] = [first_words.match(text)[0].strip() for text in items[length]]
        items = items[(items[length] != "") & ~items[length].str.lower().duplicated()]
    if name in _PAIRED:
        items = items.assign(label=pandas.factorize(items.label, sort=True)[0])
    items = items.sample(frac=1, random_state=0)
    ends = np.cumsum(list(_PARTS.values()))
    ends = ends * min(len(items), ends[-1]) // ends[-1]
    return {part: items[a:b] for part, a, b in zip(_PARTS, [0, *ends], ends, strict=False)}


def _benchmark(name: str, direction: str, part: str) -> Task:
    """The pool is the target's training split, less what is scored."""
    row = {"config": name, "data.direction": direction, "data.score_on": part}
    data = transfer.load_data(make_config(row))
    reviews = CrossLengthReviews(name).reviews(f"{direction.split('_to_')[1]}_train")
    pool = LabelledTexts([x.text for x in reviews], np.array([x.polarity for x in reviews]))
    return Task(data.splits.labelled, pool.without(data.scored.texts), data.scored)
