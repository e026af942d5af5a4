import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lengthxfer.data.raw_files import RawFile
from lengthxfer.errors import UserError

SHA256 = hashlib.sha256(b"right").hexdigest()


@pytest.fixture(autouse=True)
def _empty_cache_and_no_waiting(server, monkeypatch, tmp_path):
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LENGTHXFER_DATA", str(tmp_path))
    monkeypatch.setattr(time, "sleep", lambda _: None)
    (server.folder / "a.dat").write_bytes(b"right")


@pytest.mark.parametrize("sha256", [SHA256, None])
@pytest.mark.parametrize("status", [503, 429, 202, 200])
def test_an_error_or_an_empty_reply_is_tried_again(server, sha256, status):
    server.statuses += [status] * 2
    assert RawFile("a.dat", f"{server.url}/a.dat", sha256).locate().read_bytes() == b"right"
    assert len(server.requests) == 3


def test_a_redirect_is_followed(server):
    server.statuses.append(302)
    server.headers["Location"] = "/a.dat"
    assert RawFile("a.dat", f"{server.url}/moved").locate().read_bytes() == b"right"
    assert server.requests == ["/moved", "/a.dat"]


@pytest.mark.parametrize(
    ("name", "content", "sha256", "cause"),
    [
        ("b.dat", None, SHA256, "404"),
        ("b.dat", b"tampered", SHA256, "SHA256"),
        ("b.dat", b"", None, "no file"),
        ("b.html", b"<p>Sign in", None, "web page"),
    ],
)
def test_a_failed_download_says_what_to_fetch_and_keeps_nothing(
    server, tmp_path, name, content, sha256, cause
):
    if content is not None:
        (server.folder / name).write_bytes(content)
    file = RawFile("clt/b.dat", f"{server.url}/{name}", sha256)
    with pytest.raises(UserError) as caught:
        file.locate()
    assert all(part in str(caught.value) for part in (cause, file.url, f"{tmp_path}/clt/b.dat"))
    assert {path.name for path in tmp_path.glob("cache/downloads/clt/*")} <= {"b.dat.lock"}


def test_a_damaged_download_is_fetched_again(server):
    file = RawFile("a.dat", f"{server.url}/a.dat", SHA256)
    file.locate().write_bytes(b"rig")
    assert file.locate().read_bytes() == b"right"


def test_jobs_that_start_together_download_once(server):
    file = RawFile("a.dat", f"{server.url}/a.dat")
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: file.locate().read_bytes(), range(8))) == {b"right"}
    assert server.requests == ["/a.dat"]


def test_tests_download_from_the_loopback_address_alone(server):
    with pytest.raises(pytest.fail.Exception, match="tried to download"):
        RawFile("a.dat", f"http://localhost:{server.server_port}/a.dat").locate()
    assert not server.requests
