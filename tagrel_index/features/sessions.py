"""onnxruntime sessions: one thread each, and on a GPU when onnxruntime was installed with support for one."""

import os
from pathlib import Path
from typing import Any

# Its official builds report usage to their publisher unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

GPU_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider")


def gpu_providers() -> list[str]:
    import onnxruntime

    return [provider for provider in GPU_PROVIDERS if provider in onnxruntime.get_available_providers()]


def open_session(model: Path | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # the workers already fill the cores
    options.log_severity_level = 4  # errors arrive as exceptions
    return onnxruntime.InferenceSession(model, options, providers=[*gpu_providers(), "CPUExecutionProvider"])
