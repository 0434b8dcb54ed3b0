"""Builders for small ONNX graphs."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def make_tensor_info(name, *shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def save_graph(path, nodes, inputs, outputs, **constants):
    arrays = [numpy_helper.from_array(np.float32(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "policy", inputs, outputs, arrays)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    onnx.save(model, path)
    return path
