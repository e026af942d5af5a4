"""Training a WordPiece vocabulary."""

from collections.abc import Iterable

from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from lengthxfer.storage import cache_folder, fingerprint, write_once
from lengthxfer.text.subwords import BERT_SPECIALS, parse_tokenizer


def train_wordpiece(texts: Iterable[str], size: int) -> Tokenizer:
    """Trains a lower-cased vocabulary. The same texts always give the same one."""
    texts = list(texts)

    def trained(size: int, first_tokens: list[str]) -> dict[str, int]:
        tokenizer = _wordpiece({})
        trainer = trainers.WordPieceTrainer(
            vocab_size=size, special_tokens=first_tokens, show_progress=False
        )
        tokenizer.train_from_iterator(texts, trainer)
        return dict(tokenizer.get_vocab())

    # The trainer breaks ties between merges by id, and numbers the characters that continue a
    # word in the order of a hash table. So a first pass finds them, and they are given in order.
    continuing = sorted(token for token in trained(0, []) if token.startswith("##"))
    tokenizer = _wordpiece(trained(size, BERT_SPECIALS + continuing))
    tokenizer.add_special_tokens(BERT_SPECIALS)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def _wordpiece(vocabulary: dict[str, int]) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    # Stripping accents would take Hangul apart.
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True, strip_accents=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def cached_wordpiece(texts: Iterable[str], size: int, key: object) -> Tokenizer:
    """Trains once for each `key`, which identifies the texts."""
    path = cache_folder() / "vocabularies" / f"{fingerprint([key, size, 'sorted'])}.json"
    write_once(path, lambda file: file.write(train_wordpiece(texts, size).to_str().encode()))
    return parse_tokenizer(path.read_bytes(), path)
