"""Speed and memory measurements. `python -m benchmarks` runs those that need no GPU."""

import runtime  # noqa: F401 - turns off ONNX Runtime's telemetry before a benchmark can import it
