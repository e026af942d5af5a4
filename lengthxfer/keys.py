"""The config keys, each declared once with its default, its help and its range.

`TASK_KEYS` belong to every config of a task. The groups below it belong to the methods that
list them in `methods/registry.py`. `--help` and docs/keys.md are made from these.
"""

import dataclasses
import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from lengthxfer.errors import UserError

NUM_FOLDS = 5
DIRECTIONS = ("short_to_long", "long_to_short", "long_to_long", "short_to_short")
ENGLISH_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_VECTORS = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH_ENCODER = "intfloat/e5-base-v2"
# Beyond rounding, these only say how the work is done. A resumed run may change them.
CHANGE_NO_RESULT = (
    *("train.parallel", "train.sharding", "train.accumulation", "train.remat", "train.fast_path"),
    *("train.checkpoint_seconds", "train.keep_checkpoints", "train.log_every"),
)


def has_short_source(direction: str) -> bool:
    return direction.startswith("short")


class Range(NamedTuple):
    """The values that a key may take. The description completes "it must be ..."."""

    description: str
    holds: Callable[[Any], bool]

    def check(self, name: str, value: Any) -> None:
        if not self.holds(value):
            raise UserError(f"{name} must be {self.description}, not {value!r}")


def one_of(choices: Collection[str]) -> Range:
    return Range(f"one of {', '.join(choices)}", lambda value: value in choices)


def from_to(lowest: int, highest: int) -> Range:
    return Range(f"from {lowest} to {highest}", lambda value: lowest <= value <= highest)


def at_least(lowest: int) -> Range:
    return Range(f"{lowest} or more", lambda value: lowest <= value < math.inf)


ANY = Range("", lambda _: True)
POSITIVE = Range("above 0", lambda value: 0 < value < math.inf)
PROBABILITY = Range("from 0 to 1", lambda value: 0 <= value <= 1)
FRACTION = Range("at least 0 and below 1", lambda value: 0 <= value < 1)


@dataclasses.dataclass(frozen=True, eq=False)
class Key:
    """A config key.

    Attributes:
        default: A value; a type, for a key that is unset (None) by default; or a dict of these
            by task.
        used_if: Whether the key has an effect in a resolved config. Changing it in vain gets a
            warning.
    """

    name: str
    default: Any
    help: str
    range: Range = ANY
    used_if: Callable[[Any], Any] = lambda config: True

    def default_in(self, task: str) -> Any:
        return self.default[task] if isinstance(self.default, dict) else self.default


_EVERY_TASK = (
    Key(
        "seed", 0, "The same seed, machine and config give the same result.", from_to(0, 2**31 - 1)
    ),
    Key(
        "train.folds",
        {"transfer": NUM_FOLDS, "classify": 1, "pretrain": 1},
        "How many of the five folds to run. Only the transfer task has more than one.",
        from_to(1, NUM_FOLDS),
    ),
    Key(
        "train.epochs",
        {"transfer": 10, "classify": 20, "pretrain": 2000},
        "The most passes over the training texts in each stage. 0 is for a linear probe alone.",
        at_least(0),
    ),
    Key(
        "train.steps",
        int,
        "The most steps in all. Folds and stages share them evenly, and schedules scale with them.",
        POSITIVE,
    ),
    Key(
        "train.parallel",
        "jit",
        "How a step runs on several devices. pmap serves one host only.",
        one_of(("jit", "pmap")),
    ),
    Key(
        "train.accumulation",
        1,
        "Each device works through its share of a batch in this many parts, to save memory.",
        POSITIVE,
    ),
    Key(
        "train.sharding",
        "replicated",
        "fsdp divides the weights and the optimiser's state among the devices.",
        one_of(("replicated", "fsdp")),
    ),
    Key("train.checkpoint_seconds", 30.0, "Time between checkpoints.", at_least(0)),
    Key("train.keep_checkpoints", 2, "How many of the newest checkpoints to keep.", POSITIVE),
    Key(
        "train.log_every",
        10,
        "Steps between fetches of the metrics, which are still logged for every step. Hosts "
        "agree as often on saving and stopping.",
        POSITIVE,
    ),
)

_READ = Key(
    "data.read",
    "",
    "How to read your own files: the reading flags of the lengthxfer command, such as "
    "'--text-column review --where split=train'. Empty detects all.",
)

_LABELLED_DATA = (
    Key(
        "data.score_on",
        "test",
        "dev scores half of the target's training split (transfer) or the validation texts "
        "(classify). Use it for all tuning.",
        one_of(("test", "dev")),
    ),
    _READ,
    Key(
        "train.patience",
        3,
        "Epochs without a better validation accuracy that end a stage.",
        POSITIVE,
    ),
)

TRAINING = (
    Key(
        "train.batch_size",
        {"transfer": 32, "classify": 32, "pretrain": 16},
        "Texts in a step, over all devices.",
        POSITIVE,
    ),
    Key(
        "train.learning_rate",
        {"transfer": 1.0, "classify": 1e-3, "pretrain": 1e-3},
        "The peak of the schedule. Adadelta wants about 1, and the others about 0.001.",
        POSITIVE,
    ),
    Key(
        "train.optimizer",
        str,
        "Unset is the paper's: adadelta (transfer), adam (word models) or adamw (BERT). Muon takes "
        "the hidden layers' matrices, at Adam's scale, and leaves the rest to AdamW.",
        one_of(("adadelta", "adam", "adamw", "muon")),
    ),
    Key(
        "train.schedule",
        str,
        "Of the learning rate in each stage. Unset is the paper's: constant (transfer), "
        "inverse_time (word models) or linear (BERT). linear and cosine warm up, then fall to 0.",
        one_of(("constant", "linear", "cosine", "inverse_time")),
    ),
    Key(
        "train.warmup_share",
        0.1,
        "The share of the steps in which a linear or cosine schedule rises.",
        FRACTION,
        used_if=lambda config: config.train.schedule in ("linear", "cosine"),
    ),
    Key(
        "train.learning_rate_decay",
        1e-3,
        "The inverse_time schedule is learning_rate / (1 + decay * step).",
        at_least(0),
        used_if=lambda config: config.train.schedule == "inverse_time",
    ),
    Key(
        "train.weight_decay",
        0.01,
        "Of AdamW and Muon, on weight matrices.",
        at_least(0),
        used_if=lambda config: config.train.optimizer in ("adamw", "muon"),
    ),
    Key(
        "train.clip_norm",
        float,
        "The limit on the gradient's global norm; 0 is none. Unset is 1 for BERT, and else none.",
        at_least(0),
    ),
    Key(
        "train.dtype",
        "float32",
        "Of the computation. Weights and the optimiser stay in float32. auto is bfloat16 on a "
        "device that multiplies it natively, and else float32.",
        one_of(("float32", "bfloat16", "auto")),
    ),
    Key("train.remat", False, "Compute layers again in the backward pass, to save memory."),
    Key(
        "train.init_from",
        "",
        "Start from the weights in this checkpoint, such as WORKDIR/checkpoints/1000, of a run "
        "with the same model and vocabulary.",
    ),
)


VECTORS = Key(
    "model.vectors",
    ENGLISH_VECTORS,
    "The token vectors. A transformer's are reduced to model.embedding_size.",
    Range("a hub model, a folder, a vector file or 'random'", bool),
)
PRETRAINED = Key(
    "model.pretrained",
    "",
    "A finished pretraining workdir, or a BERT, DistilBERT, RoBERTa, XLM-R, MPNet or ModernBERT by "
    "hub name or folder. It brings its architecture and vocabulary. In the transfer task it "
    "replaces the vectors and the CNN.",
)


def _has_bert(config: Any) -> bool:
    return bool(config.model.pretrained)


PRETRAINED_LAYERS = Key(
    "model.pretrained_layers",
    int,
    "How many layers of model.pretrained to use, from the bottom. Unset uses all.",
    POSITIVE,
    used_if=_has_bert,
)
DROPOUT = Key(
    "model.dropout",
    {"transfer": 0.5, "classify": 0.1, "pretrain": 0.1},
    "The rate of dropout.",
    FRACTION,
)


def _has_no_bert(config: Any) -> bool:
    return not config.model.pretrained


_EMBEDDING_SIZE = Key(
    "model.embedding_size",
    {"transfer": 300, "classify": 100},
    "Of the token vectors. A vector file keeps its own size.",
    POSITIVE,
    used_if=_has_no_bert,
)


def has_vector_layers(config: Any) -> bool:
    """Tells whether `model.vectors` is in use and is a transformer. Word vectors have no layers."""
    name = config.model.vectors
    return _has_no_bert(config) and name != "random" and not Path(name).expanduser().is_file()


CNN = (
    _EMBEDDING_SIZE,
    Key(
        "model.vector_layers",
        0,
        "How many frozen layers of model.vectors give each token its vector, in context. 0 takes "
        "its table of input vectors, and trains that further.",
        at_least(0),
        used_if=has_vector_layers,
    ),
    Key(
        "model.filter_widths",
        (3, 4, 5),
        "Of the CNN's filters, in tokens.",
        Range(
            "one or more different whole numbers above 0",
            lambda widths: (
                0 < len(widths) == len(set(widths))
                and all(isinstance(width, int) and width > 0 for width in widths)
            ),
        ),
        used_if=_has_no_bert,
    ),
    Key("model.filters", 100, "How many filters each width has.", POSITIVE, used_if=_has_no_bert),
    DROPOUT,
    *TRAINING,
    Key(
        "train.balance_classes",
        False,
        "Give every class the same weight in the loss and in validation, unless weights are given.",
    ),
    Key(
        "train.averaging",
        0.0,
        "Validate and keep a moving average of the weights, which takes this share of each "
        "step's. 0 keeps the weights themselves.",
        FRACTION,
    ),
    Key("train.max_norm", 3.0, "The limit on the norm of each class's output weights.", POSITIVE),
    Key("train.fast_path", True, "On one CPU, take faster code that gives the same results."),
)

FROZEN_BERT = (
    PRETRAINED,
    PRETRAINED_LAYERS,
    Key(
        "model.tuned_layers",
        0,
        "How many of the pretrained layers to train, from the top.",
        at_least(0),
        used_if=_has_bert,
    ),
    Key(
        "train.tuning_rate",
        5e-5,
        "Adam's rate for model.tuned_layers.",
        POSITIVE,
        used_if=_has_bert,
    ),
)

ENSEMBLE = (
    VECTORS,
    dataclasses.replace(_EMBEDDING_SIZE, used_if=lambda config: True),  # Of an encoder's table too.
    PRETRAINED,
    PRETRAINED_LAYERS,
    Key(
        "model.ridge_penalty", 1.0, "A factor on the penalty of every view's regression.", POSITIVE
    ),
    Key("model.self_training", True, "Train again with soft labels for the unlabelled texts."),
    Key(
        "model.teacher",
        "",
        "A sentence encoder that helps to label the unlabelled texts, or a saved model to distil. "
        "It is no part of the new model. The presets take the MiniLM of their language.",
    ),
    Key(
        "model.decisive_labels",
        "",
        "Labels, with commas between, that one sentence gives to a text whatever the others say. "
        "Empty leaves it to the long texts, and 'none' is none.",
    ),
    Key(
        "model.passage_length",
        int,
        "Read runs of sentences of about this many characters in place of single ones. It suits "
        "training and predicting on long texts.",
        POSITIVE,
    ),
    Key(
        "model.training_sentences",
        8,
        "The most sentences of a text that the encoder reads in training. Prediction reads all.",
        POSITIVE,
        used_if=_has_bert,
    ),
)

LETRANETS = (
    Key("model.joint_training", True, "Whether a joint head reads both encodings."),
    Key(
        "model.prediction_regularization",
        0.1,
        "The weight of prediction regularisation in the loss: the paper's lambda. 0 turns it off.",
        at_least(0),
    ),
    Key("model.stepwise_pretraining", True, "Train in four stages, or else in one."),
)

_WORD_DROPOUT = Key(
    "model.word_dropout",
    0.0,
    "The share of tokens that are hidden in training: as zeros or, in BERT, as [MASK].",
    FRACTION,
)

WORDS = (
    VECTORS,
    _EMBEDDING_SIZE,
    Key("model.train_embeddings", True, "False freezes the word vectors."),
    Key("model.keep_stop_words", False, "True keeps stop words, and words under three letters."),
    _WORD_DROPOUT,
    *TRAINING,
    Key("train.l2", 0.01, "The penalty on the squared weights of the last layer.", at_least(0)),
)

LSTM_SIZE = Key("model.lstm_size", 128, "Of the LSTM's hidden state.", POSITIVE)


def _may_pool(config: Any) -> bool:
    return bool(config.model.conv_pool_layers or config.model.pretrained)


CONV_POOL = (
    Key(
        "model.conv_pool_layers",
        int,
        "How many conv-pool layers shorten the text. Unset is the paper's 2 for the word models; "
        "for BERT, none or the checkpoint's. "
        "A pretrained BERT without any gets new ones.",
        from_to(0, 8),
    ),
    Key(
        "model.conv_pool_width",
        5,
        "Of a conv-pool layer's filters, in tokens.",
        POSITIVE,
        used_if=_may_pool,
    ),
    Key(
        "model.conv_pool_size",
        2,
        "Of a conv-pool layer's pooling, in tokens.",
        POSITIVE,
        used_if=_may_pool,
    ),
)

CONV_POOL_AFTER = Key(
    "model.conv_pool_after",
    int,
    "Makes the conv-pool layers residual, and puts them after this many transformer layers. "
    "Unset is the paper's layers in the paper's BERT, and else 0.",
    at_least(0),
    used_if=_may_pool,
)

BERT_ARCHITECTURE = (
    Key(
        "model.architecture",
        "bert",
        "modern is ModernBERT's layout: rotary positions, pre-norm, a gated feed-forward network, "
        "no biases, and local attention in two layers of every three.",
        one_of(("bert", "modern")),
    ),
    Key(
        "model.positions",
        str,
        "How BERT knows the order of tokens. Unset is the architecture's.",
        one_of(("learned", "rotary")),
    ),
    Key(
        "model.norm",
        str,
        "Whether a layer norm comes before each block or after. Unset is the architecture's.",
        one_of(("pre", "post")),
    ),
    Key(
        "model.rotary_base",
        1000.0,
        "About the slowest wavelength of rotary positions, over 2 pi.",
        POSITIVE,
        used_if=lambda config: (
            config.model.positions == "rotary" or config.model.architecture == "modern"
        ),
    ),
    Key(
        "model.attention_window",
        64,
        "How many tokens to each side a layer with local attention sees.",
        POSITIVE,
        used_if=lambda config: config.model.architecture == "modern",
    ),
    Key(
        "model.tokenizer",
        "",
        "A hub model or a folder with a tokenizer.json. Empty trains a WordPiece vocabulary.",
    ),
    Key(
        "model.vocabulary_size", 16384, "Of the WordPiece vocabulary, if one is trained.", POSITIVE
    ),
    Key("model.layers", 6, "BERT's transformer layers.", POSITIVE),
    Key("model.hidden_size", 200, "Of BERT's states.", POSITIVE),
    Key("model.heads", 10, "Attention heads in each layer.", POSITIVE),
    Key("model.feed_forward_size", 800, "Of each layer's feed-forward network.", POSITIVE),
)

# The models of the shipped modern configs. Like defaults, they give way to a pretrained one.
SMALL_MODERN = {"model.architecture": "modern", "model.heads": 5, "model.feed_forward_size": 512}
TINY_MODERN = SMALL_MODERN | {
    "model.layers": 3,
    "model.hidden_size": 128,
    "model.heads": 2,
    "model.feed_forward_size": 256,
    "model.vocabulary_size": 8192,
    "model.conv_pool_size": 4,
}

FINE_TUNING = {
    "data.max_length": 512,
    "train.epochs": 3,
    "train.batch_size": 16,
    "train.learning_rate": 2e-4,
}

BERT = (
    PRETRAINED,
    *BERT_ARCHITECTURE,
    *CONV_POOL,
    CONV_POOL_AFTER,
    DROPOUT,
    *TRAINING,
)

BERT_CLASSIFIER = (
    Key(
        "model.chunk_length",
        256,
        "Tokens in each chunk, under model.long_texts=chunks.",
        at_least(8),
        used_if=lambda config: config.model.long_texts == "chunks",
    ),
    Key(
        "model.mean_pooling",
        False,
        "Classify the mean of the last states, not that of [CLS]. It suits brief pretraining. "
        "The modern architecture always does.",
    ),
    _WORD_DROPOUT,
    PRETRAINED_LAYERS,
    Key(
        "model.linear_probe",
        True,
        "Start a pretrained model's head as a logistic regression on its features, and keep that "
        "model unless fine-tuning beats it on the validation texts.",
        used_if=_has_bert,
    ),
)

TASK_CORPUS = "task:"


def _is_task(config: Any) -> bool:
    return bool(config.data.name.startswith(TASK_CORPUS))


TASK_KEYS = {
    "transfer": (
        *_EVERY_TASK,
        *_LABELLED_DATA,
        Key(
            "data.name",
            "mov_en",
            "mov_en, res_en, mov_ko, demo, a registered set, or a labelled file or folder.",
        ),
        Key("data.target", "", "Another set or file to score on. Empty means data.name."),
        Key(
            "data.direction",
            "short_to_long",
            "The length of the training texts, and of the scored ones.",
            one_of(DIRECTIONS),
        ),
        Key(
            "data.labels",
            "polarity",
            "fine means ratings: from 1 to 5, or consecutive whole numbers in your own files.",
            one_of(("polarity", "fine")),
        ),
        Key(
            "data.unlabeled",
            "",
            "Beside your own files, unlabelled target texts for SCL and for calibration.",
        ),
        Key("model.name", "letranets", "The method."),
        VECTORS,
        Key(
            "model.calibration",
            "none",
            "What the scores are corrected on: unlabelled target texts, or pseudo-texts made "
            "from the validation texts.",
            one_of(("none", "pseudo", "unlabeled")),
        ),
        Key(
            "model.target_shares",
            (),
            "The target's class prior, for calibration; for multi-label data, in per cent. Empty "
            "leaves it to the method.",
            Range(
                "whole numbers such as 30,70",
                lambda prior: not prior or (all(0 <= x < math.inf for x in prior) and any(prior)),
            ),
        ),
    ),
    "classify": (
        *_EVERY_TASK,
        *_LABELLED_DATA,
        Key(
            "data.name",
            "imdb",
            "imdb, newsgroups, stackoverflow, kindle, a registered set, or a labelled file or "
            "folder.",
        ),
        Key("data.variant", "", "Which edition of the set. Empty takes that of our tables."),
        Key(
            "data.max_length",
            950,
            "Tokens kept of a text, counted before the encoder. The run reports what it cut.",
            at_least(8),
        ),
        Key(
            "data.min_words",
            int,
            "Drop shorter texts. Unset is the paper's: 128 for newsgroups and stackoverflow.",
            at_least(0),
        ),
        Key(
            "data.train_texts",
            int,
            "The size of a fixed, stratified sample of the training texts.",
            POSITIVE,
        ),
        Key(
            "data.test_texts",
            int,
            "The size of a fixed, stratified sample of the test texts.",
            POSITIVE,
        ),
        Key("model.name", "encoder_lstm", "The method."),
        Key(
            "model.long_texts",
            "head",
            "Which tokens are kept: the start; a quarter from the start and the rest from the "
            "end; or the start, read by BERT as a bag of chunks.",
            one_of(("head", "head_tail", "chunks")),
        ),
    ),
    "pretrain": (
        *_EVERY_TASK,
        *BERT,
        Key(
            "data.name",
            "books",
            "books, a folder of text files, a JSON Lines or Parquet file or a folder of them, "
            "tfds:NAME, or task:NAME for the training texts of the classify task's data.name.",
        ),
        Key("data.variant", "", "Of task:NAME, as in the classify task.", used_if=_is_task),
        Key(
            "data.min_words",
            int,
            "Of task:NAME, as in the classify task.",
            at_least(0),
            used_if=_is_task,
        ),
        _READ,
        Key("data.length", 128, "Tokens in a row, for most of the run.", at_least(8)),
        Key(
            "data.max_length",
            int,
            "Tokens in a row, under train.long_share. Unset takes all that fit: 512, or 1,028 with "
            "one conv-pool layer.",
            at_least(8),
        ),
        Key(
            "train.long_share",
            0.1,
            "The last share of the steps, with rows of data.max_length. Its batches have fewer "
            "rows and as many tokens.",
            FRACTION,
        ),
        Key(
            "data.held_out_rows",
            256,
            "Rows scored from the held-out text, rounded up to whole batches.",
            POSITIVE,
        ),
        Key(
            "train.mask_share",
            0.15,
            "The share of tokens to predict. Held-out rows always have 0.15.",
            Range("above 0 and below 1", lambda value: 0 < value < 1),
        ),
        Key(
            "train.next_sentence",
            True,
            "False drops the next-sentence loss, and makes each row one piece of running text.",
        ),
        Key(
            "data.separate_documents",
            False,
            "End each file or record with [SEP], and let no token attend beyond its own.",
            used_if=lambda config: not config.train.next_sentence,
        ),
        Key(
            "train.heal",
            False,
            "In place of masked-LM, train the new residual conv-pool layers, and all above them, "
            "to give the states that model.pretrained gives without them.",
        ),
        Key("train.validate_every", 250, "Steps between scores on the held-out rows.", POSITIVE),
        Key("model.name", "bert", "The model.", one_of(("bert",))),
    ),
}
