"""A pretraining's corpus: its tokens on every host, and a classify task's own texts as one.

The leader makes the tokens, and the workdir passes them on.
"""

import logging
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from lengthxfer.data.corpus import SPLITS, Corpus
from lengthxfer.data.task_splits import load_holdout_data
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.errors import UserError
from lengthxfer.fitting.run_record import CONFIG, RunRecord
from lengthxfer.keys import TASK_CORPUS
from lengthxfer.methods import bert
from lengthxfer.pretrained import Pretrained, stored
from lengthxfer.pretrained.stored import TOKENIZER
from lengthxfer.storage import atomic_file, cache_folder, fingerprint, folder_path, is_remote
from lengthxfer.text.subwords import parse_tokenizer
from lengthxfer.training import hosts

_POLL_SECONDS, _LONGEST_LAG_SECONDS = 0.25, 120
_COPY_BYTES = 1 << 24
_log = logging.getLogger(__name__)


class CorpusTokens:
    """Only the leading process opens the corpus. All processes must make these calls together."""

    def __init__(self, config: ConfigDict, source: Pretrained | None, workdir: epath.Path) -> None:
        """Takes the corpus's checksums, and writes nothing to the workdir."""
        self._config, self._source, self._workdir = config, source, workdir
        self._shared = workdir / "tokens"
        self.checksums: dict[str, str] = hosts.on_leader_patiently(self._open)

    def load(self) -> tuple[Tokenizer, str, list[TokenStream]]:
        """Returns the tokeniser, its file's content, and the training and held-out tokens."""
        content, names = hosts.on_leader_patiently(self._publish)
        paths = [cache_folder() / "tokens" / name for name in names]
        with hosts.without_time_limit():
            for path in paths:
                deadline = time.monotonic() + _LONGEST_LAG_SECONDS  # A shared folder may lag.
                while not self._fetch(path):
                    if time.monotonic() > deadline:
                        raise UserError(f"this host can't see {self._shared}; all must share it")
                    time.sleep(_POLL_SECONDS)
        return self._parse(content), content, [TokenStream(path) for path in paths]

    def _open(self) -> dict[str, str]:
        data = self._config.data
        texts = task_texts(data.to_dict()) if data.name.startswith(TASK_CORPUS) else ()
        self._corpus = Corpus(data.name, data.read, texts)
        # A workdir belongs to its files for good, so a bad corpus must show before it is claimed.
        if not (self._workdir / CONFIG).exists():
            self._tokenise()
        return self._corpus.checksums

    def _tokenise(self) -> tuple[str, list[TokenStream]]:
        """Fills the leader's cache: from the workdir if that has the tokens, else from the text."""
        corpus, length = self._corpus, self._config.data.length
        content = bert.tokenizer_file(
            self._config, self._source, self._workdir, corpus.sample(), corpus.key
        )
        tokenizer, streams = self._parse(content), []
        with_ends = self._config.data.separate_documents and not self._config.train.next_sentence
        for split in SPLITS:
            key = [corpus.key, split, *["with ends"] * with_ends]
            if not self._fetch(TokenStream.cache_path(tokenizer, key)):
                _log.info("Tokenising the corpus's %s split", split)
            passages = corpus.passages(split, with_ends=with_ends)
            streams.append(TokenStream.cached(passages, tokenizer, key))
        if min(stream.length for stream in streams) < length:
            raise UserError(
                f"the corpus has {streams[0].length} training and {streams[1].length} held-out "
                f"tokens; each needs at least data.length={length}"
            )
        return content, streams

    def _publish(self) -> tuple[str, list[str]]:
        """Puts the tokeniser in the workdir, and the tokens too if another machine may read it."""
        content, streams = self._tokenise()
        if not (self._workdir / TOKENIZER).exists():
            with atomic_file(self._workdir / TOKENIZER) as file:
                file.write(content.encode())
        is_shared = jax.process_count() > 1 or is_remote(self._workdir)
        for path in (stream.path for stream in streams if is_shared):
            if not (self._shared / path.name).exists():
                self._shared.mkdir(exist_ok=True)
                # Not `atomic_file`, which uploads from memory.
                partial = self._shared / f"{path.name}.partial"
                with path.open("rb") as source, partial.open("wb") as copy:
                    shutil.copyfileobj(source, copy, _COPY_BYTES)
                partial.replace(self._shared / path.name)
        return content, [stream.path.name for stream in streams]

    def _fetch(self, path: Path) -> bool:
        """Copies a file that the cache lacks from the workdir. Tells whether the cache has it."""
        if not path.exists() and (self._shared / path.name).exists():
            with (self._shared / path.name).open("rb") as source, atomic_file(path) as copy:
                shutil.copyfileobj(source, copy, _COPY_BYTES)
        return path.exists()

    def _parse(self, content: str) -> Tokenizer:
        return parse_tokenizer(content.encode(), self._workdir / TOKENIZER)


def task_texts(data: Mapping[str, Any]) -> list[str]:
    """Returns the training and validation texts that a pretraining's `data` keys name."""
    options = {key: data[key] for key in ("variant", "min_words", "read")}
    task = load_holdout_data(data["name"].removeprefix(TASK_CORPUS), **options)
    # Files often come sorted by class, and a row that spans two texts would then learn of labels.
    return sorted(set(task.splits.labelled.texts), key=fingerprint)


def refuse_pretraining_on(scored: Sequence[str], data_name: str, pretrained: str) -> None:
    """Refuses weights that were pretrained on test texts, under another split of the same data."""
    for name, data in _pretrainings(pretrained):
        kind, _, source = data["name"].partition(TASK_CORPUS)
        is_same = not kind and _resolved(source) == _resolved(data_name)
        if is_same and (seen := set(scored).intersection(task_texts(data))):
            raise UserError(
                f"{name} was pretrained on {len(seen)} of this run's test texts; give both runs "
                "the same data.variant, data.min_words and data.read"
            )


def _pretrainings(name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields a pretraining's workdir with its `data` keys, and then those that it continued."""
    visited = {""}
    while name not in visited:
        visited.add(name)
        folder = folder_path(name)
        folder = folder.parent.parent if folder.parent.name == "checkpoints" else folder
        if not (stored.is_workdir(str(folder)) and (folder / CONFIG).exists()):
            return
        config = RunRecord.read(folder / CONFIG).config
        yield name, config["data"]
        name = config["train"].get("init_from") or config["model"]["pretrained"]


def _resolved(name: str) -> Path:
    return Path(name).expanduser().resolve()
