"""Paint raw video, from standard input to standard output, with OpenVINO alone. Impasto is not imported.

python -m export.build_engine live --style udnie --size 1280x720 --steady -o udnie.onnx
python examples/plain_openvino.py udnie.onnx < frames.bgr > painted.bgr
"""

import sys

sys.modules["openvino.tools.ovc"] = None  # its converter would send telemetry as it is imported

import numpy as np  # noqa: E402
import openvino as ov  # noqa: E402

# Left to itself it computes in bf16 where it can, which holds neither a pixel's place nor a statistic.
model = ov.compile_model(sys.argv[1], "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
frame, *state = (np.zeros(port.shape, port.element_type.to_dtype()) for port in model.inputs)
while sys.stdin.buffer.readinto(frame) == frame.size:
    painted, *state = model([frame, *state]).to_tuple()
    sys.stdout.buffer.write(painted)
