"""`embed` from raw texts, beside transformers and ONNX Runtime on batches of about one length."""

import copy
import functools
import sys
import tempfile
from collections.abc import Callable

import numpy as np
import onnxruntime
import torch
import transformers
from ml_collections import ConfigDict
from onnxruntime.quantization import quantize_dynamic

from experiments.speed.workloads.peer_device import PEER_DEVICE, tensor
from experiments.speed.workloads.race import Workload
from lengthxfer.inference.embedding import Embedder, open_encoder
from lengthxfer.ops.products import has_fast_bfloat16
from lengthxfer.pretrained.hub import REVISIONS
from lengthxfer.tasks import transfer

INT8 = "ONNX Runtime, int8"
_PEERS_TOKENS, _LONGEST = 2048, 512  # In a batch, and in a text.
_TOKENS_TIMES_WIDTH = 6_000_000  # In the texts, which are read three times.
_LEAST_COSINE = 0.999
Encode = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From ids and their mask to states.


def embedding(config: ConfigDict, scale: float) -> Workload:
    """Times the source's texts: MOV_EN's sentences, or its reviews of up to 512 tokens."""
    name, texts = config.model.pretrained, transfer.load_data(config).splits.labelled.texts
    embedder = Embedder(open_encoder(name))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=REVISIONS.get(name))
    fitting = [
        (text, len(ids))
        for text, ids in zip(texts, tokenizer(texts).input_ids, strict=True)
        if len(ids) <= _LONGEST
    ]
    totals = np.cumsum([length for _, length in fitting])
    count = max(2, int(np.searchsorted(totals, scale * _TOKENS_TIMES_WIDTH / embedder.size)))
    texts = [text for text, _ in fitting[:count]]

    def ours(texts: list[str]) -> np.ndarray:
        return np.concatenate(list(embedder(texts)))

    def theirs(encode: Encode, texts: list[str]) -> np.ndarray:
        ids, means = tokenizer(texts).input_ids, []
        order = left = np.argsort([-len(each) for each in ids])
        while len(left):
            batch, left = np.split(left, [max(1, _PEERS_TOKENS // len(ids[left[0]]))])
            rows = tokenizer.pad({"input_ids": [ids[i] for i in batch]}, return_tensors="np")
            mask = rows.attention_mask[..., None]
            means.append((encode(rows.input_ids, rows.attention_mask) * mask).sum(1) / mask.sum(1))
        return np.concatenate(means)[order.argsort()]

    peers = {title: functools.partial(theirs, encode) for title, encode in _engines(name).items()}

    def same() -> None:
        found, exact = ours(texts), peers["ONNX Runtime, float32"](texts)
        cosines = (
            (found * exact).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(exact, axis=1)
        )
        print(f"The least cosine with float32 is {cosines.min():.5f}", file=sys.stderr)
        assert cosines.min() > _LEAST_COSINE, "the two sides compute different things"

    return Workload([texts], [texts] * 3, 3 * totals[count - 1], ours, peers, same, inexact=[INT8])


class _States(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(name, revision=REVISIONS.get(name))

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(ids, mask).last_hidden_state


@functools.lru_cache(maxsize=1)
def _engines(name: str) -> dict[str, Encode]:
    """PyTorch gets bfloat16 weights, which spare it autocast's conversions."""
    model, dtype = _States(name).eval(), "bfloat16" if has_fast_bfloat16() else "float32"
    narrow = copy.deepcopy(model).to(PEER_DEVICE, getattr(torch, dtype))

    def in_torch(forward: Callable) -> Encode:
        return torch.no_grad()(lambda *x: forward(*map(tensor, x)).float().cpu().numpy())

    def in_onnx_runtime(path: str) -> Encode:
        session = onnxruntime.InferenceSession(path)
        return lambda ids, mask: session.run(None, {"ids": ids, "mask": mask})[0]

    with tempfile.TemporaryDirectory() as folder:
        exact, rounded, names = f"{folder}/exact.onnx", f"{folder}/int8.onnx", ["ids", "mask"]
        example, axes = torch.tensor([[1, 1, 1], [1, 1, 0]]), {x: [0, 1] for x in names}
        torch.onnx.export(
            model, (example, example), exact, input_names=names, dynamic_axes=axes, dynamo=False
        )
        quantize_dynamic(exact, rounded)
        return {
            f"PyTorch, {dtype}": in_torch(narrow),
            f"PyTorch, {dtype}, compiled": in_torch(torch.compile(narrow, dynamic=True)),
            "ONNX Runtime, float32": in_onnx_runtime(exact),
            INT8: in_onnx_runtime(rounded),
        }
