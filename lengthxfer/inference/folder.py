"""A saved model: JSON and safetensors files that name no device, no path and no pickle."""

import dataclasses
import hashlib
import importlib
import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import flax.linen as nn
from tokenizers import Tokenizer

from lengthxfer import models
from lengthxfer.errors import UserError
from lengthxfer.inference.ensemble import EnsembleNetwork, Pooling
from lengthxfer.inference.model import Calibration, TrainedModel
from lengthxfer.inference.networks import DocumentNetwork, SequenceNetwork
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.pretrained.weights import pack_weights, unpack_weights
from lengthxfer.storage import atomic_file, check_replaceable, check_version, write_folder
from lengthxfer.text.subwords import parse_tokenizer
from lengthxfer.text.tokens import Lexicon, SentenceTokens, SequenceTokens

# Version 1 names no sentence splitter, and no module of a method's own. Version 2 has no ensemble,
# and neither says whether its classes are ratings or several to a text.
FORMAT_VERSION = 3
RECORD = "model.json"
_WEIGHTS = "weights.safetensors"
_TOKENIZER = "tokenizer.json"
_WORDS = "words.json"
# A record names these classes and their fields, so a field can be added, with a default, but
# never renamed.
_KINDS: dict[str, Any] = {name: getattr(models, name) for name in models.__all__} | {
    kind.__name__: kind
    for kind in (SentenceTokens, SequenceTokens, FrozenBert, Calibration, Pooling)
}
_OWN_MODULES = ("lengthxfer.methods.", "lengthxfer.models.")  # Other modules go by their path.
_NOT_STORED = ("parent", "name", "lexicon")

AnyName = str | os.PathLike[str]


def save(model: TrainedModel, name: AnyName, *, overwrite: bool) -> None:
    check_destination(name, overwrite=overwrite)
    write_folder(name, to_files(model))


def update_about(name: AnyName, about: Mapping[str, Any]) -> None:
    """Replaces what a saved model says about itself, without writing its weights again."""
    path = Path(name).expanduser() / RECORD
    record = json.loads(path.read_bytes()) | {"about": about}
    del record["checksum"]
    with atomic_file(path) as file:
        file.write(_with_checksum(record))


def check_destination(name: AnyName, *, overwrite: bool) -> None:
    """Refuses to replace anything but an empty folder or, on request, a saved model."""
    needed, possible = {RECORD, _WEIGHTS}, {RECORD, _WEIGHTS, _TOKENIZER, _WORDS}
    check_replaceable(name, "a saved model", lambda x: needed <= x <= possible, overwrite=overwrite)


def load(name: AnyName) -> TrainedModel:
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


def to_files(model: TrainedModel) -> dict[str, bytes]:
    """Returns the contents of a saved model's files, by name."""
    network = model.network
    files = {_WEIGHTS: pack_weights(network.params)} | lexicon_file(network.tokens.lexicon)
    record = {
        "format_version": FORMAT_VERSION,
        "classes": model.classes,
        "class_shares": model.class_prior,
        "multi_label": model.multi_label,
        "ratings": model.ratings,
        "module": _describe(network.module),
        "tokens": _describe(network.tokens),
        "frozen": _describe(getattr(network, "frozen", None)),
        "calibration": _describe(model.calibration),
        "about": model.about,
        "checksums": {file: hashlib.sha256(content).hexdigest() for file, content in files.items()},
    }
    return files | {RECORD: _with_checksum(record)}


def lexicon_file(lexicon: Lexicon) -> dict[str, bytes]:
    if isinstance(lexicon, Tokenizer):
        return {_TOKENIZER: lexicon.to_str().encode()}
    return {_WORDS: json.dumps(lexicon, ensure_ascii=False).encode()}


def from_files(read: Callable[[str], bytes], place: Path) -> TrainedModel:
    """Verifies and opens the files that `read` gives by name. Errors call their folder `place`."""

    def damaged(file: str) -> UserError:
        return UserError(f"{place / file} is missing, damaged or edited; copy the model again")

    try:
        record = json.loads(read(RECORD))
        check_version(record["format_version"], FORMAT_VERSION, place)
        is_whole = record.pop("checksum") == _checksum(record)
    except UserError:
        raise
    except (ValueError, KeyError, TypeError):
        is_whole = False
    if not is_whole:
        raise damaged(RECORD)

    def checked(file: str) -> bytes:
        content = read(file)
        if hashlib.sha256(content).hexdigest() != record["checksums"][file]:
            raise damaged(file)
        return content

    has_subwords = _TOKENIZER in record["checksums"]
    content = checked(_TOKENIZER if has_subwords else _WORDS)
    with ThreadPoolExecutor(1) as thread:  # For a multilingual model, each takes a second.
        weights = thread.submit(checked, _WEIGHTS)
        lexicon = (
            parse_tokenizer(content, place / _TOKENIZER) if has_subwords else json.loads(content)
        )
    module, params = _build(record["module"], place), unpack_weights(weights.result())
    tokens = _build(record["tokens"], place, lexicon=lexicon)
    network: Any
    if isinstance(tokens, SentenceTokens):
        kind = EnsembleNetwork if isinstance(module, Pooling) else DocumentNetwork
        network = kind(module, params, tokens, _build(record["frozen"], place))
    else:
        network = SequenceNetwork(module, params, tokens)
    return TrainedModel(
        network,
        record["classes"],
        record["class_shares"],
        record["about"],
        _build(record["calibration"], place),
        multi_label=record.get("multi_label", False),
        ratings=record.get("ratings"),
    )


def _with_checksum(record: dict[str, Any]) -> bytes:
    text = json.dumps(record | {"checksum": _checksum(record)}, indent=1, ensure_ascii=False)
    return text.encode(errors="backslashreplace") + b"\n"


def _checksum(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def _describe(value: Any) -> Any:
    """Returns a module, with those inside it, as the JSON of its constructor's arguments."""
    if not dataclasses.is_dataclass(value):
        return value
    kind = type(value).__name__
    if _KINDS.get(kind) is not type(value):
        kind = f"{type(value).__module__}.{kind}"
        if not kind.startswith(_OWN_MODULES):
            raise UserError(f"{kind} can't be saved; define it in one of {_OWN_MODULES}")
    names = [field.name for field in dataclasses.fields(value) if field.name not in _NOT_STORED]
    return {"kind": kind} | {name: _describe(getattr(value, name)) for name in names}


def _build(value: Any, place: Path, **more: Any) -> Any:
    """Makes the object that `_describe` described."""
    if not isinstance(value, dict):
        return tuple(value) if isinstance(value, list) else value
    arguments = {name: _build(each, place) for name, each in value.items() if name != "kind"}
    try:
        return _class_named(value["kind"])(**arguments, **more)
    except (ImportError, AttributeError, KeyError, TypeError):
        raise UserError(
            f"{place} needs a {value['kind']} that this release lacks; upgrade lengthxfer"
        ) from None


def _class_named(kind: str) -> Any:
    if not kind.startswith(_OWN_MODULES):
        return _KINDS[kind]
    module, _, name = kind.rpartition(".")
    found = getattr(importlib.import_module(module), name)
    if not issubclass(found, nn.Module):  # A model's file must never call anything else.
        raise TypeError(kind)
    return found
