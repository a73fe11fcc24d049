"""A dense layer computes only the rows that are read."""

import pytest
import tensorflow as tf
from onnx_models import normal
from tf_models import check_graph, spec_of


@pytest.mark.parametrize("rows", [-1, slice(-2, None), slice(None, None, -2)])
def test_rows_are_taken_before_the_layer(tmp_path, rows):
    def function(x):
        return (30 * tf.tanh(tf.matmul(x, normal(1, 9, 4), transpose_b=True) + normal(1, 1, 9)))[:, rows]

    model = check_graph(tmp_path, function, [spec_of(normal(2, 5, 4), (0, 1))], [[normal(2, 5, 4)], [normal(1, 1, 4)]])
    assert model.model.graph.node[0].op_type in ("Gather", "Slice")
    assert max(len(weight.dims) for weight in model.model.graph.initializer) == 2
