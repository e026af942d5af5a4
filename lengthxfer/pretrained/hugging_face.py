"""Reading Hugging Face's BERT, RoBERTa and XLM-R checkpoints, without PyTorch."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

from lengthxfer.errors import UserError
from lengthxfer.models.bert import BertConfig
from lengthxfer.pretrained.hub import model_file, read_tensors
from lengthxfer.pretrained.stored import Pretrained, expected_shapes
from lengthxfer.storage import file_sha256
from lengthxfer.text.subwords import parse_tokenizer

_MODEL_TYPES = ("bert", "roberta", "xlm-roberta")
_MODULES = {
    "tokens": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "types": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
    "pooler": "pooler.dense",
}
_LAYER_MODULES = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}
# Heads for other tasks, and buffers that hold no weights.
_NOT_THE_ENCODER = re.compile(
    r"(cls|lm_head|classifier|qa_outputs)\.|embeddings\.(position|token_type)_ids$"
)


def read(name: str) -> Pretrained:
    config, unused_positions = _read_config(model_file(name, "config.json"))
    paths = {file: model_file(name, file) for file in ("tokenizer.json", "model.safetensors")}
    weights = {
        _standard_name(key): tensor
        for key, tensor in read_tensors(
            paths["model.safetensors"], lambda key: not _NOT_THE_ENCODER.match(_standard_name(key))
        ).items()
    }
    shapes = {f"bert/{path}": shape for path, shape in expected_shapes(config).items()}
    if any(key.startswith("pooler.") for key in weights):  # A masked-LM checkpoint has none.
        shapes |= {"pooler/kernel": (config.hidden_size,) * 2, "pooler/bias": (config.hidden_size,)}
    sources = {path: _their_name(path) for path in shapes}
    _refuse(name, "lacks", set(sources.values()) - set(weights))
    _refuse(name, "has unexpected", set(weights) - set(sources.values()))

    params = {}
    for path, source in sources.items():
        tensor = weights.pop(source)
        tensor = tensor[unused_positions:] if path == "bert/positions/embedding" else tensor
        params[path] = np.ascontiguousarray(tensor.T) if path.endswith("/kernel") else tensor
    _refuse(
        name, "has wrongly shaped", [sources[k] for k in params if params[k].shape != shapes[k]]
    )
    tokenizer = parse_tokenizer(paths["tokenizer.json"].read_bytes(), paths["tokenizer.json"])
    if tokenizer.get_vocab_size() > config.vocabulary_size:
        raise UserError(f"{name} has fewer token vectors than its tokeniser has tokens")
    checksums = {file: file_sha256(path) for file, path in paths.items()}
    return Pretrained(config, traverse_util.unflatten_dict(params, sep="/"), tokenizer, checksums)


def _read_config(path: Path) -> tuple[BertConfig, int]:
    """The architecture, and how many rows at the top of the position table are never read."""
    try:
        theirs: dict[str, Any] = json.loads(path.read_bytes())
        supported = {
            "model_type": _MODEL_TYPES,
            "hidden_act": ("gelu",),
            "position_embedding_type": ("absolute", None),
            "is_decoder": (False, None),
        }
        for key, values in supported.items():
            if theirs.get(key) not in values:
                raise UserError(
                    f"{path} has {key}={theirs.get(key)!r}; only the usual "
                    f"{', '.join(_MODEL_TYPES)} encoders are supported"
                )
        # RoBERTa counts positions from one after the padding id.
        unused = 0 if theirs["model_type"] == "bert" else theirs.get("pad_token_id", 1) + 1
        config = BertConfig(
            vocabulary_size=theirs["vocab_size"],
            hidden_size=theirs["hidden_size"],
            layers=theirs["num_hidden_layers"],
            heads=theirs["num_attention_heads"],
            feed_forward_size=theirs["intermediate_size"],
            max_positions=theirs["max_position_embeddings"] - unused,
            token_types=theirs.get("type_vocab_size", 2),
            layer_norm_epsilon=theirs.get("layer_norm_eps", 1e-12),
        )
    except UserError:
        raise
    except (ValueError, KeyError, AttributeError) as error:
        raise UserError(f"{path} is not a BERT's config: {error!r}") from error
    return config, unused


def _standard_name(key: str) -> str:
    """Without the model's prefix, and with today's names for a layer norm's weights."""
    key = re.sub(r"^(bert|roberta)\.", "", key)
    return key.replace("LayerNorm.gamma", "LayerNorm.weight").replace(
        "LayerNorm.beta", "LayerNorm.bias"
    )


def _their_name(path: str) -> str:
    *modules, leaf = path.removeprefix("bert/").split("/")
    if len(modules) == 1:
        module = _MODULES[modules[0]]
    else:
        module = f"encoder.layer.{modules[0].removeprefix('layer_')}.{_LAYER_MODULES[modules[1]]}"
    return f"{module}.{'bias' if leaf == 'bias' else 'weight'}"


def _refuse(name: str, fault: str, keys: Collection[str]) -> None:
    if keys:
        more = f" and {len(keys) - 3} more" if len(keys) > 3 else ""
        raise UserError(f"{name} {fault} weights: {', '.join(sorted(keys)[:3])}{more}")
