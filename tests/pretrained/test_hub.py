import os
import subprocess
import sys

import pytest

from lengthxfer import keys
from lengthxfer.pretrained.hub import REVISIONS

SCRIPT = """
import sys
from lengthxfer.pretrained.hub import model_file
print(model_file(sys.argv[1], "config.json").read_text())
"""


def test_the_default_models_are_pinned():
    vectors = {keys.ENGLISH_VECTORS, keys.MULTILINGUAL_VECTORS}
    assert vectors | {keys.ENGLISH_ENCODER, "sentence-transformers/LaBSE"} <= set(REVISIONS)


@pytest.mark.parametrize(
    ("model", "revision", "status"),
    [
        ("intfloat/e5-base-v2", "f52bf8ec8c7124536f0efb74aca902b2995e5bcd", 503),
        ("some/model", "main", 429),
    ],
)
def test_a_download_outlasts_a_busy_hub_and_later_runs_ask_nothing(
    server, tmp_path, model, revision, status
):
    served = server.folder / model / "resolve" / revision / "config.json"
    served.parent.mkdir(parents=True)
    served.write_text("{}")
    server.statuses.append(status)
    server.headers |= {"ETag": "abc", "X-Repo-Commit": "a" * 40 if revision == "main" else revision}
    environment = os.environ | {
        "HF_ENDPOINT": server.url,
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    command = [sys.executable, "-c", SCRIPT, model]
    assert subprocess.check_output(command, env=environment, timeout=120) == b"{}\n"
    assert set(server.requests) == {f"/{model}/resolve/{revision}/config.json"}
    server.requests.clear()
    assert subprocess.check_output(command, env=environment, timeout=120) == b"{}\n"
    assert not server.requests
