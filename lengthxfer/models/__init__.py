"""The Flax Linen modules, usable alone. docs/extending.md has an example.

The length-transfer models map `Documents`, made by `batch_documents`, to `Outputs`.
Their shapes: D documents, S segments, N texts of either kind, U distinct tokens in a
batch, E embedding size, H encoding size, C classes.

The sequence models take `Sequences`, made by `batch_sequences`.
"""

from lengthxfer.batching.documents import Documents, batch_documents
from lengthxfer.batching.sequences import Sequences, batch_sequences
from lengthxfer.models.bert import Bert
from lengthxfer.models.bert_heads import BertClassifier, BertForPretraining, TextBert
from lengthxfer.models.cnn import CNN, BaggedCNN, CNNx2
from lengthxfer.models.conv_pool import ConvPool
from lengthxfer.models.layers import Embedding, Outputs, TextCNN
from lengthxfer.models.letranets import LeTraNets
from lengthxfer.models.milnet import MILNet
from lengthxfer.models.sequence_classifiers import ConvPoolCNN, LSTMClassifier
from lengthxfer.models.transformer import BertConfig

__all__ = [
    "CNN",
    "BaggedCNN",
    "Bert",
    "BertClassifier",
    "BertConfig",
    "BertForPretraining",
    "CNNx2",
    "ConvPool",
    "ConvPoolCNN",
    "Documents",
    "Embedding",
    "LSTMClassifier",
    "LeTraNets",
    "MILNet",
    "Outputs",
    "Sequences",
    "TextBert",
    "TextCNN",
    "batch_documents",
    "batch_sequences",
]
