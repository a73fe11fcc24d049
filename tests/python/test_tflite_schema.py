"""What we know of TFLite's tables, against the schema of the installed TensorFlow."""

import inspect
import re

import numpy as np
import pytest
from harness import Refused
from tensorflow.lite.python import schema_py_generated as schema
from tflite_models import Subgraph, add_field, convert_bytes, table

# What LiteRT has added since.
LATER_FIELDS = {"BlockwiseQuantization": 4, "FullyConnectedOptions": 6}


def field_count(name):
    count = int(re.search(r"StartObject\((\d+)\)", inspect.getsource(getattr(schema, f"{name}Start")))[1])
    return max(count, LATER_FIELDS.get(name, 0))


def with_every_kind_of_options(slot_of):
    """ABS reads no options, so it can carry any. `slot_of` gives the field to set in a table, if it is not negative."""
    g, names = Subgraph(), []
    x = g.input([2])
    for union in (schema.BuiltinOptions, schema.BuiltinOptions2):
        for name in (name for name in vars(union) if name.endswith("Options")):
            g.op("ABS", [x], [g.output()], name.removesuffix("Options"))
            op = g.graph.operators[-1]
            if slot_of(name) >= 0:
                add_field(op.builtinOptions or op.builtinOptions2, slot_of(name), np.uint8([1]))
            g.graph.tensors[-1].name = name
            names.append(name)
    return g, names


def test_the_last_field_of_all_options_is_known(tmp_path):
    g, names = with_every_kind_of_options(lambda name: field_count(name) - 1)
    assert len(names) > 140
    assert convert_bytes(tmp_path, g.pack()).outputs == names


def test_a_further_field_of_any_options_is_refused(tmp_path):
    g, names = with_every_kind_of_options(field_count)
    with pytest.raises(Refused) as refusal:
        convert_bytes(tmp_path, g.pack())
    for name in names:
        assert f"field {field_count(name)} of its {name if field_count(name) else 'options'} is newer" in str(
            refusal.value
        )


def model_with_every_table():
    g = Subgraph()
    levels = [table("DimensionMetadata", format=0, denseSize=2), table("DimensionMetadata", format=0, denseSize=2)]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=levels)
    blocks = table("BlockwiseQuantization", scales=g.constant(np.float32([[1], [2]])), zeroPoints=-1, blockSize=2)
    parameters = table("QuantizationParameters", detailsType=2, details=blocks)
    weights = g.constant(np.int8([[1, 2], [3, 4]]), sparsity=sparsity, quantization=parameters)
    g.op("DEQUANTIZE", [weights], [g.output()])
    g.model.signatureDefs = [table("SignatureDef", signatureKey="serving_default")]
    tables = [g.model, g.graph, g.graph.tensors[weights], g.model.buffers[-1], g.graph.operators[0], parameters, blocks]
    tables += [sparsity, levels[0], g.model.operatorCodes[0], g.model.signatureDefs[0]]
    return g, {type(made).__name__.removesuffix("T"): made for made in tables}


@pytest.mark.parametrize("name", model_with_every_table()[1])
def test_a_further_field_of_another_table_is_refused(tmp_path, name):
    g, tables = model_with_every_table()
    add_field(tables[name], field_count(name), np.uint8([1]))
    with pytest.raises(Refused, match=f"field {field_count(name)} of its {name} is newer"):
        convert_bytes(tmp_path, g.pack())


def test_the_last_fields_of_the_other_tables_are_known(tmp_path):
    g, tables = model_with_every_table()
    g.model.externalBuffers, g.graph.debugMetadataIndex, tables["Operator"].debugMetadataIndex = [], 0, 0
    tables["QuantizationParameters"].quantizedDimension = 1
    np.testing.assert_array_equal(convert_bytes(tmp_path, g.pack()).run()[0], [[1, 2], [6, 8]])


def test_an_unknown_value_of_an_enumeration_is_refused(tmp_path):
    g, unknown = Subgraph(), schema.ActivationFunctionType.SIGN_BIT + 1
    assert unknown not in vars(schema.ActivationFunctionType).values()
    g.op("ADD", [g.input([2])] * 2, [g.output()], "Add", fusedActivationFunction=unknown)
    with pytest.raises(Refused, match="value 6 in field 0 of its AddOptions"):
        convert_bytes(tmp_path, g.pack())
