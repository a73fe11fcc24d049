"""What we know of VHLO, against the definitions in the installed jaxlib."""

import io
import itertools
import mmap
import re
from pathlib import Path

import jaxlib
import numpy as np
import pytest
from harness import Refused, assert_same, convert, tensorferry
from jax.interpreters import mlir
from jax_models import artifact, save_artifact
from jaxlib.mlir import ir
from operator_claims import converts, converts_each

IDENTITY = "func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> { return %x : tensor<3xf32> }"
TANH = IDENTITY.replace("return %x", "%y = stablehlo.tanh %x : tensor<3xf32>\n return %y")


def operator_names(context):
    """jaxlib has no list of them but the strings of its library."""
    with open(Path(jaxlib.__file__).parent / "libjax_common.so", "rb") as library:
        content = mmap.mmap(library.fileno(), 0, access=mmap.ACCESS_READ)
        names = {name.decode() for name in re.findall(rb"vhlo\.\w+_v\d+", content)}
    return sorted(filter(context.is_registered_operation, names))


def complaint(op):
    try:
        op.verify()
    except ir.MLIRError as error:
        return str(error)
    return ""


def with_all_attributes(name, x):
    """An operator with as many operands, results and regions, and with the attributes, that its verifier asks for."""
    for results, regions, operands in itertools.product((1, 3, 2, 0), range(3), range(8)):
        attributes = {}
        while True:
            op = ir.Operation.create(name, [x.type] * results, [x] * operands, attributes, regions=regions, ip=False)
            message = complaint(op)
            missing = re.search(r"requires attribute '(\w+)'", message)
            if not missing:
                break
            attributes[missing[1]] = ir.Attribute.parse('#vhlo.string_v1<"x">')
            op.erase()
        if not re.search(r"op (requires|expected) [\w ]*(result|operand|region)", message):
            return op
        op.erase()
    raise AssertionError(name)


def test_every_operator_version_and_attribute_is_known(tmp_path):
    content, path, messages = artifact(IDENTITY), tmp_path / "model.mlirbc", {}
    with mlir.make_ir_context() as context, ir.Location.unknown():
        ir.Module.parse(content)  # Loads the dialect.
        for name in operator_names(context):
            module = ir.Module.parse(content)
            body = module.body.operations[0].regions[0].blocks[0]
            op, end = with_all_attributes(name, body.arguments[0]), body.operations[0]
            ir.InsertionPoint(end).insert(op)
            for region in op.regions:
                ir.Operation.create(
                    "vhlo.return_v1", [], [*body.arguments], ip=ir.InsertionPoint(region.blocks.append())
                )
            if op.results:
                end.operands[0] = op.results[0]
            module.operation.write_bytecode(stream := io.BytesIO())
            path.write_bytes(stream.getvalue())
            messages[name] = tensorferry("convert", path, "-o", tmp_path / "model.onnx").stderr
    assert len(messages) > 130
    assert messages["vhlo.add_v1"] == "" and "not supported" in messages["vhlo.all_reduce_v2"]
    assert {name: text for name, text in messages.items() if re.search("is newer|ends too", text)} == {}


def test_an_attribute_too_many_is_refused(tmp_path):
    path = tmp_path / "model.mlirbc"
    path.write_bytes(artifact(TANH).replace(b"tanh_v2", b"tanh_v1"))
    with pytest.raises(Refused, match="'tanh_v1' is newer"):
        convert(path)


def test_an_unknown_option_of_a_custom_call_is_refused(tmp_path):
    call = "%y = stablehlo.custom_call @mhlo.erf(%x) {mhlo.attributes = {scaled = true}}"
    text = IDENTITY.replace("return %x", call + " : (tensor<3xf32>) -> tensor<3xf32>\n return %y")
    with pytest.raises(Refused, match="option 'scaled' is not known"):
        convert(save_artifact(tmp_path, text))


def test_a_composite_with_an_unknown_option_is_its_decomposition(tmp_path):
    call = '%y = stablehlo.composite "chlo.erf" %x {composite_attributes = {off = true}, decomposition = @same}'
    text = IDENTITY.replace("return %x", call + " : (tensor<3xf32>) -> tensor<3xf32>\n return %y")
    x = np.float32([1, 2, 3])
    assert_same(convert(save_artifact(tmp_path, text + IDENTITY.replace("@main", "private @same"))).run(x), [x])


@converts_each("exp2 log2")
def test_operators_that_jaxlib_does_not_write_yet(tmp_path, op):
    x, wanted = {"exp2": ([-3, 0.5, 20], [0.125, 2**0.5, 2**20]), "log2": ([2**-29, 2**13, 0], [-29, 13, -np.inf])}[op]
    path = tmp_path / "model.mlirbc"
    path.write_bytes(artifact(TANH).replace(b"tanh_v2", f"{op}_v1".encode()))
    assert_same(convert(path).run(np.float32(x)), [np.float32(wanted)], rtol=0, atol=0)


@converts("fma")
def test_fma_rounds_once(tmp_path):
    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(artifact(IDENTITY))
        body = module.body.operations[0].regions[0].blocks[0]
        x, end = body.arguments[0], body.operations[0]
        with ir.InsertionPoint(end):
            square = ir.Operation.create("vhlo.multiply_v1", [x.type], [x, x]).result
            negative = ir.Operation.create("vhlo.negate_v1", [x.type], [square]).result
            end.operands[0] = ir.Operation.create("vhlo.add_v1", [x.type], [x, x, negative]).result
        module.operation.write_bytecode(stream := io.BytesIO())
    path, x = tmp_path / "model.mlirbc", np.float32([1 + 2**-13, 0.1, 3])
    path.write_bytes(stream.getvalue().replace(b"add_v1", b"fma_v1"))
    assert_same(convert(path).run(x), [np.float32(np.float64(x) ** 2 - x * x)], rtol=0, atol=0)
