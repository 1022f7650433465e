"""The attention op of the exported graphs: a portable ONNX body, and the names by which TensorRT finds the plugin.

query [B, N, D], key [B, M, D], value [B, M, C] and bias [B, M] give weights = softmax(query key^T + bias), unscaled.
The output is the weighted mean of the values, [B, N, C]; unless `mean_only`, their deviation follows it, [B, N, 2C].
"""

import onnx
import onnx.parser

from runtime.engine.signature import ATTENTION_DOMAIN as DOMAIN
from runtime.engine.signature import ATTENTION_OP as OP_TYPE

# Without these on a node, TensorRT's parser silently prefers the function to a registered plugin.
PLUGIN_ATTRIBUTES = {"plugin_namespace": DOMAIN, "plugin_version": "1"}
CHUNK_QUERIES = 512  # Enough rows for efficient matrix products; their scores on 36,000 keys take 74 MB.

_ATTEND = """
    products = MatMul({query}, key_columns)
    logits = Add(products, bias_row)
    weights = Softmax<axis = -1>(logits)
    {moments} = MatMul(weights, powers)
"""

# Equal chunks, so that the loop's shapes never change and it pads by fewer rows than there are chunks.
# TensorRT sizes its memory by the range of each shape: the Min changes no value, but shows it that `rows` is small.
# It also warns of a loop with both a count and a condition.
_ATTEND_IN_CHUNKS = f"""
    zero = Constant<value_ints = [0]>()
    most_rows = Constant<value_ints = [{CHUNK_QUERIES}]>()
    batch = Shape<end = 1>(op_query)
    queries = Shape<start = 1, end = 2>(op_query)
    depth = Shape<start = 2>(op_query)
    width = Shape<start = 2>(powers)
    last = Sub(queries, one)
    last_chunk = Div(last, most_rows)
    chunks = Add(last_chunk, one)
    last_row = Div(last, chunks)
    even_rows = Add(last_row, one)
    rows = Min(even_rows, most_rows)
    padded_queries = Mul(chunks, rows)
    excess = Sub(padded_queries, queries)
    pads = Concat<axis = 0>(zero, zero, zero, zero, excess, zero)
    padded = Pad(op_query, pads)
    chunked_shape = Concat<axis = 0>(batch, chunks, rows, depth)
    chunked = Reshape(padded, chunked_shape)

    trips = Squeeze(chunks, zero)
    stacked = Loop(trips, "") <body = attend_chunk (int64 index, bool going) => (bool more, float[?, ?, ?] part) {{
        more = Constant<value = bool {{1}}>()
        chunk = Gather<axis = 1>(chunked, index)
        {_ATTEND.format(query="chunk", moments="part")}
    }}>

    batch_first = Transpose<perm = [1, 0, 2, 3]>(stacked)
    joined_shape = Concat<axis = 0>(batch, padded_queries, width)
    joined = Reshape(batch_first, joined_shape)
    moments = Slice(joined, zero, queries, one)
"""

_MEAN = """
    powers = Identity(op_value)
    {attend}
    output = Identity(moments)
"""

_MEAN_AND_DEVIATION = """
    squares = Mul(op_value, op_value)
    powers = Concat<axis = 2>(op_value, squares)
    {attend}
    mean, mean_square = Split<axis = 2, num_outputs = 2>(moments)
    square_mean = Mul(mean, mean)
    difference = Sub(mean_square, square_mean)
    variance = Relu(difference)
    deviation = Sqrt(variance)
    output = Concat<axis = 2>(mean, deviation)
"""


def define_attention(model: onnx.ModelProto, *, bounded: bool) -> None:
    """Make a traced opset-18 model's attention nodes runnable anywhere, and replaceable by the plugin.

    With `bounded`, queries go through a loop in chunks, so memory grows with N + M rather than N x M.
    Without it there is no loop, which is faster for few keys and allows ONNX Runtime's CUDA graphs.
    """
    nodes = [node for node in model.graph.node if (node.domain, node.op_type) == (DOMAIN, OP_TYPE)]
    modes = {bool(onnx.helper.get_node_attr_value(node, "mean_only")) for node in nodes}
    if len(modes) != 1:
        raise ValueError(f"A graph needs {OP_TYPE} nodes of exactly one mode, but this one has {len(modes)} modes.")
    for node in nodes:
        node.attribute.extend(onnx.helper.make_attribute(name, text) for name, text in PLUGIN_ATTRIBUTES.items())
    model.functions.append(_function(mean_only=modes.pop(), bounded=bounded))
    if all(opset.domain != DOMAIN for opset in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid(DOMAIN, 1))


def _function(*, mean_only: bool, bounded: bool) -> onnx.FunctionProto:
    attend = _ATTEND_IN_CHUNKS if bounded else _ATTEND.format(query="op_query", moments="moments")
    body = (_MEAN if mean_only else _MEAN_AND_DEVIATION).format(attend=attend)
    # The inputs' prefix matters: given an outer tensor of the same name, TensorRT's parser reads that one instead.
    return onnx.parser.parse_function(f"""
        <domain: "{DOMAIN}", opset_import: ["" : 18]>
        {OP_TYPE} <mean_only, {", ".join(PLUGIN_ATTRIBUTES)}> (op_query, op_key, op_value, op_bias) => (output) {{
            one = Constant<value_ints = [1]>()
            key_columns = Transpose<perm = [0, 2, 1]>(op_key)
            bias_row = Unsqueeze(op_bias, one)
            {body}
        }}
    """)
