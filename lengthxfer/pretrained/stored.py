"""A pretrained BERT in memory and as a pretraining leaves it, and any weights as safetensors."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from etils import epath
from flax import traverse_util
from tokenizers import Tokenizer

from lengthxfer import migrations
from lengthxfer.batching.sequences import batch_sequences
from lengthxfer.errors import UserError
from lengthxfer.models import BertConfig, BertForPretraining
from lengthxfer.storage import (
    atomic_file,
    checksums,
    folder_path,
    is_remote,
    read_record,
    verified,
    write_record,
)
from lengthxfer.text.subwords import parse_tokenizer

TOKENIZER = "tokenizer.json"
_WEIGHTS = "pretrained.safetensors"
_RECORD = "pretrained.json"
_ARCHITECTURE = "architecture.json"
_NOT_ARCHITECTURE = ("dropout", "dtype", "remat")
_KINDS = {"F32": "<f4", "I64": "<i8"}


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """`Bert(config)` takes `params["bert"]`. The heads that came with it lie beside that."""

    config: BertConfig
    params: dict[str, Any]
    tokenizer: Tokenizer
    checksums: dict[str, str]
    trained_length: int | None = None  # The longest row in pretraining, if known.

    @property
    def window(self) -> int:
        """The most tokens that it should read at once."""
        return min(self.trained_length or self.config.max_length, self.config.max_length)


def is_workdir(name: str) -> bool:
    folder = folder_path(name)
    return (folder / _RECORD).exists() or (folder / "checkpoints").exists() or is_remote(name)


def write(folder: epath.Path, config: BertConfig, params: Mapping[str, Any], length: int) -> None:
    """Writes the weights and then their record, beside the run's tokeniser."""
    weights = pack_weights(params)
    with atomic_file(folder / _WEIGHTS) as file:
        file.write(weights)
    files = {_WEIGHTS: weights, TOKENIZER: (folder / TOKENIZER).read_bytes()}
    record = {
        "architecture": _architecture(config),
        "trained_length": length,
        "checksums": checksums(files),
    }
    write_record(folder / _RECORD, migrations.PRETRAINED, record)


def architecture_file(config: BertConfig) -> dict[str, str]:
    """Returns the name and content of the file that makes a pretraining's checkpoints loadable."""
    return {_ARCHITECTURE: json.dumps(_architecture(config))}


def with_weights(folder: epath.Path, params: dict[str, Any]) -> Pretrained:
    """Joins a checkpoint's weights to the architecture and tokeniser in its workdir."""
    if not (folder / _ARCHITECTURE).exists():
        raise UserError(
            f"{folder} has no {_ARCHITECTURE}; model.pretrained takes checkpoints of a pretraining "
            "(repeat its command to write that file), and train.init_from those of other runs"
        )
    config = BertConfig(**json.loads((folder / _ARCHITECTURE).read_bytes()))
    params = params if "bert" in params else {"bert": params}  # Healing trains no head.
    files = {_WEIGHTS: pack_weights(params), TOKENIZER: (folder / TOKENIZER).read_bytes()}
    tokenizer = parse_tokenizer(files[TOKENIZER], folder / TOKENIZER)
    return Pretrained(config, params, tokenizer, checksums(files))


def _architecture(config: BertConfig) -> dict[str, Any]:
    """Leaves out defaults, so that a new field doesn't change the file that checkpoints check."""
    defaults = dataclasses.asdict(BertConfig(vocabulary_size=0))
    changed = {k: v for k, v in dataclasses.asdict(config).items() if v != defaults[k]}
    return {k: v for k, v in changed.items() if k not in _NOT_ARCHITECTURE}


def read(name: str) -> Pretrained:
    folder = folder_path(name)
    if not (folder / _RECORD).exists():
        raise UserError(
            f"{name} holds no finished pretraining run; "
            "give the workdir of a pretrain config, once its command has ended"
        )
    record = read_record(folder / _RECORD, migrations.PRETRAINED)
    files = {
        file: verified((folder / file).read_bytes(), record["checksums"][file], folder / file)
        for file in (_WEIGHTS, TOKENIZER)
    }
    params = unpack_weights(files[_WEIGHTS])
    tokenizer = parse_tokenizer(files[TOKENIZER], folder / TOKENIZER)
    return Pretrained(
        BertConfig(**record["architecture"]),
        params,
        tokenizer,
        record["checksums"],
        record["trained_length"],
    )


def expected_shapes(config: BertConfig) -> dict[str, tuple[int, ...]]:
    """Returns the shapes of a pretraining's weights, by paths such as "bert/norm/scale"."""
    text = batch_sequences([[0]])
    model, text = BertForPretraining(config), text.replace(predict_at=text.ids)
    variables = jax.eval_shape(model.init, jax.random.key(0), text)
    return {k: x.shape for k, x in traverse_util.flatten_dict(variables["params"], sep="/").items()}


def pack_weights(params: Mapping[str, Any]) -> bytes:
    """Serialises a tree of parameters, with "/" between the parts of each name."""
    flat = traverse_util.flatten_dict(jax.device_get(params), sep="/")
    kinds = {key: "<i8" if np.asarray(x).dtype == np.int64 else "<f4" for key, x in flat.items()}
    return safetensors.numpy.save({k: np.ascontiguousarray(x, kinds[k]) for k, x in flat.items()})


def unpack_weights(content: bytes) -> dict[str, Any]:
    """Reads what `pack_weights` wrote, as read-only views of `content`.

    `safetensors.numpy.load` copies the weights, which doubles their memory and loading time.
    """
    start = 8 + int.from_bytes(content[:8], "little")
    flat = {}
    for key, entry in json.loads(content[8:start]).items():
        first, last = entry["data_offsets"]
        data = memoryview(content)[start + first : start + last]
        flat[key] = np.frombuffer(data, _KINDS[entry["dtype"]]).reshape(entry["shape"])
    return dict(traverse_util.unflatten_dict(flat, sep="/"))
