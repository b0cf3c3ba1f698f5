"""Downloads, against a stand-in hub on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from tagrel_index.errors import SetupError
from tagrel_index.features.published import PublishedFile

CONTENT = bytes(range(256)) * 40
FILE = PublishedFile("maker/tiny", "model.safetensors", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        self.server.starts.append(start)
        if self.server.down:
            return  # hangs up without an answer
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(CONTENT) - start))
        self.end_headers()
        self.wfile.write(CONTENT[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.starts, server.down = [], False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_: f"http://127.0.0.1:{server.server_port}/file")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", lambda _: None)
        yield server
        server.shutdown()


def leave(folder, content):
    (folder / "tiny").mkdir()
    (folder / "tiny" / "model.safetensors").write_bytes(content)


def test_a_stopped_download_resumes_and_a_whole_one_is_not_repeated(hub, tmp_path):
    leave(tmp_path, CONTENT[:1000])
    assert FILE.locate(None, tmp_path).read_bytes() == FILE.locate(None, tmp_path).read_bytes() == CONTENT
    assert hub.starts == [1000]


def test_a_damaged_download_is_deleted_so_that_the_next_run_works(hub, tmp_path):
    leave(tmp_path, b"wrong start")
    with pytest.raises(SetupError, match=r"damaged.*again"):
        FILE.locate(None, tmp_path)
    assert FILE.locate(None, tmp_path).read_bytes() == CONTENT


def test_an_unreachable_hub_gets_one_line_that_names_the_folder_setting(hub, tmp_path):
    hub.down = True
    with pytest.raises(SetupError, match=r"\ACannot download maker/tiny .*TAGREL_MODEL_FOLDER.*tiny/model\.safe.*\Z"):
        FILE.locate(None, tmp_path)


def test_a_model_folder_is_used_without_the_hub(hub, tmp_path):
    leave(tmp_path, CONTENT)
    assert FILE.locate(tmp_path, tmp_path / "downloads") == tmp_path / "tiny" / "model.safetensors"
    assert not hub.starts


def test_a_missing_or_half_copied_file_in_the_folder_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"model\.safetensors is missing.*huggingface\.co/maker/tiny"):
        FILE.locate(tmp_path, tmp_path)
    leave(tmp_path, CONTENT[:10])
    with pytest.raises(SetupError, match="is incomplete"):
        FILE.locate(tmp_path, tmp_path)
