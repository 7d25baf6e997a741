"""Triton's `onnxruntime` backend, in Python, for a server that lacks the compiled one."""

import json
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        options = onnxruntime.SessionOptions()
        threads = os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0))
        options.intra_op_num_threads = int(threads)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        name = json.loads(arguments["model_config"])["default_model_filename"]
        path = Path(triton.get_model_dir(), name or "model.onnx")
        self.session = onnxruntime.InferenceSession(path, options)

    def execute(self, requests):
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        feed = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        names = [output.name for output in self.session.get_outputs()]
        outputs = self.session.run(names, feed)
        return triton.InferenceResponse(list(map(triton.Tensor, names, outputs)))
