"""Runs an engine: the engine file, back ends, styles and reading pictures. Imports no other Impasto package."""

import os
import sys

# ONNX Runtime reads this as it is imported, and otherwise stores a device id and sends events to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# If the program has imported it already, this is all that is left to turn off.
getattr(sys.modules.get("onnxruntime"), "disable_telemetry_events", lambda: None)()
