"""onnxruntime sessions: one thread each, and on a GPU when there is one that onnxruntime can really use."""

import logging
import os
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

# Its official builds report usage to their publisher unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

log = logging.getLogger(__name__)

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
GPU_PROVIDERS = (CUDA, "DmlExecutionProvider")


class Device(NamedTuple):
    provider: str
    problem: str | None = None
    """Why a GPU that onnxruntime was built for is not in use."""

    @property
    def is_gpu(self) -> bool:
        return self.provider != CPU


@cache
def device() -> Device:
    """Where models run. onnxruntime lists the providers that it was built with, working or not, so each is tried."""
    import onnxruntime

    problem = None
    for provider in (provider for provider in GPU_PROVIDERS if provider in onnxruntime.get_available_providers()):
        if (cause := _obstacle(provider)) is None:
            return Device(provider)
        problem = f"onnxruntime has {provider}, but {cause}, so the models run on the CPU"
        log.warning("%s", problem)
    return Device(CPU, problem)


def _obstacle(provider: str) -> str | None:
    """What keeps the provider from running a graph of one node."""
    import numpy as np
    import onnx.parser
    import onnxruntime

    graph = '<ir_version: 9, opset_import: ["": 20]> trial (float[1] x) => (float[1] y) { y = Relu(x) }'
    try:
        if provider == CUDA:
            # CUDA's libraries from pip are not on the loader's path. This prints what it misses, and standard output
            # may be a command's result.
            with redirect_stdout(sys.stderr):
                onnxruntime.preload_dlls()
        session = _open(onnx.parser.parse_model(graph).SerializeToString(), provider)
        session.run(None, {"x": np.ones(1, np.float32)})
    except Exception as error:  # onnxruntime's errors share no narrower base
        return f"it fails ({' '.join(str(error).split())[:200]})"
    return None if provider in session.get_providers() else "it cannot start (a driver or library is missing)"


def _open(model: Path | bytes, provider: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # the workers already fill the cores
    options.log_severity_level = 4  # errors arrive as exceptions
    providers = list(dict.fromkeys([provider, CPU]))
    # Its fallback would move a failing session to the CPU, and say so only on standard output.
    return onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=0)


def open_session(model: Path | bytes) -> Any:
    return _open(model, device().provider)
