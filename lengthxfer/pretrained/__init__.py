"""Weights for `lengthxfer.models.Bert`: ours, or those of the hub's usual encoders."""

from lengthxfer.pretrained import hugging_face, stored
from lengthxfer.pretrained.stored import Pretrained

__all__ = ["Pretrained", "load"]


def load(name: str) -> Pretrained:
    """Reads a finished pretraining workdir, a Hugging Face model's folder, or a hub name."""
    return stored.read(name) if stored.is_workdir(name) else hugging_face.read(name)
