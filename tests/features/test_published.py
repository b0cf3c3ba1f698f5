"""Downloads, against a stand-in hub on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tagrel_index.errors import SetupError
from tagrel_index.features.published import PublishedFile

CONTENT = bytes(range(256)) * 40
REVISION = "a" * 40
FILE = PublishedFile("maker/tiny", REVISION, "model.safetensors", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


class Hub(BaseHTTPRequestHandler):
    """Its publisher has replaced the file since the pinned revision."""

    def do_HEAD(self):
        content = self.server.content if f"/{REVISION}/" in self.path else b"retrained"
        if not self.server.down:  # otherwise it hangs up without an answer
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", REVISION)
            self.end_headers()
        return content

    def do_GET(self):
        self.server.downloads += "/resolve/" in self.path
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.downloads, server.down = CONTENT, 0, False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", lambda _: None)
        yield server
        server.shutdown()


def leave(folder, content):
    (folder / "tiny").mkdir()
    (folder / "tiny" / "model.safetensors").write_bytes(content)


def test_the_pinned_revision_is_downloaded_once(hub, tmp_path):
    leave(tmp_path, CONTENT[:1000])
    assert FILE.locate(None, tmp_path).read_bytes() == FILE.locate(None, tmp_path).read_bytes() == CONTENT
    assert hub.downloads == 1


def test_a_damaged_download_is_deleted_so_that_the_next_run_works(hub, tmp_path):
    hub.content = CONTENT[::-1]
    with pytest.raises(SetupError, match=r"damaged.*again"):
        FILE.locate(None, tmp_path)
    hub.content = CONTENT
    assert FILE.locate(None, tmp_path).read_bytes() == CONTENT


def test_an_unreachable_hub_gets_one_line_that_names_the_folder_setting(hub, tmp_path):
    hub.down = True
    with pytest.raises(SetupError, match=r"\ACannot download maker/tiny .*TAGREL_MODEL_FOLDER.*tiny/model\.safe.*\Z"):
        FILE.locate(None, tmp_path)


def test_a_model_folder_is_used_without_the_hub(hub, tmp_path):
    leave(tmp_path, CONTENT)
    assert FILE.locate(tmp_path, tmp_path / "downloads") == tmp_path / "tiny" / "model.safetensors"
    assert not hub.downloads


def test_a_missing_or_half_copied_file_in_the_folder_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"model\.safetensors is missing.*huggingface\.co/maker/tiny"):
        FILE.locate(tmp_path, tmp_path)
    leave(tmp_path, CONTENT[:10])
    with pytest.raises(SetupError, match="is incomplete"):
        FILE.locate(tmp_path, tmp_path)
