import gc
import http.server
import os
import threading
from pathlib import Path

# The hub's client passes by `_no_upstream`. It reads this on import, and subprocesses inherit it.
os.environ["HF_HUB_OFFLINE"] = "1"

import hypothesis
import jax
import pytest
from requests.adapters import HTTPAdapter

from lengthxfer.calibration import calibrate
from lengthxfer.training.compilation_cache import keep_compiled_programs
from tests import toys

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
# The toys take longer to compile than to run.
jax.config.update("jax_disable_most_optimizations", True)
# The workers keep the cores busy, so splitting a program to compile it in parallel only adds work.
os.environ["XLA_FLAGS"] = "--xla_cpu_parallel_codegen_split_count=1"
if jax.__version_info__ < (0, 11):  # Its older code generator takes half the time.
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
hypothesis.settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None)
hypothesis.settings.load_profile("quick")

REAL_DATA = os.environ.get("LENGTHXFER_DATA")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """One for all workers, which compile many of the same programs."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["LENGTHXFER_CACHE"] = str(shared / "cache")
    keep_compiled_programs()
    # Tracing makes so many objects that collecting them would take a good part of the run.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _no_upstream(monkeypatch):
    """A test that lacks a file must fail here, not fetch it."""
    send = HTTPAdapter.send  # Every request of a data download passes here, redirects too.

    def send_locally(adapter, request, **options):
        if not request.url.startswith("http://127.0.0.1:"):
            pytest.fail(f"a test tried to download {request.url}")
        return send(adapter, request, **options)

    monkeypatch.setattr(HTTPAdapter, "send", send_locally)
    monkeypatch.delenv("LENGTHXFER_DATA", raising=False)


@pytest.fixture
def toy_data(monkeypatch, tmp_path):
    """Stands in for `LENGTHXFER_DATA`, with made-up reviews as MOV_KO."""
    toys.write_reviews(tmp_path / "data" / "clt" / "naver")
    monkeypatch.setenv("LENGTHXFER_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture(scope="session", autouse=True)
def _one_device():
    """Runs take all devices, and eight on two cores are slow. `toys.on_devices` asks for more."""
    with toys.on_devices(1):
        yield


@pytest.fixture
def _few_texts_calibrate(monkeypatch):
    monkeypatch.setattr(calibrate, "MIN_IN_POOL", 1)
    monkeypatch.setattr(calibrate, "IN_POOL_FOR_A_CLASS", 1)


@pytest.fixture
def real_data(monkeypatch):
    if not REAL_DATA or not (Path(REAL_DATA) / "clt").is_dir():
        pytest.skip("LENGTHXFER_DATA does not name a folder with the real data")
    monkeypatch.setenv("LENGTHXFER_DATA", REAL_DATA)
    return Path(REAL_DATA)


@pytest.fixture
def server(tmp_path):
    """Serves `server.folder` on loopback at `server.url`, and lists `server.requests`.

    The first requests get the empty replies in `server.statuses`. All get `server.headers`.
    """
    folder, requests = tmp_path / "served", []
    folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=folder)

        def send_head(self):
            requests.append(self.path)
            if not self.server.statuses:
                return super().send_head()
            self.send_response(self.server.statuses.pop(0))
            return self.end_headers()

        def end_headers(self):
            for header in self.server.headers.items():
                self.send_header(*header)
            super().end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.folder, httpd.requests = folder, requests
        httpd.statuses, httpd.headers = [], {}
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()
