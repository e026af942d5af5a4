"""`lengthxfer export`: a model for ONNX Runtime, or a BERT as a folder that transformers loads."""

import logging
from typing import Any

from etils import epath
from tokenizers import Regex, Tokenizer, normalizers

from lengthxfer.config import default_config, flatten
from lengthxfer.errors import UserError
from lengthxfer.export.onnx_folder import export_onnx
from lengthxfer.fitting.run_record import RunRecord
from lengthxfer.inference import folder as model_folder
from lengthxfer.inference.classifier import Classifier
from lengthxfer.inference.networks import SequenceScorer
from lengthxfer.methods.bert import load_pretrained
from lengthxfer.models import BertClassifier
from lengthxfer.pretrained import Pretrained, hugging_face
from lengthxfer.storage import check_replaceable, folder_path, write_folder
from lengthxfer.tasks import classify, workdir
from lengthxfer.training.checkpoints import Checkpoint

_log = logging.getLogger(__name__)
_ONLY_BERT = "only a pretraining or a classifier with model.name=bert can be exported so"


def export(name: str, out: str, format: str, *, overwrite: bool) -> None:
    """Exports a saved model, a finished run's workdir or a checkpoint."""
    if format == "onnx":
        export_onnx(source := _source(name), out, overwrite=overwrite)
        function = "embed" if isinstance(source, Pretrained) else "predict"
        print(
            f"Exported to {out}. Install its requirements.txt, and call predict.py's {function}()."
        )
        return
    check_replaceable(out, "an export", lambda x: x == set(hugging_face.FILES), overwrite=overwrite)
    if isinstance(source := _source(name), Pretrained):
        length = source.config.max_length
        files, auto_class = hugging_face.to_files(
            source.config, source.params, source.tokenizer, length
        )
    else:
        files, auto_class = _classifier_files(source)
    write_folder(out, files)
    print(f"Exported to {out}. Load it with transformers' {auto_class} and AutoTokenizer.")


def _source(name: str) -> Classifier | Pretrained:
    folder = folder_path(name)
    if (folder / model_folder.RECORD).exists():
        return model_folder.load(name)
    if not Checkpoint.exists(name):
        if not (folder / workdir.RESULTS).exists():
            raise UserError(f"{name} is no saved model, finished run's workdir or checkpoint")
        stored = RunRecord.read(folder / workdir.RESULTS).config
        if stored["task"] == "transfer":
            raise UserError(f"{name} has model.name={stored['model']['name']}; {_ONLY_BERT}")
        if stored["task"] == "classify":
            return _model_of_run(folder, stored)
    return load_pretrained(name)


def _model_of_run(folder: epath.Path, stored: dict[str, Any]) -> Classifier:
    """Loads a run's saved model, after saving it if it is missing or from before an extension."""
    if (folder / workdir.MODEL).exists():
        model = model_folder.load(folder / workdir.MODEL)
        if model.about["config"] == stored:
            return model
    _log.info("Restoring the run, to save its model as %s", folder / workdir.MODEL)
    config = default_config("classify")
    config.update_from_flattened_dict(flatten(stored))
    classify.run(config, folder, save_model=True)
    return model_folder.load(folder / workdir.MODEL)


def _classifier_files(model: Classifier) -> tuple[dict[str, bytes], str]:
    scorer = model.scorer
    if not (isinstance(scorer, SequenceScorer) and isinstance(scorer.module, BertClassifier)):
        raise UserError(f"this model has model.name={model.method}; {_ONLY_BERT}")
    module, params, tokens = scorer.module, scorer.params, scorer.tokens
    assert isinstance(tokens.lexicon, Tokenizer)
    is_mean_of_bert = module.mean_pooling and not module.config.is_modern
    length = min(tokens.max_length, module.chunk_length or tokens.max_length)
    exported = hugging_face.to_files(
        module.config,
        {"bert": params["bert"]} if is_mean_of_bert else params,
        _with_our_normalisation(tokens.lexicon),
        length,
        model.classes,
    )
    if is_mean_of_bert:
        _log.warning(
            "warning: transformers' BERT can't classify a mean state, so this is the encoder alone"
        )
    _log.info(
        "Beyond %d tokens, lengthxfer reads a text in parts, and transformers cuts it", length
    )
    return exported


def _with_our_normalisation(tokenizer: Tokenizer) -> Tokenizer:
    """Adds what our classifiers do to a text before their tokeniser sees it."""
    ours = normalizers.NFC(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()
    theirs = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([*ours, *theirs])
    return tokenizer
