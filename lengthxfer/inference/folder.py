"""A saved model: JSON and safetensors files that name no device, no path and no pickle."""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from lengthxfer import migrations, models
from lengthxfer.errors import UserError
from lengthxfer.inference.classifier import Calibration, Classifier, Scorer
from lengthxfer.inference.ensemble import EnsembleScorer
from lengthxfer.inference.networks import DocumentScorer, SequenceScorer
from lengthxfer.inference.pooling import Pooling
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.pretrained.stored import pack_weights, unpack_weights
from lengthxfer.storage import (
    atomic_file,
    check_replaceable,
    checksums,
    decode_record,
    encode_record,
    verified,
    write_folder,
)
from lengthxfer.text.marks import MarkedTokens
from lengthxfer.text.subwords import parse_tokenizer
from lengthxfer.text.tokens import Lexicon, SentenceTokens, SequenceTokens

RECORD = "model.json"
_WEIGHTS = "weights.safetensors"
_TOKENIZER = "tokenizer.json"
_WORDS = "words.json"
# The only classes that a record can name, with their fields. Renaming one needs a migration.
# `register_method` adds a method's own modules, as METHOD.CLASS.
KINDS: dict[str, Any] = {name: getattr(models, name) for name in models.__all__} | {
    kind.__name__: kind
    for kind in (SentenceTokens, MarkedTokens, SequenceTokens, FrozenBert, Calibration, Pooling)
}
_NOT_STORED = ("parent", "name", "lexicon")

AnyName = str | os.PathLike[str]


def save(model: Classifier, name: AnyName, *, overwrite: bool) -> None:
    check_destination(name, overwrite=overwrite)
    write_folder(name, to_files(model))


def update_about(name: AnyName, about: Mapping[str, Any]) -> None:
    """Replaces what a saved model says about itself, without writing its weights again."""
    path = Path(name).expanduser() / RECORD
    record = decode_record(path.read_bytes(), migrations.MODEL, path, sealed=True)
    with atomic_file(path) as file:
        file.write(encode_record(migrations.MODEL, record | {"about": about}, sealed=True))


def check_destination(name: AnyName, *, overwrite: bool) -> None:
    """Refuses to replace anything but an empty folder or, on request, a saved model."""
    needed, possible = {RECORD, _WEIGHTS}, {RECORD, _WEIGHTS, _TOKENIZER, _WORDS}
    check_replaceable(name, "a saved model", lambda x: needed <= x <= possible, overwrite=overwrite)


def load(name: AnyName) -> Classifier:
    folder = Path(name).expanduser()
    if not (folder / RECORD).is_file():
        problem = f"{name} has no {RECORD}" if folder.exists() else f"there is no folder {name}"
        hint = "give a folder that `lengthxfer train` saved"
        if (folder / "config.json").exists():
            hint = "for a workdir, repeat its command with --save-model and give its model folder"
        raise UserError(f"{problem}; {hint}")

    def read(file: str) -> bytes:
        return (folder / file).read_bytes() if (folder / file).is_file() else b""

    return from_files(read, folder)


def to_files(model: Classifier) -> dict[str, bytes]:
    """Returns the contents of a saved model's files, by name."""
    scorer = model.scorer
    if not isinstance(scorer, DocumentScorer | SequenceScorer | EnsembleScorer):
        raise UserError(f"a {type(scorer).__name__} can't be saved; only Flax models can")
    files = {_WEIGHTS: pack_weights(scorer.params)} | lexicon_file(scorer.tokens.lexicon)
    record = {
        "classes": model.classes,
        "class_shares": model.class_prior,
        "multi_label": model.multi_label,
        "ratings": model.ratings,
        "module": _describe(scorer.module),
        "tokens": _describe(scorer.tokens),
        "frozen": _describe(getattr(scorer, "frozen", None)),
        "calibration": _describe(model.calibration),
        "about": model.about,
        "checksums": checksums(files),
    }
    return files | {RECORD: encode_record(migrations.MODEL, record, sealed=True)}


def lexicon_file(lexicon: Lexicon) -> dict[str, bytes]:
    if isinstance(lexicon, Tokenizer):
        return {_TOKENIZER: lexicon.to_str().encode()}
    return {_WORDS: json.dumps(lexicon, ensure_ascii=False).encode()}


def from_files(read: Callable[[str], bytes], place: Path) -> Classifier:
    """Verifies and opens the files that `read` gives by name. Errors call their folder `place`."""
    record = decode_record(read(RECORD), migrations.MODEL, place / RECORD, sealed=True)

    def checked(file: str) -> bytes:
        return verified(read(file), record["checksums"][file], place / file)

    has_subwords = _TOKENIZER in record["checksums"]
    content = checked(_TOKENIZER if has_subwords else _WORDS)
    with ThreadPoolExecutor(1) as thread:  # For a multilingual model, each takes a second.
        weights = thread.submit(checked, _WEIGHTS)
        lexicon = (
            parse_tokenizer(content, place / _TOKENIZER) if has_subwords else json.loads(content)
        )
    module, params = _build(record["module"], place), unpack_weights(weights.result())
    tokens = _build(record["tokens"], place, lexicon=lexicon)
    scorer: Scorer
    if isinstance(tokens, SentenceTokens):
        kind = EnsembleScorer if isinstance(module, Pooling) else DocumentScorer
        scorer = kind(module, params, tokens, _build(record["frozen"], place))
    else:
        scorer = SequenceScorer(module, params, tokens)
    return Classifier(
        scorer,
        record["classes"],
        record["class_shares"],
        record["about"],
        _build(record["calibration"], place),
        multi_label=record["multi_label"],
        ratings=record["ratings"],
    )


def _describe(value: Any) -> Any:
    """Returns a module, with those inside it, as the JSON of its constructor's arguments."""
    if isinstance(value, tuple | list):
        return list(map(_describe, value))
    if not dataclasses.is_dataclass(value):
        return value
    kind = next((name for name, each in KINDS.items() if each is type(value)), None)
    if not kind:
        raise UserError(f"to be saved, {type(value).__name__} must be in register_method's modules")
    names = [field.name for field in dataclasses.fields(value) if field.name not in _NOT_STORED]
    return {"kind": kind} | {name: _describe(getattr(value, name)) for name in names}


def _build(value: Any, place: Path, **more: Any) -> Any:
    """Makes the object that `_describe` described."""
    if isinstance(value, list):
        return tuple(_build(each, place) for each in value)
    if not isinstance(value, dict):
        return value
    arguments = {name: _build(each, place) for name, each in value.items() if name != "kind"}
    method, _, kind = value["kind"].rpartition(".")
    if method and value["kind"] not in KINDS:
        raise UserError(
            f"{place} needs {kind} of the method {method}; first import the file that registers "
            "it, or give that to the command as --register FILE"
        )
    try:
        return KINDS[value["kind"]](**arguments, **more)
    except (KeyError, TypeError):
        remedy = f"register the {method} that trained it" if method else "upgrade lengthxfer"
        raise UserError(f"{place} needs a {kind} that this code lacks; {remedy}") from None
