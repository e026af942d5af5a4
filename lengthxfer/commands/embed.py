"""`lengthxfer embed`: one vector for each record, as a NumPy file."""

import numpy as np

from lengthxfer.commands.inputs import in_batches
from lengthxfer.commands.outputs import binary_output, check_output, is_stream
from lengthxfer.data.files.reading import Reading, ReadOptions, Record
from lengthxfer.errors import UserError
from lengthxfer.inference.embedding import Embedder, open_encoder
from lengthxfer.terminal import progress_bar


def embed(model: str, file: str, options: ReadOptions, out: str) -> None:
    if is_stream(out) or not out.lower().endswith(".npy"):
        raise UserError(f"--out must name a .npy file, not {out}")
    check_output(out, file, model)
    embedder, count = Embedder(open_encoder(model)), 0
    with binary_output(out) as output, progress_bar("Embedding", None, "texts", shown=True) as bar:

        def write_header() -> None:
            """NumPy pads it, so that it keeps its length however many rows there are."""
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, embedder.size)}
            output.seek(0)
            np.lib.format.write_array_header_1_0(output, header)

        def handle(records: list[Record], _: Reading) -> None:
            nonlocal count
            for vectors in embedder([record.text for record in records]):
                output.write(vectors.astype("<f4").tobytes())
                count += len(vectors)
                bar.update(len(vectors))

        write_header()
        in_batches(file, options, handle, for_blank="the vector of an empty text")
        write_header()
    print(f"Wrote {count:,} vectors of size {embedder.size} to {out}")
