"""A saved ensemble as a folder that needs ONNX Runtime, and neither JAX nor this package.

The folder carries a copy of the modules that `predict.py` imports, so it reads text as we do.
"""

import ast
import dataclasses
import importlib.metadata
import importlib.util
import io
import json
from pathlib import Path

import jax
import numpy as np

import lengthxfer
from lengthxfer.data.classes import class_names
from lengthxfer.errors import UserError
from lengthxfer.inference.classifier import Classifier
from lengthxfer.inference.ensemble import EnsembleScorer
from lengthxfer.inference.folder import AnyName, lexicon_file
from lengthxfer.storage import check_replaceable, write_folder

_PACKAGE = "text_runtime"  # The copy's name.
_NAMES = {
    *("model.onnx", "ngrams.npz", "settings.json", "predict.py", "requirements.txt", _PACKAGE),
    *("tokenizer.json", "words.json", "__pycache__"),
}
_MAX_BYTES = 2**31 - 2**20  # Of one ONNX file.


def export_onnx(model: Classifier, out: AnyName, *, overwrite: bool) -> None:
    """Writes the folder. Its labels are strings, as the commands print them."""
    model = dataclasses.replace(model, classes=class_names(model.classes))
    check_replaceable(out, "an export", lambda x: {"model.onnx"} < x <= _NAMES, overwrite=overwrite)
    write_folder(out, _files(model))


def _files(model: Classifier) -> dict[str, bytes]:
    scorer = _checked(model)
    from lengthxfer.export.graph import to_onnx

    frozen, arrays = scorer.frozen, io.BytesIO()
    np.savez(arrays, **scorer.params["index"])
    fields = "classes", "class_prior", "multi_label", "ratings"
    settings = {
        "model": {name: getattr(model, name) for name in fields},
        "calibration": model.calibration and dataclasses.asdict(model.calibration),
        "pooling": dataclasses.asdict(scorer.module),
        "tokens": {
            x.name: getattr(scorer.tokens, x.name) for x in dataclasses.fields(scorer.tokens)[1:]
        },
        "encoder": frozen
        and {"cls": frozen.cls, "sep": frozen.sep, "max_length": frozen.config.max_length},
    }
    # These two decide where a text is cut, so they are the versions that the model ran with.
    pinned = [f"{name}=={importlib.metadata.version(name)}" for name in ("sentencex", "tokenizers")]
    requirements = [
        "# For Python 3.11 or later.",
        "numpy>=2",
        "onnxruntime>=1.19",
        "regex",
        *pinned,
    ]
    return {
        "model.onnx": to_onnx(scorer),
        "ngrams.npz": arrays.getvalue(),
        "settings.json": json.dumps(settings, indent=1).encode(),
        "requirements.txt": "".join(f"{line}\n" for line in requirements).encode(),
        **lexicon_file(scorer.tokens.lexicon),
        **_sources(),
    }


def _checked(model: Classifier) -> EnsembleScorer:
    scorer, config = model.scorer, model.about["config"]["model"]
    if not isinstance(scorer, EnsembleScorer):
        raise UserError(
            f"{model.method} can't be exported to ONNX; "
            "only the ensemble can, which the presets train"
        )
    encoder = scorer.frozen and scorer.frozen.config
    if encoder and (not encoder.is_original or encoder.conv_pool_layers):
        raise UserError(
            f"{config['pretrained']} can't be exported to ONNX; only an encoder with BERT's "
            "own layout can"
        )
    if sum(x.nbytes for x in jax.tree.leaves(scorer.params)) > _MAX_BYTES:
        raise UserError(f"this {model.method} is over ONNX's limit of 2 GB in one file")
    if not importlib.util.find_spec("onnx"):
        raise UserError("exporting to ONNX needs the onnx extra: pip install 'lengthxfer[onnx]'")
    return scorer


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
