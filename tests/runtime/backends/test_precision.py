import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from runtime.backends.check import psnr
from runtime.backends.cpu import cpu_session
from runtime.backends.precision import gpu_model
from runtime.engine.shipped import engine_names, load_engine
from runtime.errors import EngineError
from runtime.graph_builder import GraphBuilder
from runtime.pictures.probe import probe_picture
from runtime.pictures.reading import read_picture
from runtime.styles.encoder import StyleEncoder
from tests.rounding import rounded_session

SHAPE = (1, 4, 6, 6)
MIX = np.random.default_rng(0).normal(0, 0.4, (4, 4, 1, 1))
STEPS = {
    "conv": lambda x, earlier: x.op("Conv", MIX),
    "relu": lambda x, earlier: x.op("Relu"),
    "add": lambda x, earlier: x + earlier,
    "clip": lambda x, earlier: x.clip(-2, 2),
    "centre": lambda x, earlier: x - x.mean(2, 3),
    "pad": lambda x, earlier: x.op("Pad", [0, 0, 1, 0, 0, 0, 0, 0], 0.5).slice(2, 0, 6),
    "resize": lambda x, earlier: x.op("Resize", None, [1.0, 1, 2, 2]).op(
        "MaxPool", kernel_shape=[2, 2], strides=[2, 2]
    ),
    "join": lambda x, earlier: x.op("Concat", earlier, axis=1).slice(1, 2, 6),
    "reshape": lambda x, earlier: x.reshape(1, 4, -1).op("Reshape", earlier.op("Shape")),
}


def to_fp16(model):
    return gpu_model(model, "fp16", keep_functions=True)


def model_of(function):
    graph = GraphBuilder("test")
    graph.output("y", function(graph.input("x", np.float32, SHAPE)), np.float32, "nchw")
    return graph.build()


def fp16_kinds(model):
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(model), check_type=True, strict_mode=True).graph
    halves = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    return [node.op_type for node in graph.node if node.output[0] in halves and node.op_type != "Cast"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 9)), min_size=1, max_size=9))
def test_any_network_stays_well_typed_and_close(steps):
    def network(x):
        values = [x]
        for step, earlier in steps:
            values.append(STEPS[step](values[-1], values[earlier % len(values)]))
        return values[-1]

    model, inputs = model_of(network), {"x": np.random.default_rng(1).normal(size=SHAPE).astype(np.float32)}
    half = to_fp16(model)
    onnx.checker.check_model(half, full_check=True)
    assert psnr(rounded_session(half).run(None, inputs)[0], cpu_session("test", model, 1).run(None, inputs)[0]) > 50


def test_statistics_stay_fp32_where_fp16_would_overflow():
    def variance(x):
        features = x.transpose(0, 1, 3, 2).op("Conv", MIX * 1000).op("Relu")
        features = features + features.op("Conv", MIX)
        return (features * features).mean(2, 3) + (features @ features).op("Softmax")

    half = to_fp16(model_of(variance))
    assert fp16_kinds(half) == ["Transpose", "Conv", "Relu", "Conv", "Add"]
    result = rounded_session(half).run(None, {"x": np.full(SHAPE, 3, np.float32)})[0]
    assert 1e5 < result.max() < np.inf


def test_pixels_are_centred_before_they_are_rounded():
    half = to_fp16(model_of(lambda x: x.slice(1, 0, 3).op("Conv", MIX[:, :3]).op("Conv", MIX)))
    assert fp16_kinds(half) == ["Conv"]


def test_the_rounding_in_these_tests_is_real():
    half = to_fp16(model_of(lambda x: (x.op("Conv", np.eye(4).reshape(MIX.shape)) + 2048.0) + -2048.0))
    assert not rounded_session(half).run(None, {"x": np.full(SHAPE, 0.75, np.float32)})[0].any()


@pytest.mark.parametrize(("precision", "kind"), [("fp32", onnx.TensorProto.FLOAT), ("fp16", onnx.TensorProto.FLOAT16)])
def test_weights_stored_small_become_plain_constants(precision, kind):
    model = onnx.load_from_string(model_of(lambda x: x.op("Conv", x.builder.constant(MIX).cast(np.float32))))
    weights = model.graph.initializer
    weights[0].CopyFrom(onnx.numpy_helper.from_array(MIX.astype(np.float16), weights[0].name))
    weights.append(onnx.numpy_helper.from_array(np.zeros(9), "unused"))
    graph = onnx.load_from_string(gpu_model(model.SerializeToString(), precision)).graph
    (conv,), (weight,) = [node for node in graph.node if node.op_type == "Conv"], graph.initializer
    assert (weight.name, weight.data_type) == (conv.input[1], kind)


def test_a_graph_may_not_read_other_files():
    model = onnx.load_from_string(model_of(lambda x: x.op("Conv", MIX)))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")
    with pytest.raises(EngineError, match="other files"):
        gpu_model(model.SerializeToString(), "fp32")


def model_inputs(engine, frame, style):
    inputs = engine.manifest.signature.lone_inputs(frame[None], StyleEncoder(engine).encode(style))
    return inputs | ({"ground": probe_picture(*frame.shape[:2])[None]} if "ground" in inputs else {})


def check_fp16_agrees(name, pairs):
    engine = load_engine(name)
    half = to_fp16(engine.graph("frame"))
    assert "Conv" in fp16_kinds(half)
    assert not {"MatMul", "Softmax", "ReduceMean", "ImpastoAttention"} & set(fp16_kinds(half))
    exact, rounded = cpu_session("frame", engine.graph("frame"), None), rounded_session(half)
    scores = []
    for frame, style in pairs:
        inputs = model_inputs(engine, frame, style)
        assert all(np.isfinite(result).all() for result in rounded.run(None, inputs))
        scores.append(psnr(*(session.run(["painted"], inputs)[0] for session in (rounded, exact))))
    assert min(scores) > 45, scores


@pytest.mark.parametrize("name", engine_names())
def test_shipped_models_agree_in_fp16_on_a_photo_and_on_extremes(name):
    black = np.zeros((96, 128, 3), np.uint8)
    frames = [
        data.astronaut()[::4, ::4],
        black,
        ~black,
        black + 128,
        np.random.default_rng(0).integers(0, 256, black.shape, np.uint8),
    ]
    check_fp16_agrees(name, [(frame, data.coffee()) for frame in frames])


@pytest.mark.slow
@pytest.mark.parametrize("name", engine_names())
def test_shipped_models_agree_in_fp16_on_the_evaluation_pictures(name, shared):
    photos, styles = (sorted((shared / "data" / "eval" / folder).iterdir()) for folder in ("photos", "paintings"))
    pairs = [(photo, styles[index % len(styles)]) for index, photo in enumerate(photos)]
    check_fp16_agrees(name, ([read_picture(path).bgr for path in pair] for pair in pairs))
