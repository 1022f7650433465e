"""TensorRT 10, TensorRT 11 and TensorRT-RTX: building, keeping and running plans."""
