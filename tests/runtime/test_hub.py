"""The real hub client, against a hub of one file on this machine's loopback."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from fdde.errors import FddeError
from fdde.runtime import hub as hub_module
from fdde.runtime.hub import HubFile, published

WEIGHTS, COMMIT = bytes(range(256)) * 64, "c0" * 20
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()
PINNED = HubFile("owner/trunk", COMMIT, sha256=SHA256)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path, self.headers["user-agent"]))
        self.send_response(200)
        for header in {"X-Repo-Commit": COMMIT, "ETag": SHA256, "Content-Length": len(WEIGHTS)}.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.contents)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.contents = [], WEIGHTS
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def damage(path):
    """In place, and leaving the size and the modification time as they were."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the clock is coarser than this test
        with path.open("r+b") as file:
            file.write(b"\xff" * 100)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_download_is_announced_and_then_needs_neither_network_nor_hashing(hub, caplog, monkeypatch, tmp_path):
    assert PINNED.fetch().read_bytes() == WEIGHTS
    assert caplog.messages == ["downloading model.safetensors from huggingface.co/owner/trunk"]
    assert (tmp_path / "cache/fdde").stat().st_mode & 0o077 == 0
    hub.requests.clear()
    monkeypatch.delattr(hashlib, "file_digest")
    assert PINNED.fetch().read_bytes() == WEIGHTS
    assert not hub.requests
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("file", [PINNED, HubFile("owner/trunk", COMMIT), HubFile("owner/trunk")])
def test_a_damaged_file_is_downloaded_again(hub, file, has_links):
    path = file.fetch()
    if not has_links:
        path.resolve().replace(path)
    damage(path)
    assert file.fetch().read_bytes() == WEIGHTS


def test_a_damaged_file_is_refused_without_a_network(hub, monkeypatch):
    damage(PINNED.fetch())
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(FddeError, match=r"model\.safetensors is damaged.*Connect to the network once"):
        PINNED.fetch()


def test_a_download_with_other_contents_is_refused(hub):
    hub.contents = WEIGHTS[::-1]
    with pytest.raises(FddeError, match=f"SHA-256 is not {SHA256}"):
        PINNED.fetch()


def test_a_model_that_records_no_checksum_is_held_to_the_packages_pin(hub, monkeypatch):
    monkeypatch.setitem(hub_module._PINS, "owner/trunk", (COMMIT, "0" * 64))
    with pytest.raises(FddeError, match="SHA-256 is not 0000"):
        HubFile("owner/trunk", COMMIT).fetch()


def test_a_branch_is_pinned_at_its_first_download(hub, monkeypatch):
    assert published("owner/trunk").pinned() == PINNED
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert published("owner/trunk").pinned() == PINNED


def test_a_cache_that_cannot_be_written_costs_only_time(hub, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert PINNED.fetch().read_bytes() == WEIGHTS


def test_the_client_reports_nothing_and_keeps_the_programs_own_setting(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr("huggingface_hub.utils._headers.is_torch_available", lambda: True)
    PINNED.fetch()
    assert {path for _, path, _ in hub.requests} == {f"/owner/trunk/{COMMIT}/model.safetensors"}
    assert not any("torch" in agent or "agent" in agent for _, _, agent in hub.requests)
    assert constants.HF_HUB_DISABLE_TELEMETRY is False


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_timeout_of_years_does_not_stop_a_download(hub, monkeypatch, setting):
    monkeypatch.setattr(constants, setting, 10**9)
    assert PINNED.fetch().read_bytes() == WEIGHTS
    assert getattr(constants, setting) == 10**9
