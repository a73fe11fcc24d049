"""A node that no runtime could run is the model's fault: it is refused by name, and is no internal error."""

import pytest
from harness import Refused, convert
from onnx_models import normal, parse, save

IMAGE = "float[1,4,5,5] x"
# The graph's inputs, the node, the shapes of its weights, and part of the reason.
NODES = {
    "einsum": ("float[2,3] x, int32[3,2] z", 'Einsum<equation="ij,jk->ik">(x, z)', {}, "both float32 and int32"),
    "scatter": ("float[4] x, int64[1,1] i, uint8[1] u", "ScatterND(x, i, u)", {}, "both float32 and uint8"),
    "clip": ("float[4] x, double low", "Clip(x, low)", {}, "both float32 and float64"),
    "weight type": (f"{IMAGE}, float16[4,2,1,1] w", "ConvTranspose(x, w)", {}, "both float32 and float16"),
    "bias": (IMAGE, "Conv(x, w, b)", {"w": (3, 4, 1, 1), "b": (4,)}, "its bias"),
    "transposed bias": (IMAGE, "ConvTranspose<group=2>(x, w, b)", {"w": (4, 3, 1, 1), "b": (3,)}, "its bias"),
    "groups": (IMAGE, "Conv<group=2>(x, w)", {"w": (3, 2, 1, 1)}, "into 2 groups"),
    "transposed groups": (IMAGE, "ConvTranspose<group=3>(x, w)", {"w": (4, 2, 1, 1)}, "into 3 groups"),
    "no groups": (IMAGE, "ConvTranspose<group=0>(x, w)", {"w": (4, 2, 1, 1)}, "0 groups"),
    "channels": (IMAGE, "ConvTranspose(x, w)", {"w": (3, 2, 1, 1)}, "it convolves"),
    "empty kernel": (IMAGE, "ConvTranspose(x, w)", {"w": (4, 2, 0, 1)}, "its kernel has the size"),
    "stated kernel": (IMAGE, "Conv<kernel_shape=[2,2]>(x, w)", {"w": (3, 4, 1, 1)}, "its kernel has the size"),
    "empty window": (IMAGE, "MaxPool<kernel_shape=[0,1]>(x)", {}, "its kernel has the size"),
    "fill": ("int64[2,2] s", "ConstantOfShape(s)", {}, "not a vector"),
    "reshape": (f"{IMAGE}, int64[2,2] s", "Reshape(x, s)", {}, "not a vector"),
    "expand": (f"{IMAGE}, int64 s", "Expand(x, s)", {}, "not a vector"),
    "uncountable": (f"float[{2**40},{2**40}] x, int64[1] s", "Reshape(x, s)", {}, "does not fit in 64 bits"),
}


@pytest.mark.parametrize("name", NODES)
def test_it_is_refused_by_name(tmp_path, name):
    inputs, node, weights, reason = NODES[name]
    text = f"g ({inputs}) => (float[] y) {{ culprit = {node}  y = Neg(culprit) }}"
    model = parse(text, **{weight: normal(*shape) for weight, shape in weights.items()})
    with pytest.raises(Refused, match=f"(?s)culprit.*{reason}|{reason}.*culprit"):
        convert(save(model, tmp_path))


def test_a_flag_that_leaves_top_k_too_few_elements(tmp_path):
    text = "g (float[n] x) => (float[3] y) <int64[1] k = {3}> { y, places = TopK(x, k) }"
    path = save(parse(text), tmp_path)
    convert(path, "--inputs", "x[3]")
    with pytest.raises(Refused, match="the top 3 of 2 elements"):
        convert(path, "--inputs", "x[2]")
