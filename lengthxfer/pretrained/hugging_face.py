"""Reading and writing Hugging Face's model folders, without PyTorch."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import traverse_util
from tokenizers import Tokenizer

from lengthxfer.errors import UserError
from lengthxfer.models.transformer import BertConfig
from lengthxfer.pretrained.hub import model_file, read_tensors
from lengthxfer.pretrained.hugging_face_names import our_config, their_config, their_names
from lengthxfer.pretrained.stored import Pretrained, expected_shapes
from lengthxfer.storage import file_sha256
from lengthxfer.text.subwords import parse_tokenizer, special_spellings

_CONFIG, _TOKENIZER, _WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
FILES = (_CONFIG, _TOKENIZER, _WEIGHTS, "tokenizer_config.json")
_HEADS = re.compile(r"(cls|lm_head|head|decoder|classifier|qa_outputs)\.")
# Buffers that hold no weights, and the token vectors' copy in the masked-LM head.
_UNREAD = re.compile(r".*(embeddings\.(position|token_type)_ids|decoder\.weight)$")


def read(name: str) -> Pretrained:
    """Reads a BERT, RoBERTa, XLM-R or ModernBERT, with its pooler and masked-LM head, if any."""
    config, theirs = _read_config(model_file(name, _CONFIG))
    paths = {file: model_file(name, file) for file in (_TOKENIZER, _WEIGHTS)}
    tensors = read_tensors(paths[_WEIGHTS], lambda key: not _UNREAD.match(key))
    weights = {_standard_name(key): tensors.pop(key) for key in list(tensors)}

    shapes = expected_shapes(config)
    encoder = [path for path in shapes if path.startswith("bert/")]
    if any(key.startswith("pooler.") for key in weights):  # A masked-LM checkpoint has none.
        encoder += [path for path in shapes if path.startswith("pooler/")]
    names = their_names(encoder, theirs["model_type"])
    _refuse(name, "lacks", set(names) - set(weights))
    _refuse(name, "has unexpected", [x for x in weights if x not in names and not _HEADS.match(x)])
    head = their_names([path for path in shapes if path.startswith("token_")], theirs["model_type"])
    if head.keys() <= weights.keys() and theirs.get("tie_word_embeddings", True):
        names |= head

    params = {}
    for source, ours in names.items():
        tensor = weights.pop(source)
        if "position_embeddings" in source:  # RoBERTa never reads its first rows.
            tensor = tensor[theirs["max_position_embeddings"] - config.max_positions :]
        for path, part in zip(ours, np.array_split(tensor, len(ours)), strict=True):
            params[path] = np.ascontiguousarray(part.T if path.endswith("/kernel") else part)
    wrong = [x for x, ours in names.items() if any(params[k].shape != shapes[k] for k in ours)]
    _refuse(name, "has wrongly shaped", wrong)
    tokenizer = parse_tokenizer(paths[_TOKENIZER].read_bytes(), paths[_TOKENIZER])
    if tokenizer.get_vocab_size() > config.vocabulary_size:
        raise UserError(f"{name} has fewer token vectors than its tokeniser has tokens")
    checksums = {file: file_sha256(path) for file, path in paths.items()}
    return Pretrained(config, traverse_util.unflatten_dict(params, sep="/"), tokenizer, checksums)


def to_files(
    config: BertConfig,
    params: Mapping[str, Any],
    tokenizer: Tokenizer,
    max_length: int,
    classes: Sequence[Any] = (),
) -> tuple[dict[str, bytes], str]:
    """Returns the files of a model folder, and the `Auto` class that loads all of its weights.

    The heads among `params` decide that class. `classes` name the outputs of a classifier's.
    """
    theirs, spellings = their_config(config), special_spellings(tokenizer)
    heads = {"lone_head": "ForSequenceClassification", "token_bias": "ForMaskedLM"}
    task = next((task for head, task in heads.items() if head in params), "")
    family, prefix = ("ModernBert", "model.") if config.is_modern else ("Bert", "bert.")
    # ModernBERT has no place for the next-sentence task's weights.
    unused = ("pooler", "next_sentence_head") if config.is_modern else ()
    flat = traverse_util.flatten_dict({k: v for k, v in params.items() if k not in unused}, sep="/")

    def joined(paths: Sequence[str]) -> np.ndarray:
        parts = [flat[path].T if path.endswith("/kernel") else flat[path] for path in paths]
        return np.ascontiguousarray(np.concatenate(parts), np.float32)

    weights = {
        (prefix if task and not _HEADS.match(name) else "") + name: joined(paths)
        for name, paths in their_names(flat, theirs["model_type"]).items()
    }
    ids = {name: tokenizer.token_to_id(token) for name, token in spellings.items()}
    theirs |= {
        "architectures": [family + (task or "Model")],
        "pad_token_id": ids.get("pad_token"),
        **dict.fromkeys(["cls_token_id", "bos_token_id"], ids["cls_token"]),
        **dict.fromkeys(["sep_token_id", "eos_token_id"], ids["sep_token"]),
    }
    if "lone_head" in params:
        theirs["id2label"] = {index: str(name) for index, name in enumerate(classes)}
        theirs["label2id"] = {str(name): index for index, name in enumerate(classes)}
    has_types = not config.is_modern and config.token_types > 1
    about_tokenizer = spellings | {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": max_length,
        "model_input_names": ["input_ids", *["token_type_ids"] * has_types, "attention_mask"],
    }
    contents = (
        json.dumps(theirs, indent=1).encode(),
        tokenizer.to_str().encode(),
        safetensors.numpy.save(weights, {"format": "pt"}),
        json.dumps(about_tokenizer, indent=1).encode(),
    )
    return dict(zip(FILES, contents, strict=True)), f"AutoModel{task}"


def _read_config(path: Path) -> tuple[BertConfig, dict[str, Any]]:
    try:
        theirs = json.loads(path.read_bytes())
        return our_config(theirs), theirs
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (ValueError, KeyError, AttributeError) as error:
        raise UserError(f"{path} is not a BERT's config: {error!r}") from error


def _standard_name(key: str) -> str:
    """Drops the model's prefix, and gives a layer norm's weights today's names."""
    key = re.sub(r"^(bert|roberta|model)\.", "", key)
    return key.replace("LayerNorm.gamma", "LayerNorm.weight").replace(
        "LayerNorm.beta", "LayerNorm.bias"
    )


def _refuse(name: str, fault: str, keys: Collection[str]) -> None:
    if keys:
        more = f" and {len(keys) - 3} more" if len(keys) > 3 else ""
        raise UserError(f"{name} {fault} weights: {', '.join(sorted(keys)[:3])}{more}")
