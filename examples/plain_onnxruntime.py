"""Paint a photo with ONNX Runtime alone. Impasto is not imported.

python -m export.build_engine live --style udnie --rgb -o udnie.onnx
python examples/plain_onnxruntime.py udnie.onnx PHOTO OUTPUT.png
"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as ONNX Runtime is imported

import numpy as np
import onnxruntime as ort
from PIL import Image

model, photo, output = sys.argv[1:]
frame = np.array(Image.open(photo).convert("RGB"))[None]
(painted,) = ort.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {"frame": frame})
Image.fromarray(painted[0]).save(output)
