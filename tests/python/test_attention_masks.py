"""Masks that hide whole rows or meet a bias, where a fused attention could part from the source."""

import numpy as np
import pytest
from onnx_models import check, normal, parse

f32 = np.float32
BLIND, CAUSAL = np.array([[0, 0, 0], [1, 1, 0], [1, 0, 1]], bool), np.tri(3, dtype=bool)
ZEROED = ["w = Where(m, p, zero)", "c = Cast<to=1>(m)  w = Mul(c, p)"]
ENDS = "float[1,2,3,4] q, float[1,2,4,3] k, float[1,2,3,4] v"
ARRAYS = [normal(1, 2, 3, 4) * 50, normal(1, 2, 4, 3), normal(1, 2, 3, 4)]


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize("zeroed", ZEROED)
@pytest.mark.parametrize("fill", [-np.inf, -1e9])
def test_a_query_that_sees_nothing(tmp_path, opset, zeroed, fill):
    text = f"""g ({ENDS}, bool[3,3] m) => (float[1,2,3,4] y) {{
      s = MatMul(q, k)  t = Where(m, s, fill)  p = Softmax(t)  {zeroed}  y = MatMul(w, v) }}"""
    check(tmp_path, parse(text, fill=f32(fill), zero=f32(0)), *ARRAYS, BLIND, flags=["--opset", opset])


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize("zeroed", [*ZEROED, "w = Identity(p)"])
@pytest.mark.parametrize("padding", [-1e9, -3e38])
def test_a_bias_that_reaches_the_fill(tmp_path, opset, zeroed, padding):
    text = f"""g ({ENDS}, float[3] b) => (float[1,2,3,4] y) {{
      s = MatMul(q, k)  u = Add(s, b)  t = Where(m, u, fill)  p = Softmax(t)  {zeroed}  y = MatMul(w, v) }}"""
    model = parse(text, fill=f32(-1e9), zero=f32(0), m=CAUSAL)
    check(tmp_path, model, *ARRAYS, f32([padding, 0, 0]), flags=["--opset", opset])


def test_a_sum_that_is_masked_in_another_layout(tmp_path):
    text = """g (float[3,3] x, bool[3,3] m) => (float[3,3] y) {
      h = Where(m, x, fill)  t = ReduceMax(h, last)  d = Sub(h, t)  e = Exp(d)  moved = Transpose(e)
      k = Where(m, moved, zero)  s = ReduceSum(k, first)  back = Transpose(s)  y = Div(e, back) }"""
    model = parse(text, fill=f32(-np.inf), zero=f32(0), first=np.int64([0]), last=np.int64([1]))
    check(tmp_path, model, normal(3, 3), CAUSAL)
