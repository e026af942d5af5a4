import json
import socket
import subprocess
import sys
import threading

import fsspec
import numpy as np
import pytest
from etils import epath
from etils.epath import backend

from lengthxfer.data.corpus import Corpus
from lengthxfer.data.masking import MaskedPairs
from lengthxfer.errors import UserError
from lengthxfer.tasks.corpus import CorpusTokens
from lengthxfer.text.subwords import special_tokens
from lengthxfer.training import hosts
from tests import toys

# Process 1 is given a corpus that does not exist. Then process 0 is given one.
TWO_HOSTS = """
import hashlib, sys
from etils import epath
from lengthxfer.config import default_config
from lengthxfer.errors import UserError
from lengthxfer.tasks.corpus import CorpusTokens
from lengthxfer.training import hosts

address, index, corpus, workdir = sys.argv[1:]
sys.stdout = open(f"{workdir}{index}.txt", "w", 1)  # Gloo writes to the real one at any time.
hosts.join(False, address, 2, int(index))
config = default_config("pretrain")
config.data.name, config.data.length = corpus, 16
for stream in CorpusTokens(config, None, epath.Path(workdir)).load()[2]:
    print("tokens", hashlib.sha256(stream.path.read_bytes()).hexdigest())
config.data.name += "/nowhere"
try:
    CorpusTokens(config, None, epath.Path(workdir))
except UserError as error:
    print(error)
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path / "cache"))
    lines = (json.dumps({"text": f"One two three, and then {i}."}) for i in range(50))
    (tmp_path / "corpus.jsonl").write_text("\n".join(lines))
    settings = toys.PRETRAINING_SETTINGS | {"data.name": str(tmp_path / "corpus.jsonl")}
    return toys.task_config("pretrain", settings)


def load(config, workdir):
    _, content, streams = CorpusTokens(config, None, epath.Path(workdir)).load()
    return content, [stream.path.read_bytes() for stream in streams]


def forbid_reading(monkeypatch):
    def passages(*_, **__):
        yield pytest.fail("the corpus was read again")

    monkeypatch.setattr(Corpus, "passages", passages)


def test_a_second_run_takes_its_tokens_from_the_cache(config, tmp_path, monkeypatch):
    first = load(config, tmp_path / "first")
    forbid_reading(monkeypatch)
    assert load(config, tmp_path / "second") == first
    assert not (tmp_path / "first/tokens").exists()


def test_a_new_machine_takes_the_tokens_from_the_bucket(config, tmp_path, monkeypatch):
    class Bucket(fsspec.get_filesystem_class("memory")):
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("gs://"))

    monkeypatch.setattr(backend._FileSystemSpecBackend, "_get_filesystem", lambda *_: Bucket())
    first = load(config, "gs://bucket/restarted")
    assert sorted(Bucket().cat("gs://bucket/restarted/tokens/*").values()) == sorted(first[1])
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path / "empty"))
    forbid_reading(monkeypatch)
    assert load(config, "gs://bucket/restarted") == first


def test_a_bad_corpus_leaves_the_workdir_free(config, tmp_path):
    with (tmp_path / "corpus.jsonl").open("a") as file:
        file.write('\n{"text": "cut sho')
    with pytest.raises(UserError, match="line 51: not valid JSON"):
        toys.run(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_busy_process_keeps_answering_the_others(monkeypatch):
    answers = threading.Semaphore(0)
    monkeypatch.setattr(hosts, "_POLL_SECONDS", 0.001)
    monkeypatch.setattr(hosts, "any_process", lambda *x: answers.release() or list(x))
    assert hosts.on_leader_patiently(lambda: all(answers.acquire(timeout=30) for _ in range(3)))


def test_only_the_leader_reads_the_corpus_and_its_failure_stops_all(config, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", TWO_HOSTS, address, str(index), name, tmp_path / "run"],
            env=toys.environment() | {"LENGTHXFER_CACHE": str(tmp_path / f"cache{index}")},
        )
        for index, name in enumerate([config.data.name, "unread"])
    ]
    try:
        assert [process.wait(timeout=120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    leader, other = ((tmp_path / f"run{x}.txt").read_text().splitlines() for x in range(2))
    assert leader[0].startswith("tokens")
    assert other[:2] == leader[:2]
    assert "there is no corpus" in leader[2]
    assert "another process failed" in other[2]


def test_separate_records_end_with_sep_and_are_segments_of_their_rows(config, tmp_path):
    config.data.separate_documents, config.train.next_sentence = True, False
    tokenizer, _, (stream, _) = CorpusTokens(config, None, epath.Path(tmp_path / "run")).load()
    special = special_tokens(tokenizer)
    assert (stream.take(np.arange(stream.length)) == special.sep).sum() == 45
    batch = MaskedPairs(stream, special, 32, 0, pairs=False, separate=True).batch(0, 4, 1, range(1))
    inputs, tokens = toys.first_shard(batch.inputs), batch.labels["tokens"][0]
    np.put_along_axis(inputs.ids, inputs.predict_at, tokens, axis=1)
    is_new = np.diff(inputs.segment_ids[:, :-1]) > 0
    assert is_new.any(axis=1).all()
    np.testing.assert_array_equal(is_new, inputs.ids[:, :-2] == special.sep)

    config.model.architecture, config.model.conv_pool_layers = "modern", 1
    assert np.isfinite(toys.run(config, tmp_path / "whole")["mlm_loss"])
