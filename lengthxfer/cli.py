"""Train a classifier on your own texts, then predict, evaluate, explain, embed and export."""

import argparse
import logging
import sys
from collections.abc import Sequence

import lengthxfer
from lengthxfer import console
from lengthxfer.data.read_options import FILE_HELP, ReadOptions, add_reading_flags

__all__: list[str] = []


def _parser() -> console.Parser:
    parser = console.Parser(prog="lengthxfer", description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=lengthxfer.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.add_argument(
            "--register", metavar="FILE", help="a config file with your own method"
        )
        if name != "train":
            kinds = "an encoder's hub name or folder, a workdir or " * (name == "embed")
            command.add_argument("model", metavar="MODEL", help=f"{kinds}a saved model's folder")
        count = None if name == "evaluate" else "?"
        command.add_argument("file", metavar="FILE", nargs=count, help=FILE_HELP)
        add_reading_flags(command, labelled=name in ("train", "evaluate"))
        return command

    train = add("train", "train a model on a labelled file")
    train.epilog = "--config.KEY=VALUE overrides a model or training key, such as model.name."
    train.add_argument("--out", metavar="MODEL", required=True, help="the folder to save it as")
    train.add_argument("--overwrite", action="store_true", help="replace a model saved there")
    train.add_argument("--unlabeled", metavar="FILE", help="texts like those you will classify")
    train.add_argument(
        "--labels", metavar="FILE", help="a table of label and description; it can replace FILE"
    )
    train.add_argument("--target-labeled", metavar="FILE", help="a few of those, with labels")
    train.add_argument(
        "--preset", default="fast", help="fast (the default) or best (adds a transformer)"
    )
    train.add_argument(
        "--multi-label", action="store_true", help="a text may have any number of labels"
    )
    train.add_argument(
        "--ordinal",
        action=argparse.BooleanOptionalAction,
        help="whether the labels are ratings on a scale (default: by the labels and texts)",
    )
    train.add_argument("--direction", help="short_to_long or long_to_short (default: by length)")
    train.add_argument("--language", help="english, or any other (default: by the texts)")
    train.add_argument(
        "--class-weight", action="append", metavar="W", help="balanced, or LABEL=WEIGHT; repeatable"
    )

    predict = add("predict", "give each text a label and probabilities")
    predict.add_argument("--out", metavar="FILE", help="write here, not to standard output")
    predict.add_argument(
        "--format", choices=["jsonl", "csv", "parquet", "xlsx"], help="default: by --out, or jsonl"
    )
    predict.add_argument(
        "--keep-column", action="append", metavar="NAME", help="copy it from FILE; repeat, or A,B"
    )
    predict.add_argument(
        "--min-confidence", metavar="P", type=float, help="give no label below this probability"
    )
    predict.add_argument(
        "--least-sure", metavar="N", type=int, help="list only the N texts to label next"
    )

    evaluate = add("evaluate", "score a model on a labelled file")
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")
    evaluate.add_argument(
        "--plot", metavar="FILE", help="accuracy by length, confidence and coverage: png, svg, pdf"
    )
    evaluate.add_argument(
        "--mistakes", metavar="FILE", help="the errors, most confident first, as .csv or .jsonl"
    )

    explain = add("explain", "give each sentence its probabilities and weight, as JSON Lines")
    explain.add_argument("--out", metavar="FILE", help="write here, not to standard output")
    explain.add_argument("--html", metavar="FILE", help="also write a page with coloured sentences")

    embed = add("embed", "give each text a vector: the mean of an encoder's last states")
    embed.add_argument("--out", metavar="FILE", required=True, help="the .npy file to write")

    summary = "write a preset's model or a BERT for ONNX Runtime, or a BERT for transformers"
    export = commands.add_parser("export", help=summary, description=summary, allow_abbrev=False)
    export.add_argument(
        "file", metavar="WORKDIR_OR_MODEL", help="a finished run, a checkpoint or a saved model"
    )
    export.add_argument("--format", required=True, choices=["onnx", "huggingface"])
    export.add_argument("--out", metavar="DIR", required=True, help="the folder to write")
    export.add_argument("--overwrite", action="store_true", help="replace an export there")
    return parser


def _run(arguments: Sequence[str] | None) -> None:
    parser = _parser()
    flags, others = parser.parse_known_args(arguments)
    if flags.file is None and others and not others[0].startswith("--"):
        flags.file = others.pop(0)  # argparse loses an optional FILE that follows a flag.
    if others and flags.command != "train":
        parser.error(f"stray argument {others[0]!r}")
    if flags.file is None and flags.command == "train":
        if not flags.labels:
            parser.error("give a labelled FILE, or --labels and --unlabeled")
    elif flags.file is None and sys.stdin.isatty():
        parser.error("give a FILE, or - to type texts")
    logging.getLogger("lengthxfer").setLevel(logging.INFO)

    # Late, so that --help comes at once.
    from lengthxfer.data.files import STDIN
    from lengthxfer.training.compilation_cache import keep_compiled_programs

    keep_compiled_programs()
    if flags.command == "export":
        from lengthxfer.commands.export import export

        export(flags.file, flags.out, flags.format, overwrite=flags.overwrite)
        return
    if flags.register:
        from lengthxfer.flags import register_from

        register_from(flags.register)
    options = ReadOptions.from_flags(flags)
    file = STDIN if flags.file is None else flags.file
    if flags.command == "train":
        from lengthxfer.commands.train import train

        train(flags, others, options)
    elif flags.command == "embed":
        from lengthxfer.commands.embed import embed

        embed(flags.model, file, options, flags.out)
    elif flags.command == "evaluate":
        from lengthxfer.commands.evaluate import evaluate

        outputs = {"as_json": flags.json, "plot": flags.plot, "mistakes": flags.mistakes}
        evaluate(flags.model, file, options, **outputs)
    else:
        from lengthxfer.commands.predict import explain, predict

        if flags.command == "predict":
            names = "out", "format", "min_confidence", "least_sure"
            predict(flags.model, file, options, **{name: getattr(flags, name) for name in names})
        else:
            explain(flags.model, file, options, flags.out, flags.html)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    is_training = "train" in (sys.argv[1:] if arguments is None else arguments)[:1]
    return console.exit_status(lambda: _run(arguments), resumes=is_training)


def script() -> None:
    console.set_up_process()
    sys.exit(main())


if __name__ == "__main__":
    script()
