"""TensorFlow's operators that mean something only beside others: calls, control flow, lists and variables."""

import numpy as np
import pytest
import tensorflow as tf
from harness import assert_same, convert
from operator_claims import converts, converts_each
from tf_models import build_graph, check_graph

ops, v1 = tf.raw_ops, tf.compat.v1
ROWS, COUNT = tf.TensorSpec([None, 3]), tf.TensorSpec([], tf.int32)
X = np.random.default_rng(0).standard_normal((4, 3), np.float32)
RUNS = [(X, np.int32(n)) for n in range(4)]
ITEMS = {"element_shape": [3], "element_dtype": tf.float32}


@pytest.fixture
def old_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def traced(function, *specs):
    return tf.function(function, autograph=False).get_concrete_function(*specs)


@converts_each("If StatelessIf")
def test_a_branch(tmp_path, op):
    def function(x, n):
        sides = {"then_branch": traced(tf.sin, ROWS), "else_branch": traced(tf.cos, ROWS)}
        return getattr(ops, op)(cond=n, input=[x], Tout=[tf.float32], **sides)

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts_each("Case StatelessCase")
def test_a_choice_ends_with_its_default(tmp_path, op):
    def function(x, n):
        branches = [traced(side, ROWS) for side in (tf.sin, tf.cos)]
        return getattr(ops, op)(branch_index=n - 1, input=[x], Tout=[tf.float32], branches=branches)

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts_each("While StatelessWhile")
def test_a_loop(tmp_path, op):
    def function(x, n):
        test, body = traced(lambda y, i: i > 0, ROWS, COUNT), traced(lambda y, i: (y * 2 + 1, i - 1), ROWS, COUNT)
        return getattr(ops, op)(input=[x, n], cond=test, body=body)

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts_each("PartitionedCall StatefulPartitionedCall")
def test_a_call(tmp_path, op):
    def function(x, n):
        callee = traced(lambda y, i: (i + 1, y[i:]), ROWS, COUNT)
        return getattr(ops, op)(args=[x, n], Tout=[tf.int32, tf.float32], f=callee)

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts("Enter Exit LoopCond Merge NextIteration Switch Const Placeholder")
def test_a_branch_in_a_loop_of_tensorflow_1(tmp_path, old_control_flow):
    def function(x, n):
        return tf.while_loop(
            lambda i, _: i < n, lambda i, y: (i + 1, tf.cond(i > 0, lambda: y * x, lambda: y + 1)), (0, x)
        )

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts("Assert DebugIdentityV2 IdentityN Print")
def test_operators_that_only_watch(tmp_path):
    def function(x, n):
        with tf.control_dependencies([ops.Assert(condition=n >= 0, data=[n])]):
            watched = ops.DebugIdentityV2(input=x, tensor_debug_mode=1)
        return ops.IdentityN(input=[n, ops.Print(input=watched, data=[n], first_n=0)])

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts("TensorArrayV3 TensorArrayScatterV3 TensorArrayWriteV3 TensorArrayReadV3 TensorArrayGatherV3")
@converts("TensorArraySplitV3 TensorArrayConcatV3 TensorArraySizeV3")
def test_tensor_arrays(tmp_path, old_control_flow):
    def function(x, n):
        items = tf.TensorArray(tf.float32, 1, dynamic_size=True, clear_after_read=False, element_shape=[3])
        items = items.scatter([2, 0, 3, 1], x).write(4 + n, -x[0])
        parts = tf.TensorArray(tf.float32, 2, infer_shape=False, clear_after_read=False).split(x, [n, 4 - n])
        return items.read(n), items.gather([4 + n, 1]), items.size(), parts.read(1), parts.concat()

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts("TensorListFromTensor TensorListGetItem TensorListGather TensorListReserve TensorListSetItem")
def test_reading_and_writing_a_list(tmp_path):
    def function(x, n):
        items = ops.TensorListFromTensor(tensor=x, element_shape=[3])
        vacant = ops.TensorListReserve(num_elements=2, **ITEMS)
        grown = ops.TensorListSetItem(input_handle=vacant, index=n, item=x[1], resize_if_index_out_of_bounds=True)
        return (
            ops.TensorListGetItem(input_handle=items, index=n, **ITEMS),
            ops.TensorListGather(input_handle=items, indices=[3, n], **ITEMS),
            ops.TensorListStack(input_handle=grown, **ITEMS),
        )

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts_each("TensorListScatter TensorListScatterV2 TensorListScatterIntoExistingList")
def test_scattering_into_a_list(tmp_path, op):
    def function(x, n):
        operands = {"element_shape": [3], **({"num_elements": 7} if op.endswith("V2") else {})}
        if op.endswith("List"):
            # TensorFlow cannot stack the gaps that this one leaves as it grows, so it grows by one item at most.
            operands = {"input_handle": ops.TensorListFromTensor(tensor=tf.concat([-x, x[3:]], 0), element_shape=[3])}
        items = getattr(ops, op)(tensor=x[:2], indices=[n + 2, 1], **operands)
        return ops.TensorListStack(input_handle=items, **ITEMS)

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts("TensorListSplit TensorListConcat TensorListConcatV2")
def test_splitting_and_joining_a_list(tmp_path):
    def function(x, n):
        declared = {"element_shape": [-1, 3], "element_dtype": tf.float32}
        parts = ops.TensorListSplit(tensor=x, element_shape=[-1, 3], lengths=tf.cast([n, 4 - n], tf.int64))
        return (
            ops.TensorListGetItem(input_handle=parts, index=1, **declared),
            ops.TensorListConcat(input_handle=parts, element_dtype=tf.float32),
            ops.TensorListConcatV2(input_handle=parts, leading_dims=np.int64([]), **declared),
        )

    check_graph(tmp_path, function, [ROWS, COUNT], RUNS)


@converts("TensorListElementShape")
@pytest.mark.parametrize("shape", [-1, [-1, 3], []])
def test_the_declared_shape_of_items(tmp_path, shape):
    def function(n):
        items = ops.TensorListReserve(element_shape=np.int32(shape), num_elements=n, element_dtype=tf.float32)
        return ops.TensorListElementShape(input_handle=items, shape_type=tf.int64)

    check_graph(tmp_path, function, [COUNT], [(np.int32(2),)])


def check_checkpoint(folder, function, rename=None):
    """Compares one run from the saved state. `function` makes its own variables."""
    graph, outputs = build_graph(function, [ROWS, COUNT])
    with graph.as_default(), v1.Session() as session:
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver()
        prefix, meta_graph = saver.save(session, str(folder / "m")), saver.export_meta_graph()
        expected = session.run(outputs, {"x0:0": X, "x1:0": 2})
    for node in meta_graph.graph_def.node:
        node.op = (rename or {}).get(node.op, node.op)
    (folder / "m.meta").write_bytes(meta_graph.SerializeToString())
    results = convert(prefix, "--outputs", ",".join(outputs)).run(**{"x0:0": X, "x1:0": np.int32(2)})
    assert_same(results[: len(expected)], expected)


@converts("VarHandleOp ReadVariableOp ResourceGather ResourceGatherNd VariableShape VarIsInitializedOp RestoreV2")
def test_reading_a_resource_variable(tmp_path):
    def function(x, n):
        table = v1.Variable(X * 3, use_resource=True)
        by_row = ops.ResourceGather(resource=table.handle, indices=[[n], [0], [1], [n]], dtype=tf.float32, batch_dims=1)
        facts = ops.VariableShape(input=table.handle, out_type=tf.int64), table.is_initialized()
        return x + table, table.sparse_read([n, 0]), by_row, table.gather_nd([[3, n]]), *facts

    check_checkpoint(tmp_path, function)


@converts_each("Variable VariableV2")
@converts("IsVariableInitialized")
def test_reading_a_reference_variable(tmp_path, op):
    def function(x, n):
        table = v1.Variable(X * 3, use_resource=False)
        return x + table[n], v1.is_variable_initialized(table)

    check_checkpoint(tmp_path, function, {"VariableV2": op})


@converts_each("Assign AssignAdd AssignSub")
def test_assigning_a_reference_variable(tmp_path, op):
    def function(x, n):
        return getattr(ops, op)(ref=v1.Variable(X[0], use_resource=False), value=x[n]) * 2

    check_checkpoint(tmp_path, function)


@converts_each("AssignVariableOp AssignAddVariableOp AssignSubVariableOp")
@converts("NoOp")
def test_assigning_a_resource_variable(tmp_path, op):
    def function(x, n):
        total = v1.Variable(X[0], use_resource=True)
        with tf.control_dependencies([tf.group(getattr(ops, op)(resource=total.handle, value=x[n]))]):
            return total.read_value() * 2

    check_checkpoint(tmp_path, function)


@pytest.mark.parametrize("form", ["Scatter", "ScatterNd", "ResourceScatter", "ResourceScatterNd"])
def test_scattering_into_a_variable(tmp_path, form):
    def updated(kind, x, n):
        table = v1.Variable(X[::-1], use_resource=form.startswith("Resource"))
        target = table.handle if form.startswith("Resource") else table
        operands = {"resource" if form == "ResourceScatter" else "ref": target, "updates": x[:2]}
        update = getattr(ops, form + kind)(indices=[[n], [0]] if form.endswith("Nd") else [n, 0], **operands)
        with tf.control_dependencies([update]):
            return table.read_value() * 2

    check_checkpoint(tmp_path, lambda x, n: [updated(kind, x, n) for kind in ("Add", "Sub", "Min", "Max", "Update")])


@converts("InitializeTableV2 InitializeTableFromTextFileV2 MutableHashTableV2")
def test_each_way_to_fill_a_table(tmp_path):
    def function(word):
        kinds = [ops.HashTableV2, ops.HashTableV2, ops.MutableHashTableV2]
        listed, read, mutable = (kind(key_dtype=tf.string, value_dtype=tf.int64) for kind in kinds)
        filename = str(tmp_path / "words.txt")
        fillers.append(ops.InitializeTableV2(table_handle=listed, keys=["b", "a"], values=np.int64([7, 8])))
        fillers.append(
            ops.InitializeTableFromTextFileV2(table_handle=read, filename=filename, key_index=-2, value_index=-1)
        )
        fillers.append(ops.LookupTableImportV2(table_handle=mutable, keys=["c"], values=np.int64([5])))
        tables = [listed, read, mutable]
        return [ops.LookupTableFindV2(table_handle=table, keys=word, default_value=np.int64(-1)) for table in tables]

    fillers, words = [], np.array(["a", "b", "c"])
    (tmp_path / "words.txt").write_text("c\nb\n")
    graph, outputs = build_graph(function, [tf.TensorSpec([None], tf.string)])
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with v1.Session(graph=graph) as session:
        session.run(fillers)
        assert_same(convert(tmp_path / "m.pb").run(words), session.run(outputs, {"x0:0": words}))
