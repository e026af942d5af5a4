"""What transformers calls our settings and weights, for reading its models and writing ours."""

from collections.abc import Iterable, Mapping
from typing import Any

from lengthxfer.errors import UserError
from lengthxfer.models.transformer import BertConfig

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
    sizes = {ours: theirs[name] for ours, name in _SIZES.items()}
    if theirs["model_type"] == "modernbert":
        return _modern_config(theirs, sizes)
    _require(
        theirs,
        hidden_act=("gelu",),
        position_embedding_type=("absolute", None),
        is_decoder=(False, None),
    )
    if theirs["model_type"] != "bert":  # It counts positions from one after the padding id.
        sizes["max_positions"] -= theirs.get("pad_token_id", 1) + 1
    return BertConfig(
        **sizes,
        token_types=theirs.get("type_vocab_size", 2),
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
