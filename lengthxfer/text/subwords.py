"""Subword tokenisers: reading one, the ids of texts, and the special tokens."""

import array
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tokenizers import (
    Regex,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
)

from lengthxfer.errors import UserError

_SPELLINGS = {
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "mask_token": ("[MASK]", "<mask>"),
}
BERT_SPECIALS = [berts for berts, _ in _SPELLINGS.values()]
_TEXTS_AT_ONCE = 256  # An encoding takes some 100 bytes a token.
_MAX_KNOWN_CHARACTERS = 1_000_000  # Not words: in Chinese, a whole text is one.
_PLAIN_WORD = re.compile("[a-z0-9]+")  # BERT's first steps leave it alone, but cost the most.


def parse_tokenizer(content: bytes, name: object) -> Tokenizer:
    """Parses a `tokenizer.json`, which errors call `name`."""
    try:
        tokenizer = Tokenizer.from_buffer(content)
    except Exception as error:  # tokenizers raises bare Exceptions.
        raise UserError(f"{name} is not a tokeniser: {error}") from error
    # Some models ship a tokeniser that cuts or pads every text to 128 tokens.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def token_ids(tokenizer: Tokenizer, texts: Sequence[str]) -> Iterator[np.ndarray]:
    """Yields each text's ids, uncut. A literal "[SEP]" or "<s>" in a text stays text."""
    if isinstance(tokenizer.model, models.Unigram):
        tokenizer = _breaking_special_tokens(tokenizer)
    tokenizer.encode_special_tokens = True
    if _reads_words_alone(tokenizer):
        return _by_word(tokenizer, texts)
    return (np.array(ids, np.int32) for ids in _ids(tokenizer, texts))


def _breaking_special_tokens(tokenizer: Tokenizer) -> Tokenizer:
    """Returns a tokeniser like this one that cuts a literal "<s>" into "<" and "s>".

    A Unigram model has its special tokens among its pieces, and would find them in a text.
    """
    added = [token for _, token in sorted(tokenizer.get_added_tokens_decoder().items())]
    special = [token.content for token in added if token.special and len(token.content) > 1]
    if not special:
        return tokenizer
    starts = "|".join(f"{re.escape(name[0])}(?={re.escape(name[1:])})" for name in special)
    steps = [tokenizer.pre_tokenizer, pre_tokenizers.Split(Regex(starts), "merged_with_previous")]
    copy = Tokenizer(tokenizer.model)  # The original may yet be saved, so it stays as it is.
    copy.normalizer = tokenizer.normalizer
    copy.pre_tokenizer = pre_tokenizers.Sequence([step for step in steps if step is not None])
    copy.add_tokens(added)
    return copy


def _ids(tokenizer: Tokenizer, texts: Sequence[str]) -> Iterator[list[int]]:
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        some = list(texts[start : start + _TEXTS_AT_ONCE])
        yield from (x.ids for x in tokenizer.encode_batch_fast(some, add_special_tokens=False))


def _by_word(tokenizer: Tokenizer, texts: Sequence[str]) -> Iterator[np.ndarray]:
    """Yields each text's ids, tokenising each distinct word only once.

    On long reviews this takes a quarter of the CPU time of `encode_batch_fast`.
    """
    known: dict[str, array.array[int]] = {}  # Buffers join far more quickly than lists.
    characters, split_word = 0, tokenizer.model.tokenize
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        words = [text.split(" ") for text in texts[start : start + _TEXTS_AT_ONCE]]
        if characters > _MAX_KNOWN_CHARACTERS:
            known, characters = {}, 0
        new = set().union(*words).difference(known)
        characters += sum(map(len, new))
        for word in filter(_PLAIN_WORD.fullmatch, new):
            known[word] = array.array("i", [token.id for token in split_word(word)])
        others = list(new.difference(known))
        for word, ids in zip(others, _ids(tokenizer, others), strict=True):
            known[word] = array.array("i", ids)
        for text in words:
            yield np.frombuffer(bytearray().join(map(known.__getitem__, text)), np.int32)


def _reads_words_alone(tokenizer: Tokenizer) -> bool:
    """Tells whether no token, and no step before it, looks across a space."""
    return (
        isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and all(token.special for token in tokenizer.get_added_tokens_decoder().values())
    )


@dataclasses.dataclass(frozen=True)
class SpecialTokens:
    cls: int
    sep: int
    mask: int
    stops: np.ndarray  # Tokens that end a sentence.
    ordinary: np.ndarray  # Every id that is not special.


def special_spellings(tokenizer: Tokenizer) -> dict[str, str]:
    """Returns the special tokens that a tokeniser has, under transformers' names for them.

    A vocabulary may hold both spellings, as MPNet's does, so the one marked special wins.
    """
    marked = {x.content for x in tokenizer.get_added_tokens_decoder().values() if x.special}
    found = {}
    for name, spellings in _SPELLINGS.items():
        known = [each for each in spellings if tokenizer.token_to_id(each) is not None]
        found[name] = max(known, key=marked.__contains__, default=None)
    if len(frame := tokenizer.encode("").ids) == 2:
        found["cls_token"], found["sep_token"] = map(tokenizer.id_to_token, frame)
    for name in "cls_token", "sep_token", "mask_token":
        if not found[name]:
            wanted = " or ".join(_SPELLINGS[name])
            raise UserError(f"the tokeniser has no {wanted}, which BERT needs")
    return {name: token for name, token in found.items() if token}


def unknown_id(tokenizer: Tokenizer) -> int:
    """Returns the id of the unknown token, or -1 where all text has tokens."""
    ids = map(tokenizer.token_to_id, _SPELLINGS["unk_token"])
    return next((each for each in ids if each is not None), -1)


def special_tokens(tokenizer: Tokenizer) -> SpecialTokens:
    spellings = special_spellings(tokenizer)
    ids: dict[str, Any] = {name: tokenizer.token_to_id(x) for name, x in spellings.items()}
    stops = map(tokenizer.token_to_id, ".!?\N{IDEOGRAPHIC FULL STOP}")
    special = [i for i, token in tokenizer.get_added_tokens_decoder().items() if token.special]
    return SpecialTokens(
        cls=ids["cls_token"],
        sep=ids["sep_token"],
        mask=ids["mask_token"],
        stops=np.array([index for index in stops if index is not None], int),
        ordinary=np.setdiff1d(np.arange(tokenizer.get_vocab_size()), special),
    )
