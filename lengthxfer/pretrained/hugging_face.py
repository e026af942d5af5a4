"""Reading and writing Hugging Face's model folders without PyTorch, under transformers' names."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import traverse_util
from tokenizers import Tokenizer

from lengthxfer.errors import UserError
from lengthxfer.models.transformer import BertConfig
from lengthxfer.pretrained.hub import model_file, read_tensors
from lengthxfer.pretrained.stored import Pretrained, expected_shapes
from lengthxfer.storage import file_sha256
from lengthxfer.text.subwords import parse_tokenizer, special_spellings

_CONFIG, _TOKENIZER, _WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
FILES = (_CONFIG, _TOKENIZER, _WEIGHTS, "tokenizer_config.json")
_HEADS = re.compile(r"(cls|lm_head|head|decoder|(pre_)?classifier|qa_outputs|vocab_\w+)\.")
# Buffers that hold no weights, and the token vectors' copy in the masked-LM head.
_UNREAD = re.compile(r".*(embeddings\.(position|token_type)_ids|(decoder|projector)\.weight)$")
_SIZES = {
    "vocabulary_size": "vocab_size",
    "hidden_size": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "feed_forward_size": "intermediate_size",
    "max_positions": "max_position_embeddings",
}
_BERT = {
    "tokens": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "types": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
    "query": "encoder.layer.{}.attention.self.query",
    "key": "encoder.layer.{}.attention.self.key",
    "value": "encoder.layer.{}.attention.self.value",
    "attention_output": "encoder.layer.{}.attention.output.dense",
    "attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "expand": "encoder.layer.{}.intermediate.dense",
    "contract": "encoder.layer.{}.output.dense",
    "output_norm": "encoder.layer.{}.output.LayerNorm",
    "pooler": "pooler.dense",
    "token_transform": "cls.predictions.transform.dense",
    "token_norm": "cls.predictions.transform.LayerNorm",
    "token_bias": "cls.predictions",
    "next_sentence_head": "cls.seq_relationship",
    "lone_head": "classifier",
}
_ROBERTA = _BERT | {
    "token_transform": "lm_head.dense",
    "token_norm": "lm_head.layer_norm",
    "token_bias": "lm_head",
}
_MPNET = _ROBERTA | {
    "query": "encoder.layer.{}.attention.attn.q",
    "key": "encoder.layer.{}.attention.attn.k",
    "value": "encoder.layer.{}.attention.attn.v",
    "attention_output": "encoder.layer.{}.attention.attn.o",
    "attention_norm": "encoder.layer.{}.attention.LayerNorm",
    "distances": "encoder.layer.{}.relative_attention_bias",
}
_DISTILBERT = _BERT | {
    "query": "transformer.layer.{}.attention.q_lin",
    "key": "transformer.layer.{}.attention.k_lin",
    "value": "transformer.layer.{}.attention.v_lin",
    "attention_output": "transformer.layer.{}.attention.out_lin",
    "attention_norm": "transformer.layer.{}.sa_layer_norm",
    "expand": "transformer.layer.{}.ffn.lin1",
    "contract": "transformer.layer.{}.ffn.lin2",
    "output_norm": "transformer.layer.{}.output_layer_norm",
    "token_transform": "vocab_transform",
    "token_norm": "vocab_layer_norm",
    "token_bias": "vocab_projector",
}
_DISTILBERT_KEYS = {
    "hidden_size": "dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "intermediate_size": "hidden_dim",
    "hidden_act": "activation",
}
# Modules of ours with one name lie side by side in it, in this order.
_MODERNBERT = {
    "tokens": "embeddings.tok_embeddings",
    "norm": "embeddings.norm",
    "query": "layers.{}.attn.Wqkv",
    "key": "layers.{}.attn.Wqkv",
    "value": "layers.{}.attn.Wqkv",
    "attention_output": "layers.{}.attn.Wo",
    "attention_norm": "layers.{}.attn_norm",
    "expand": "layers.{}.mlp.Wi",
    "gate": "layers.{}.mlp.Wi",
    "contract": "layers.{}.mlp.Wo",
    "output_norm": "layers.{}.mlp_norm",
    "final_norm": "final_norm",
    "token_transform": "head.dense",
    "token_norm": "head.norm",
    "token_bias": "decoder",
    "lone_head": "classifier",
}
_MODULES = {"bert": _BERT, "roberta": _ROBERTA, "xlm-roberta": _ROBERTA, "modernbert": _MODERNBERT}
_MODULES |= {"distilbert": _DISTILBERT, "mpnet": _MPNET}
_WITHOUT_TYPES = "distilbert", "mpnet"


def read(name: str) -> Pretrained:
    """Reads an encoder of a type in `_MODULES`, with its pooler and masked-LM head, if any."""
    config, theirs = _read_config(model_file(name, _CONFIG))
    paths = {file: model_file(name, file) for file in (_TOKENIZER, _WEIGHTS)}
    tensors = read_tensors(paths[_WEIGHTS], lambda key: not _UNREAD.match(key))
    weights = {_standard_name(key): tensors.pop(key) for key in list(tensors)}
    if theirs["model_type"] in _WITHOUT_TYPES:
        weights[f"{_BERT['types']}.weight"] = np.zeros((1, config.hidden_size), np.float32)
    if (shared := weights.pop("encoder.relative_attention_bias.weight", None)) is not None:
        weights |= {f"{_MPNET['distances'].format(i)}.weight": shared for i in range(config.layers)}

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
    key = re.sub(r"^(bert|roberta|model|distilbert|mpnet)\.", "", key)
    return key.replace("LayerNorm.gamma", "LayerNorm.weight").replace(
        "LayerNorm.beta", "LayerNorm.bias"
    )


def _refuse(name: str, fault: str, keys: Collection[str]) -> None:
    if keys:
        more = f" and {len(keys) - 3} more" if len(keys) > 3 else ""
        raise UserError(f"{name} {fault} weights: {', '.join(sorted(keys)[:3])}{more}")


def their_names(paths: Iterable[str], model_type: str) -> dict[str, list[str]]:
    """Returns, by the name of each of their tensors, the paths of ours that it joins.

    Paths are such as "bert/layer_0/query/kernel". Names lack the model's prefix.
    """
    modules = _MODULES[model_type]

    def parts(path: str) -> tuple[str, str, str]:
        steps = path.replace("token_bias", "token_bias/bias").split("/")
        return steps[-2], steps[-3].removeprefix("layer_") if len(steps) > 2 else "", steps[-1]

    names: dict[str, list[str]] = {}
    for path in sorted(paths, key=lambda path: list(modules).index(parts(path)[0])):
        module, layer, leaf = parts(path)
        name = f"{modules[module].format(layer)}.{'bias' if leaf == 'bias' else 'weight'}"
        names.setdefault(name, []).append(path)
    return names


def our_config(theirs: Mapping[str, Any]) -> BertConfig:
    """Reads a config.json. RoBERTa's `max_positions` leaves out the rows that it never reads."""
    _require(theirs, model_type=tuple(_MODULES))
    if (kind := theirs["model_type"]) == "distilbert":
        theirs = {**theirs, **{usual: theirs[own] for usual, own in _DISTILBERT_KEYS.items()}}
    sizes = {ours: theirs[name] for ours, name in _SIZES.items()}
    if kind == "modernbert":
        return _modern_config(theirs, sizes)
    _require(
        theirs,
        hidden_act=("gelu",),
        position_embedding_type=("absolute", None),
        is_decoder=(False, None),
    )
    if kind not in ("bert", "distilbert"):  # It counts positions from one after the padding id.
        sizes["max_positions"] -= theirs.get("pad_token_id", 1) + 1
    return BertConfig(
        **sizes,
        token_types=1 if kind in _WITHOUT_TYPES else theirs.get("type_vocab_size", 2),
        relative_buckets=theirs["relative_attention_num_buckets"] if kind == "mpnet" else 0,
        layer_norm_epsilon=theirs.get("layer_norm_eps", 1e-12),
    )


def _modern_config(theirs: Mapping[str, Any], sizes: Mapping[str, Any]) -> BertConfig:
    _require(theirs, hidden_activation=("gelu",), classifier_activation=("gelu", None))
    bases = {}
    for kind, layers in ("global", "full_attention"), ("local", "sliding_attention"):
        # transformers 5 moved the bases here.
        rope = (theirs.get("rope_parameters") or {}).get(layers, {})
        _require(rope, rope_type=("default", None))
        bases[kind] = rope.get("rope_theta") or theirs[f"{kind}_rope_theta"]
    config = BertConfig(
        **sizes,
        layer_norm_epsilon=theirs["norm_eps"],
        architecture="modern",
        rotary_base=bases["global"],
        local_rotary_base=bases["local"],
        attention_window=theirs["local_attention"] // 2,
        global_every=theirs.get("global_attn_every_n_layers", 3),
    )
    _require(theirs, layer_types=(_layer_types(config), None))
    return config


def their_config(config: BertConfig) -> dict[str, Any]:
    """Returns the architecture's part of a config.json, which transformers 4 and 5 both read."""
    if config.conv_pool_layers:
        raise UserError(
            "this model has conv-pool layers, which no model in transformers has; "
            "to export, pretrain and fine-tune one with model.conv_pool_layers=0"
        )
    if config.relative_buckets:
        raise UserError("an MPNet can't be exported for transformers; start from another encoder")
    if not config.is_modern == config.is_rotary == config.is_pre_norm:
        raise UserError(
            "this model mixes BERT's layout with ModernBERT's, which no model in transformers "
            "does; train it with model.positions and model.norm unset to export it"
        )
    sizes = {name: getattr(config, ours) for ours, name in _SIZES.items()}
    if not config.is_modern:
        return sizes | {
            "model_type": "bert",
            "hidden_act": "gelu",
            "type_vocab_size": config.token_types,
            "layer_norm_eps": config.layer_norm_epsilon,
        }
    return sizes | {
        "model_type": "modernbert",
        "hidden_activation": "gelu",
        "classifier_pooling": "mean",
        "norm_eps": config.layer_norm_epsilon,
        "global_rope_theta": config.rotary_base,
        "local_rope_theta": config.local_rotary_base or config.rotary_base,
        "local_attention": 2 * config.attention_window,
        "global_attn_every_n_layers": config.global_every,
    }


def _layer_types(config: BertConfig) -> list[str]:
    return [
        "sliding_attention" if config.is_local(index) else "full_attention"
        for index in range(config.layers)
    ]


def _require(theirs: Mapping[str, Any], **supported: tuple[Any, ...]) -> None:
    for key, values in supported.items():
        if theirs.get(key) not in values:
            raise UserError(
                f"it has {key}={theirs.get(key)!r}; only the usual {', '.join(_MODULES)} "
                "encoders are supported"
            )
