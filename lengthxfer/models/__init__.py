"""The Flax Linen modules, usable alone. docs/models.md has an example.

A classifier maps `Documents`, made by `batch_documents`, to `Outputs`.

Shapes: D documents, S segments, N texts of either kind, U distinct tokens in a batch,
E embedding size, H encoding size, C classes.
"""

from lengthxfer.data.documents import Documents, batch_documents
from lengthxfer.models.bagged_cnn import BaggedCNN
from lengthxfer.models.cnn import CNN, CNNx2
from lengthxfer.models.layers import Embedding, TextCNN
from lengthxfer.models.letranets import LeTraNets
from lengthxfer.models.outputs import Outputs

__all__ = [
    "CNN",
    "BaggedCNN",
    "CNNx2",
    "Documents",
    "Embedding",
    "LeTraNets",
    "Outputs",
    "TextCNN",
    "batch_documents",
]
