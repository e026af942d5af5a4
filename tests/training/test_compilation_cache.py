import os
import subprocess
import sys

SCRIPT = """
import warnings
import jax
from lengthxfer.training.compilation_cache import keep_compiled_programs

keep_compiled_programs()
print(jax.jit(lambda x: x + 1)(2))
warnings.warn("something else")
"""


def test_a_truncated_program_is_compiled_and_stored_again(tmp_path):
    environment = os.environ | {"LENGTHXFER_CACHE": str(tmp_path), "JAX_PLATFORMS": "cpu"}

    def run():
        command = [sys.executable, "-c", SCRIPT]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.stdout == "3\n"
        assert "something else" in done.stderr
        assert "compilation cache" not in done.stderr

    run()
    (program,) = tmp_path.glob("compiled/*")
    os.truncate(program, 20)
    run()
    rebuilt = program.stat()
    assert rebuilt.st_size > 20
    run()
    assert program.stat().st_mtime_ns == rebuilt.st_mtime_ns
