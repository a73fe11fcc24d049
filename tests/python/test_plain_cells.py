"""LSTM, GRU and RNN spelt out as plain cells, against ONNX Runtime's own kernels."""

import numpy as np
import pytest
from harness import assert_same, convert
from onnx.reference import ReferenceEvaluator
from onnx_models import check, normal, parse, save

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def layer(op, attributes, operands="b, , h"):
    """Five steps of three rows, with four units."""
    directions, rows = 1 + ("bidirectional" in attributes), GATES[op] * 4
    states = ["last", "cell"] if op == "LSTM" else ["last"]
    declared = ", ".join(f"float[?,?,4] {state}" for state in states)
    text = f"""g (float[?,?,2] x, int32[3] lengths) => (float[?,?,?,4] y, {declared})
      {{ y, {", ".join(states)} = {op}<hidden_size=4, {attributes}>(x, w, r, {operands}) }}"""
    state = (3, directions, 4) if "layout" in attributes else (directions, 3, 4)
    shapes = {"w": (directions, rows, 2), "r": (directions, rows, 4), "b": (directions, 2 * rows), "h": state}
    shapes |= {"c": state, "p": (directions, 12)}
    random = np.random.default_rng(0)
    return parse(text, **{name: random.normal(0, 0.6, shape).astype(np.float32) for name, shape in shapes.items()})


@pytest.mark.parametrize(
    ("op", "attributes", "operands"),
    [
        ("LSTM", 'direction="bidirectional"', "b, lengths, h, c, p"),
        ("LSTM", 'direction="reverse", clip=0.5', "b, , h, c"),
        ("LSTM", "input_forget=1", "b"),
        (
            "LSTM",
            'activations=["HardSigmoid","Elu","ScaledTanh"], activation_alpha=[0.3,0.7,2.0], activation_beta=[0.4,0.6]',
            "b",
        ),
        ("GRU", 'direction="bidirectional", linear_before_reset=1', "b, lengths, h"),
        ("GRU", 'direction="reverse", clip=0.5', "b, lengths"),
        ("GRU", 'activations=["Softsign","Affine"], activation_alpha=[0.5], activation_beta=[0.1]', "b, , h"),
        ("RNN", 'direction="bidirectional", activations=["Relu","Softplus"]', "b, lengths, h"),
    ],
)
def test_plain_cells_compute_what_the_operator_does(tmp_path, op, attributes, operands):
    flags = ["--target", "tvm", "--inputs", "x[5,3,2],lengths"]
    converted = check(tmp_path, layer(op, attributes, operands), normal(5, 3, 2), np.int32([5, 0, 3]), flags=flags)
    assert op not in converted.ops


def test_the_batch_may_come_first(tmp_path):
    model = layer("LSTM", 'layout=1, direction="forward"', "b")
    inputs = [normal(3, 5, 2), np.int32([5, 5, 5])]
    converted = convert(save(model, tmp_path), "--target", "tvm", "--inputs", "x[3,5,2],lengths")
    wanted = ReferenceEvaluator(model).run(["y", "last"], {"x": inputs[0], "lengths": inputs[1]})
    got = ReferenceEvaluator(str(converted.path)).run(["y", "last"], {"x": inputs[0], "lengths": inputs[1]})
    for one, other in zip(got, wanted, strict=True):
        assert_same(one, other)
