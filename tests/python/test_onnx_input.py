"""ONNX as an input. Expected values are ONNX Runtime's for the source model."""

import numpy as np
import onnx
import pytest
from harness import Refused, assert_same, convert, tensorferry
from onnx import TensorProto, helper, numpy_helper
from onnx_models import check, normal, opset_of, parse, save, transformer_block

X = normal(2, 4, 5, 6)


def case(opset, body, rank=4, **weights):
    text = f"g (float[n,4,5,6] x) => (float[{','.join('?' * rank)}] y) {{ {body} }}"
    return pytest.param(parse(text, opset, **weights), opset, id=f"{opset}-{body[:30]}")


SCALES = np.float32([1, 1, 0.6, 1.7])
OLD_SPELLINGS = [
    case(7, "y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)"),
    case(9, 'y = Upsample<mode="linear">(x, s)', s=np.float32([1, 1, 2, 3])),
    case(10, "y = Resize(x, s)", s=SCALES),
    case(11, "y = Resize(x, roi, s)", roi=np.float32([]), s=SCALES),
    case(7, "y = BatchNormalization<spatial=0>(x, s, s, s, v)", s=normal(4, 5, 6), v=normal(4, 5, 6) ** 2),
    case(7, "y = BatchNormalization<spatial=0, epsilon=0.5>(x, s, s, s, s)", s=normal(4, 5, 6) ** 2),
    case(8, "y = ImageScaler<scale=0.5, bias=[1.0,2.0,3.0,4.0]>(x)"),
    case(8, "a = Affine<alpha=2.0, beta=1.0>(x)  y = ThresholdedRelu<alpha=0.5>(a)"),
    case(9, "y = DynamicSlice(x, a, b, a)", a=np.int64([1]), b=np.int64([3])),
    case(12, "a = LayerNormalization(x, s, s)  y = SimplifiedLayerNormalization<epsilon=0.1>(a, s)", s=normal(6)),
    case(9, "y = Slice<starts=[1,-3], ends=[9,-1], axes=[1,3]>(x)"),
    case(9, "y, i = TopK<k=2>(x)"),
    case(10, "y = Clip<min=-0.5>(x)"),
    case(10, "y = Pad<pads=[0,0,1,2,0,0,0,1], value=3.0>(x)"),
    case(10, "y = Dropout<ratio=0.3>(x)"),
    case(11, "y = Softmax(x)"),
    case(11, "y = LogSoftmax<axis=2>(x)"),
    case(11, "s = ReduceSum<axes=[1]>(x)  y = Squeeze<axes=[1]>(s)", 3),
    case(11, "a, y = Split<axis=1, split=[1,3]>(x)"),
    case(13, "a, y = Split<axis=3>(x)"),
    case(13, "y = ReduceMax<axes=[-1], keepdims=0>(x)", 3),
    case(13, "t = Transpose(x)  y = Slice(t, a, b)", a=np.int32([1]), b=np.int32([3])),
    case(13, "y = MeanVarianceNormalization<axes=[0,2]>(x)"),
    case(13, "y = Reshape(x, s)", 3, s=np.int64([0, -1, 0])),
    case(10, "y = RoiAlign(x, r, i)", r=np.float32([[0, 1, 3, 4]]), i=np.int64([1])),
    case(16, 'y = GridSample<mode="bicubic">(x, g)', g=normal(2, 3, 3, 2)),
    case(17, "u = Unsqueeze(x, last)  y = DFT(u)", 5, last=np.int64([-1])),
    case(13, 'y = AveragePool<kernel_shape=[2,2], strides=[2,2], auto_pad="SAME_LOWER">(x)'),
    case(13, "y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)"),
]


@pytest.mark.parametrize(("model", "opset"), OLD_SPELLINGS)
def test_an_old_opset_keeps_its_meaning(tmp_path, model, opset):
    assert opset_of(check(tmp_path, model, X)) == max(opset, 11)
    assert opset_of(check(tmp_path, model, X, flags=["--opset", 21])) == 21


@pytest.mark.parametrize(
    ("model", "opset"),
    [
        case(23, "y = Attention<is_causal=1>(x, x, x)"),
        case(21, "y = GroupNormalization<num_groups=2>(x, s, s)", s=normal(4)),
        case(20, "y = Gelu(x)"),
    ],
)
def test_a_later_operator_is_spelt_out_for_an_earlier_opset(tmp_path, model, opset):
    assert opset_of(check(tmp_path, model, X)) == opset
    assert opset_of(check(tmp_path, model, X, flags=["--opset", 18])) == 18


def test_the_first_concat_joins_channels_by_default(tmp_path):
    model = parse("g (float[2,4,5,6] x) => (float[2,8,5,6] y) { y = Concat(x, x) }", 3)
    assert_same(convert(save(model, tmp_path)).run(X), [np.concatenate([X, X], 1)])


def test_a_dropout_in_training_mode_drops(tmp_path):
    text = "g (float[n] x) => (float[n] y) { y = Dropout(x, ratio, training) }"
    model = parse(text, ratio=np.float32(0.5), training=np.True_)
    assert set(convert(save(model, tmp_path)).run(np.ones(99, np.float32))[0]) == {0, 2}


def test_an_if_that_yields_an_optional_sequence(tmp_path):
    model = parse(
        """g (bool empty) => (optional(seq(float[5])) y) { y = If(empty) <
          then_branch = t () => (optional(seq(float[5])) none) { none = Optional<type = seq(float[5])>() },
          else_branch = e () => (optional(seq(float[5])) some) {
            x = Constant<value = float[5] {1,2,3,4,5}>()  s = SequenceConstruct(x)  some = Optional(s) }> }""",
        16,
    )
    converted = convert(save(model, tmp_path))
    assert converted.run(True) == [None]
    assert_same(converted.run(False), [[np.float32([1, 2, 3, 4, 5])]])


def test_defaults_and_types_that_the_checker_trips_over(tmp_path):
    text = "g (float[2,4,5,6] x) => (float[2,4,5,9] y) { n = MeanVarianceNormalization(x)  y = Pad(n, p, , a) }"
    converted = convert(save(parse(text, p=np.int64([1, 2]), a=np.int32([-1])), tmp_path))
    standard = (X - X.mean((0, 2, 3), keepdims=True)) / X.std((0, 2, 3), keepdims=True)
    assert_same(converted.run(X), [np.pad(standard, [(0, 0)] * 3 + [(1, 2)])])


def test_scan_and_loop(tmp_path):
    model = parse("""g (float[3] start, float[3,n] x, int64 trips) => (float[3,n] sums, float[?] all) {
      last, sums = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1],
        scan_input_directions=[1],
        body = b (float[3] s, float[3] row) => (float[3] t, float[3] u) { t = Add(s, row)  u = Neg(t) }>
      none = SequenceEmpty()  yes = Constant<value = bool {1}>()
      list = Loop(trips, yes, none) <body = l (int64 i, bool c, seq(float[]) old) => (bool d, seq(float[]) new) {
        d = Identity(c)  new = SequenceInsert(old, last) }>
      all = ConcatFromSequence<axis=0>(list) }""")
    check(tmp_path, model, normal(3), normal(3, 4), np.int64(2))


def test_a_loop_that_starts_from_an_optional(tmp_path):
    model = parse("""g (int64 trips, float[2] x) => (float[2] y) <bool yes = {1}> { start = Optional(x)
      y = Loop(trips, yes, start) <body = b (int64 i, bool c, optional(float[2]) old) => (bool d, float[2] new) {
        d = Identity(c)  value = OptionalGetElement(old)  new = Add(value, x) }> }""")
    assert_same(convert(save(model, tmp_path)).run(np.int64(2), normal(2)), [3 * normal(2)])


def test_local_functions_are_inlined_with_their_attributes(tmp_path):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    text = f"""g (float[n] x) => (float[n] y) {{ a = local.Twice<slope=0.25>(x)  y = local.Leak(a) }}
      {header} Leak <alpha: float = 0.5> (x) => (y) {{ y = LeakyRelu<alpha: float = @alpha>(x) }}
      {header} Twice <slope> (x) => (y) {{ a = local.Leak<alpha: float = @slope>(x)  y = Add(a, a) }}"""
    converted = convert(save(parse(text, domains=["local"]), tmp_path))
    assert_same(converted.run(np.float32([-8, 3])), [np.float32([-2, 6])])
    assert not converted.model.functions


def test_another_domain_and_metadata_are_kept(tmp_path):
    model = parse("g (float[n] x) => (float[n] y) { a = Neg(x)  b = my.Op(a)  y = Add(b, x) }", domains=["my"])
    sparse = helper.make_sparse_tensor(numpy_helper.from_array(normal(1)), numpy_helper.from_array(np.int64([2])), [4])
    kind = helper.make_tensor_type_proto(TensorProto.INT8, ["size"])
    graph = onnx.parser.parse_graph("inner () => (float[n] z) { z = Abs(a) }")
    values = {"f": 0.5, "s": "text", "t": numpy_helper.from_array(normal(2)), "sp": sparse, "tp": kind}
    values |= {f"{name}_list": [value, value] for name, value in values.items()}
    attributes = [helper.make_attribute(name, value) for name, value in values.items()]
    attributes.append(helper.make_attribute("none", [], attr_type=onnx.AttributeProto.FLOATS))
    model.graph.node[1].attribute.extend([*attributes, helper.make_attribute("graphs", [graph])])
    model.doc_string, model.model_version, model.graph.name = "about", 7, "mine"
    helper.set_model_props(model, {"author": "someone"})
    done = tensorferry("convert", save(model, tmp_path), "-o", tmp_path / "out.onnx")
    assert done.returncode == 0, done.stderr
    result = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    kept = {attribute.name: attribute for attribute in result.graph.node[1].attribute}
    assert kept.pop("graphs").graphs[0].node[0].input == result.graph.node[0].output
    assert kept == {attribute.name: attribute for attribute in attributes}
    assert (result.doc_string, result.model_version, result.graph.name) == ("about", 7, "mine")
    assert result.metadata_props == model.metadata_props


def test_maps_and_contrib_operators(tmp_path):
    text = """g (float[n,2] x) => (seq(map(int64, float[])) y) {
      a = com.microsoft.Gelu(x)  b = Softmax(a)  y = ai.onnx.ml.ZipMap<classlabels_int64s=[3,7]>(b) }"""
    converted = convert(save(parse(text, domains=["ai.onnx.ml", "com.microsoft"]), tmp_path))
    assert converted.run(np.zeros((1, 2), np.float32)) == [[{3: 0.5, 7: 0.5}]]


def test_sparse_packed_and_listed_initializers(tmp_path):
    model = parse("g (float[2,2] x) => (float[2,2] y) { d = DequantizeLinear(q, s)  a = Add(x, d)  y = Mul(a, w) }", 21)
    model.graph.initializer.append(helper.make_tensor("q", TensorProto.INT4, [2, 2], [-8, 7, -1, 2]))
    model.graph.initializer.append(helper.make_tensor("s", TensorProto.FLOAT, [], [0.5]))
    values, indices = numpy_helper.from_array(normal(2), "w"), numpy_helper.from_array(np.int64([[0, 0], [1, 0]]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    check(tmp_path, model, normal(2, 2))


def test_a_large_sparse_initializer(tmp_path):
    model = parse("g (float[300,700] x) => (float[300,700] y) { y = Add(x, w) }")
    values, indices = numpy_helper.from_array(normal(210), "w"), numpy_helper.from_array(np.arange(999, 210000, 1000))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [300, 700]))
    check(tmp_path, model, normal(300, 700))


def test_external_data(tmp_path):
    weights = normal(40, 40)
    path = tmp_path / "model.onnx"
    model = parse("g (float[n,40] x) => (float[n,40] y) { y = MatMul(x, w) }", w=weights)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    assert_same(convert(path).run(normal(2, 40)), [normal(2, 40) @ weights])


def test_an_initializer_that_is_an_input_stays_one(tmp_path):
    path = save(parse("g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", w=np.float32([1, 2])), tmp_path)
    zeros = np.zeros(2, np.float32)
    assert_same(convert(path).run(zeros) + convert(path).run(zeros, zeros), [np.float32([1, 2]), zeros])
    assert convert(path, "--use_default", "*").inputs == ["x"]


def test_cutting_and_reshaping(tmp_path):
    path = save(parse("g (float[1,3] x) => (float[1,3] y) { a = Neg(x)  b = Exp(a)  y = Abs(b) }"), tmp_path)
    assert_same(convert(path, "--inputs", "x[-1,3]").run(normal(4, 3)), [np.exp(-normal(4, 3))])
    assert convert(path, "--inputs", "a", "--outputs", "b").ops == {"Exp": 1}


def test_what_onnx_runtime_cannot_run_is_not_passed_on_to_another_target(tmp_path):
    model = parse("g (double[1,4,2,2] x) => (double[1,4,2,2] y) { y = LRN<size=3>(x) }")
    with pytest.raises(Refused, match="LRN"):
        convert(save(model, tmp_path), "--target", "tvm")


@pytest.mark.parametrize(
    "node",
    [
        "Add(x, missing)",
        "Add(x)",
        "Nonsense(x)",
        "Relu<slope=1>(x)",
        "Not(x)",
        "Concat(x, x)",
        "Transpose<perm=[0,0]>(x)",
        "MatMul(x, x)",
        "If(x)",
        "unimported.Op(x)",
    ],
)
def test_an_invalid_node_is_named(tmp_path, node):
    with pytest.raises(Refused, match="'culprit'"):
        convert(save(parse(f"g (float[2,3] x) => (float[2,3] y) {{ [culprit] y = {node} }}"), tmp_path))


def test_a_damaged_file_never_crashes(tmp_path):
    content = transformer_block()[0].SerializeToString()
    rng = np.random.default_rng(0)
    for _ in range(40):
        damaged = bytearray(content)
        damaged[rng.integers(900)] = rng.integers(32)
        (tmp_path / "model.onnx").write_bytes(damaged)
        assert tensorferry("convert", tmp_path / "model.onnx", "-o", tmp_path / "out.onnx").returncode in (0, 1)


@pytest.mark.parametrize(
    ("options", "fused"),
    [
        ({"opset": 23}, 1),
        ({"opset": 22}, 0),
        ({"opset": 23, "masked": -np.inf}, 1),
        ({"opset": 23, "softmax_axis": 2}, 0),
    ],
)
def test_attention(tmp_path, options, fused):
    model, (x, visible) = transformer_block(**options)
    assert check(tmp_path, model, x, visible).ops["Attention"] == fused
    check(tmp_path, model, x, np.zeros_like(visible), atol=1e-2)


@pytest.mark.parametrize(("also", "divisions"), [("y", 0), ("q", 1)])
def test_a_scale_folds_through_a_product_unless_the_operand_is_shared(tmp_path, also, divisions):
    text = f"""g (float[2,3,3] x) => (float[2,3,3] y, float[2,3,3] z) {{
      q = MatMul(x, w)  t = Transpose<perm=[0,2,1]>(q)  s = MatMul(t, x)  y = Div(s, c)  z = Abs({also}) }}"""
    assert check(tmp_path, parse(text, w=normal(3, 3), c=np.float32(3)), normal(2, 3, 3)).ops["Div"] == divisions


@pytest.mark.parametrize(("size", "selects"), [(5, 0), (4, 1)])
def test_gather_wraps_negative_indices_itself(tmp_path, size, selects):
    text = (
        "g (int64[n] i) => (float[n] y) { l = Less(i, zero)  a = Add(i, size)  j = Where(l, a, i)  y = Gather(w, j) }"
    )
    model = parse(text, w=normal(5), zero=np.int64(0), size=np.int64(size))
    assert check(tmp_path, model, np.int64([-4, -1, 0, 3])).ops["Where"] == selects


@pytest.mark.parametrize(("selected", "ands"), [("x", 0), ("c", 1)])
def test_a_mask_is_spread_only_if_the_select_would_not(tmp_path, selected, ands):
    text = f"""g (float[n,3] x, bool[3] m) => (float[n,3] y) {{
      s = Shape(x)  ones = ConstantOfShape<value = bool[1] {{1}}>(s)
      a = And(ones, m)  y = Where(a, {selected}, d) }}"""
    model = parse(text, c=np.float32(1), d=np.float32(2))
    assert check(tmp_path, model, normal(2, 3), [True, False, True]).ops["And"] == ands


def test_a_later_opset_cannot_take_a_kernel_away(tmp_path):
    text = "g (float[1,2,3,3] x) => (float[1,2,1,1] y) { y = GlobalLpPool(x) }"
    check(tmp_path, parse(text), normal(1, 2, 3, 3), flags=["--opset", 21])
    with pytest.raises(Refused, match="GlobalLpPool only up to opset 21"):
        convert(tmp_path / "model.onnx", "--opset", 22)


@pytest.mark.parametrize("opset", [23, 24, 25])
def test_swish_runs_at_each_opset(tmp_path, opset):
    model = parse("g (float[5] x) => (float[5] y) { y = Swish<alpha=0.5>(x) }", 24)
    check(tmp_path, model, normal(5), flags=["--opset", opset])


def test_the_diagonal_of_an_empty_tensor_without_an_arrow(tmp_path):
    model = parse('g (float[n,n,2] x) => (float[?,?] y) { y = Einsum<equation="iib,ja">(x, w) }', w=normal(1, 3))
    model.graph.output[0].type.tensor_type.shape.dim.add()
    converted = convert(save(model, tmp_path))
    for x in (normal(0, 0, 2), normal(3, 3, 2)):
        assert_same(converted.run(x), [np.einsum("iib,ja", x, normal(1, 3))])


@pytest.mark.parametrize("place", ["input", "size", "graph"])
def test_a_name_that_is_not_utf8_is_refused(tmp_path, place):
    text = "graphXX (float[sizeXX] inputXX) => (float[?] y) { y = Neg(inputXX) }"
    content = parse(text).SerializeToString().replace(f"{place}XX".encode(), place.encode() + b"\xff\xfe")
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(Refused, match=rf"'{place}\\xff\\xfe' is not UTF-8"):
        convert(tmp_path / "model.onnx")


def test_a_seeded_draw_differs_between_scanned_layers(tmp_path):
    text = """g (float[2,2] x) => (float[2,2] y, float[3,2] z) { y, z = Scan<num_scan_inputs=1,
      body = b (float[2,2] c, float[2,2] e) => (float[2,2] d, float[2] o) {
        d = MatMul(c, e)  o = RandomUniform<shape=[2], seed=1.0>() }>(x, w) }"""
    _, draws = convert(save(parse(text, w=normal(3, 2, 2)), tmp_path)).run(normal(2, 2))
    assert np.unique(draws).size == 6
