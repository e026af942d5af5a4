"""Training a WordPiece vocabulary."""

from collections.abc import Iterable

import filelock
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from lengthxfer.storage import atomic_file, cache_folder, fingerprint
from lengthxfer.text.subwords import BERT_SPECIALS, parse_tokenizer


def train_wordpiece(texts: Iterable[str], size: int) -> Tokenizer:
    """Not deterministic: store the result, and never train it again for the same run."""
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    # Stripping accents would take Hangul apart.
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True, strip_accents=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    trainer = trainers.WordPieceTrainer(
        vocab_size=size, special_tokens=BERT_SPECIALS, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def cached_wordpiece(texts: Iterable[str], size: int, key: object) -> Tokenizer:
    """Trains once for each `key`, so that runs on the same texts repeat and compare."""
    path = cache_folder() / "vocabularies" / f"{fingerprint([key, size])}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with atomic_file(path) as file:
                file.write(train_wordpiece(texts, size).to_str().encode())
    return parse_tokenizer(path.read_bytes(), path)
