"""Writes TFLite files operator by operator, and compares their conversions with TFLite's interpreter."""

from unittest import mock

import flatbuffers
import numpy as np
import tensorflow as tf
from harness import assert_same, convert
from tensorflow.lite.python import schema_py_generated as schema

NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
SAME, VALID = range(2)


def table(kind, **fields):
    """One of the schema's tables, by its name."""
    made = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


def add_field(made, slot, array):
    """Gives a table a vector in a slot that TensorFlow's schema need not have."""
    start, pack = f"{type(made).__name__.removesuffix('T')}Start", made.Pack

    def pack_with_field(builder):
        vector = builder.CreateNumpyVector(array)

        def start_with_field(_):
            builder.StartObject(64)
            builder.PrependUOffsetTRelativeSlot(slot, vector, 0)

        with mock.patch.object(schema, start, start_with_field):
            return pack(builder)

    made.Pack = pack_with_field


class Subgraph:
    """Tensors are indices, named t0, t1 and so on. An array among an operator's inputs becomes a constant."""

    def __init__(self, model=None):
        self.model = model or table("Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")])
        self.graph = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape=None, dtype="float32", scale=None, zero_point=0, axis=0, data=None, **fields):
        """None in a shape is an unknown size."""
        tensor = table(
            "Tensor", name=f"t{len(self.graph.tensors)}", type=getattr(schema.TensorType, dtype.upper()), **fields
        )
        if shape is not None:
            tensor.hasRank = True
            tensor.shape = [1 if size is None else size for size in shape]
            tensor.shapeSignature = [-1 if size is None else size for size in shape]
        if scale is not None:
            scales = np.atleast_1d(scale).astype(np.float32)
            zero_points = np.full(len(scales), zero_point, np.int64)
            tensor.quantization = table(
                "QuantizationParameters", scale=scales, zeroPoint=zero_points, quantizedDimension=axis
            )
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(table("Buffer", data=np.frombuffer(data, np.uint8)))
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *arguments, **fields):
        self.graph.inputs.append(self.tensor(*arguments, **fields))
        return self.graph.inputs[-1]

    def output(self, *arguments, **fields):
        self.graph.outputs.append(self.tensor(*arguments, **fields))
        return self.graph.outputs[-1]

    def constant(self, array, **fields):
        if array.dtype.kind != "S":
            return self.tensor(array.shape, array.dtype.name, data=array.tobytes(), **fields)
        offsets = np.cumsum([4 * (array.size + 2), *map(len, array.flat)])
        return self.tensor(
            array.shape, "string", data=np.int32([array.size, *offsets]).tobytes() + b"".join(array.flat)
        )

    def op(self, name, inputs, outputs, options=None, custom=None, **fields):
        """`options` names a table without its suffix, and `custom` has the bytes of a custom operator."""
        code = getattr(schema.BuiltinOperator, name if custom is None else "CUSTOM")
        self.model.operatorCodes.append(table("OperatorCode", deprecatedBuiltinCode=min(code, 127), builtinCode=code))
        self.model.operatorCodes[-1].version = 2 if name == "BROADCAST_TO" else 1  # The interpreter lacks its first.
        operands = [-1 if x is None else self.constant(x) if isinstance(x, np.ndarray) else x for x in inputs]
        op = table("Operator", opcodeIndex=len(self.model.operatorCodes) - 1, inputs=operands, outputs=outputs)
        if custom is not None:
            self.model.operatorCodes[-1].customCode, op.customOptions = name, np.frombuffer(custom, np.uint8)
        elif options and hasattr(schema.BuiltinOptions, f"{options}Options"):
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = table(f"{options}Options", **fields)
        elif options:
            op.builtinOptions2Type = getattr(schema.BuiltinOptions2, f"{options}Options")
            op.builtinOptions2 = table(f"{options}Options", **fields)
        self.graph.operators.append(op)

    def pack(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def convert_bytes(folder, content, *flags):
    path = folder / "model.tflite"
    path.write_bytes(content)
    return convert(path, *flags)


def interpreter_of(content):
    kernels = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return tf.lite.Interpreter(model_content=content, experimental_op_resolver_type=kernels)


def interpret(interpreter, arrays):
    inputs = interpreter.get_input_details()
    for detail, array in zip(inputs, arrays, strict=True):
        if tuple(detail["shape"]) != array.shape:
            interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    for detail, array in zip(inputs, arrays, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def check(folder, source, runs, *flags, steps=0, **tolerances):
    """Compares each tuple of arrays in `runs`, feeding state back. Integers may be `steps` apart."""
    content = source if isinstance(source, bytes) else source.pack()
    model, interpreter, state = convert_bytes(folder, content, *flags), interpreter_of(content), {}
    for arrays in runs:
        wanted, results = interpret(interpreter, arrays), model.run(*arrays, **state)
        state = {
            name.removesuffix("_next"): x
            for name, x in zip(model.outputs, results, strict=True)
            if name.endswith("_next")
        }
        for got, want in zip(results[: len(results) - len(state)], wanted, strict=True):
            if steps:
                assert (got.dtype, got.shape) == (want.dtype, want.shape)
                assert np.abs(got.astype(np.int64) - want).max() <= steps
            else:
                assert_same(got, want, **tolerances)
    return model


def random_floats(seed):
    generator = np.random.default_rng(seed)
    return lambda *shape: generator.uniform(-1, 1, shape).astype(np.float32)


def packed(values, bits):
    fields = (values.astype(np.uint8) & (2**bits - 1)).reshape(-1, 8 // bits)
    return (fields << np.arange(0, 8, bits)).sum(1).astype(np.uint8).tobytes()
