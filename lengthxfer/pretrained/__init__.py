"""Weights for `lengthxfer.models.Bert`: ours, or the hub's BERT, RoBERTa, XLM-R and ModernBERT."""

from lengthxfer.pretrained import hugging_face, stored
from lengthxfer.pretrained.stored import Pretrained

__all__ = ["Pretrained", "load"]


def load(name: str) -> Pretrained:
    """Reads a finished pretraining workdir, a Hugging Face model's folder, or a hub name."""
    return stored.read(name) if stored.is_workdir(name) else hugging_face.read(name)
