import onnxruntime
import pytest

from tagrel_index.cli.jobs.checks import _device, _run
from tagrel_index.features.sessions import CPU, device


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_that_is_listed_and_does_not_start_is_not_used(monkeypatch, caplog, capsys):
    if onnxruntime.get_device() != "CPU":
        pytest.skip("this onnxruntime may have a GPU")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider", CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcudart"))
    device.cache_clear()
    try:
        assert not device().is_gpu
        assert "the models run on the CPU" in caplog.text
        assert _run(_device)[:2] == ("device", "advice")
        printed = capsys.readouterr()
        assert (printed.out, "Failed to load libcudart" in printed.err) == ("", True)
    finally:
        device.cache_clear()
