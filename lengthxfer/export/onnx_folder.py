"""A classifier or an encoder as a folder that needs ONNX Runtime, and neither JAX nor this package.

The folder carries a copy of the modules that `predict.py` imports, so it reads text as we do.
"""

import ast
import dataclasses
import importlib.metadata
import importlib.util
import io
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

import lengthxfer
from lengthxfer.data.classes import class_names
from lengthxfer.errors import UserError
from lengthxfer.inference.classifier import Classifier
from lengthxfer.inference.ensemble import EnsembleScorer
from lengthxfer.inference.folder import AnyName, lexicon_file
from lengthxfer.inference.networks import SequenceScorer
from lengthxfer.models import BertClassifier
from lengthxfer.pretrained import Pretrained
from lengthxfer.storage import check_replaceable, write_folder
from lengthxfer.text.subwords import special_tokens
from lengthxfer.text.tokens import SequenceTokens

_PACKAGE = "text_runtime"  # The copy's name.
_NAMES = {
    *("model.onnx", "ngrams.npz", "settings.json", "predict.py", "requirements.txt", _PACKAGE),
    *("tokenizer.json", "words.json", "__pycache__"),
}
_MAX_BYTES = 2**31 - 2**20  # Of one ONNX file.
_Parts = tuple[dict[str, bytes], dict[str, Any], Any]  # Files, settings, and the reader of texts.


def export_onnx(model: Classifier | Pretrained, out: AnyName, *, overwrite: bool) -> None:
    """Writes the folder. Its labels are strings, as the commands print them."""
    check_replaceable(out, "an export", lambda x: {"model.onnx"} < x <= _NAMES, overwrite=overwrite)
    if not importlib.util.find_spec("onnx"):
        raise UserError("exporting to ONNX needs the onnx extra: pip install 'lengthxfer[onnx]'")
    files, settings, tokens = (
        _encoder(model) if isinstance(model, Pretrained) else _classifier(model)
    )
    settings["tokens"] = {x.name: getattr(tokens, x.name) for x in dataclasses.fields(tokens)[1:]}
    # These two decide where a text is cut, so they are the versions that the model ran with.
    pinned = [f"{name}=={importlib.metadata.version(name)}" for name in ("sentencex", "tokenizers")]
    requirements = [
        "# For Python 3.11 or later.",
        "numpy>=2",
        "onnxruntime>=1.19",
        "regex",
        *pinned,
    ]
    files["settings.json"] = json.dumps(settings, indent=1).encode()
    files["requirements.txt"] = "".join(f"{line}\n" for line in requirements).encode()
    write_folder(out, files | lexicon_file(tokens.lexicon) | _sources())


def _encoder(source: Pretrained) -> _Parts:
    from lengthxfer.export import networks

    special = special_tokens(source.tokenizer)
    tokens = SequenceTokens(source.tokenizer, source.window, (special.cls,), (special.sep,))
    return (
        {"model.onnx": networks.encoder(source.config, _checked(source.params["bert"]))},
        {},
        tokens,
    )


def _classifier(model: Classifier) -> _Parts:
    from lengthxfer.export import networks

    scorer, fields = model.scorer, ("class_prior", "multi_label", "ratings")
    settings: dict[str, Any] = {
        "model": {"classes": class_names(model.classes)} | {x: getattr(model, x) for x in fields},
        "calibration": model.calibration and dataclasses.asdict(model.calibration),
    }
    if isinstance(scorer, SequenceScorer) and isinstance(scorer.module, BertClassifier):
        if scorer.module.chunk_length and scorer.module.config.is_modern:
            raise UserError("a modern BERT with model.long_texts=chunks can't be exported to ONNX")
        graph = networks.classifier(scorer.module, _checked(scorer.params))
        return {"model.onnx": graph}, settings, scorer.tokens
    if not isinstance(scorer, EnsembleScorer):
        raise UserError(
            f"{model.method} can't be exported to ONNX; only the presets' models and BERTs can"
        )
    frozen, arrays = scorer.frozen, io.BytesIO()
    np.savez(arrays, **_checked(scorer.params)["index"])
    settings["pooling"] = dataclasses.asdict(scorer.module)
    settings["encoder"] = frozen and {
        "cls": frozen.cls,
        "sep": frozen.sep,
        "max_length": frozen.config.max_length,
    }
    return (
        {"model.onnx": networks.ensemble(scorer), "ngrams.npz": arrays.getvalue()},
        settings,
        scorer.tokens,
    )


def _checked(params: Any) -> Any:
    if sum(x.nbytes for x in jax.tree.leaves(params)) > _MAX_BYTES:
        raise UserError("this model is over ONNX's limit of 2 GB in one file")
    return params


def _sources() -> dict[str, bytes]:
    """Returns `predict.py`, and every module of ours that it imports, under the copy's name."""
    root, files = Path(lengthxfer.__file__).parent, {f"{_PACKAGE}/__init__.py": b""}
    pending = {"predict.py": Path(__file__).with_name("predict.py")}
    while pending:
        name, path = pending.popitem()
        source = path.read_text("utf-8")
        files[name] = source.replace("from lengthxfer.", f"from {_PACKAGE}.").encode()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("lengthxfer."):
                parts = str(node.module).split(".")[1:]
                for module in "/".join(parts), *("/".join([*parts, x.name]) for x in node.names):
                    copy, original = f"{_PACKAGE}/{module}.py", root / f"{module}.py"
                    if original.is_file() and copy not in files:
                        pending[copy] = original
    return files
