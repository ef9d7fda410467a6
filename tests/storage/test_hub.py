"""Models in Hugging Face repositories, with the real client and a stand-in for the Hub on loopback."""

import hashlib
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants, snapshot_download

import mhan
from mhan import MhanError

COMMIT = "a" * 40
REVISIONS = ("main", "v2", "refs/pr/1", COMMIT)


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        found = re.fullmatch(r"(?:/api/models)?/(\w+/\w+)/(resolve|revision|tree)/([^/]+)/?(.*)", path)
        if not found or (files := self.server.repositories.get(found[1])) is None:
            return self.answer(401, **{"X-Error-Code": "RepoNotFound"})
        _, kind, revision, name = found.groups()
        if unquote(revision) not in REVISIONS:
            return self.answer(404, **{"X-Error-Code": "RevisionNotFound"})
        if kind == "revision":
            about = {"id": found[1], "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            return self.answer(200, json.dumps(about).encode())
        if kind == "tree":
            tree = [
                {"type": "file", "path": name, "size": len(data), "oid": digest(data)}
                for name, data in files.items()
            ]
            return self.answer(200, json.dumps(tree).encode())
        if name not in files:
            return self.answer(404, **{"X-Error-Code": "EntryNotFound"})
        self.server.asked.add(name)
        return self.answer(200, files[name], ETag=f'"{digest(files[name])}"')

    do_HEAD = do_GET

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


def digest(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(model_folder, tmp_path, monkeypatch):
    def loopback_only(host, *rest, look_up=socket.getaddrinfo, **options):
        assert host == "127.0.0.1"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = set()
        server.repositories = {
            "newsroom/topics": {path.name: path.read_bytes() for path in model_folder.iterdir()},
            "other/bert": {"model.safetensors": b"weights"},
        }
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("MHAN_CACHE", str(tmp_path / "cache"))
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("revision", ["", "@v2", "@refs/pr/1"])
def test_a_repository_is_fetched_and_then_found_offline(hub, model, monkeypatch, revision):
    assert mhan.load(f"newsroom/topics{revision}").label_sets == model.label_sets
    assert "README.md" not in hub.asked
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.repositories.clear()
    assert mhan.load(f"newsroom/topics{revision}").label_sets == model.label_sets


def test_what_the_hubs_own_tools_downloaded_opens_by_path_and_offline(hub, model, monkeypatch):
    snapshot = snapshot_download("newsroom/topics")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert mhan.load(snapshot).label_sets == mhan.load("newsroom/topics").label_sets == model.label_sets


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("other/bert", "holds no model of mhan's"),
        ("newsroom/private", "hf auth login"),
        ("newsroom/topics@v9", 'no revision "v9"'),
    ],
)
def test_a_wrong_name_gets_its_reason_and_downloads_nothing(hub, name, reason):
    with pytest.raises(MhanError, match=reason):
        mhan.load(name)
    assert not hub.asked


def test_offline_a_model_that_was_never_fetched_says_so(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(MhanError, match="cannot be reached"):
        mhan.load("newsroom/topics")


def test_a_mistyped_path_does_not_go_to_the_hub(hub, tmp_path):
    (tmp_path / "newsroom").mkdir()
    with pytest.raises(MhanError, match="no such model"):
        mhan.load("newsroom/topics")
    assert not hub.asked
