"""Loops, branches, lists and state, in both of TensorFlow's forms of control flow."""

import random

import numpy as np
import pytest
import tensorflow as tf
from harness import Refused, assert_same, convert
from operator_claims import converts
from tf_models import check_graph, save_function

ROWS = tf.TensorSpec([None, 3])
COUNT = tf.TensorSpec([], tf.int32)


@pytest.fixture(params=["functions", "switch_merge"])
def form(request):
    (tf.compat.v1.enable_control_flow_v2 if request.param == "functions" else tf.compat.v1.disable_control_flow_v2)()
    yield request.param
    tf.compat.v1.enable_control_flow_v2()


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 3), np.float32)


def runs(*pairs):
    return [(rows(count, n), np.int32(n)) for count, n in pairs]


class RandomNest:
    """Builds a random function of a matrix. `scope` has the matrices and `counts` the integers that it may read."""

    def __init__(self, seed):
        self.seed = seed

    def block(self, path, depth, scope, counts):
        # TensorFlow may trace a body twice, so each place draws from a generator of its own.
        rng = random.Random(f"{self.seed}{path}")
        for step in range(rng.randint(1, 2)):
            kinds = [self.arithmetic] + (
                [self.branch, self.case, self.loop, self.early_exit, self.collect, self.recurrence] if depth else []
            )
            scope = [*scope, rng.choice(kinds)(rng, f"{path}.{step}", depth - 1, scope, counts)]
        return scope[-1]

    def arithmetic(self, rng, path, depth, scope, counts):
        return (
            tf.sin(scope[-1])
            + rng.choice(scope) * rng.choice([0.5, -0.25])
            + tf.cast(rng.choice(counts), tf.float32) / 8
        )

    def branch(self, rng, path, depth, scope, counts):
        other = rng.choice(scope)
        sides = [
            lambda: (self.block(path + "t", depth, scope, counts), other),
            lambda: (scope[-1], self.block(path + "f", depth, scope, counts)),
        ]
        return tf.add(*tf.cond(rng.choice(counts) % 2 < 1, *sides)) / 2

    def case(self, rng, path, depth, scope, counts):
        sides = [lambda i=i: self.block(f"{path}c{i}", depth, scope, counts) for i in range(3)]
        return tf.switch_case(rng.choice(counts) - 1, sides)

    def loop(self, rng, path, depth, scope, counts):
        start, step, limit = rng.randint(-1, 1), rng.randint(1, 2), rng.choice(counts)
        test = rng.choice([tf.less, tf.less_equal])
        i, y = tf.while_loop(
            lambda i, _: test(i, limit),
            lambda i, y: (i + step, self.block(path, depth, [*scope, y], [*counts, i])),
            (start, scope[-1]),
        )
        return y + tf.cast(i, tf.float32) / 8

    def early_exit(self, rng, path, depth, scope, counts):
        def body(i, y, items):
            y = self.block(path, depth, [*scope, y], counts)
            return i + 1, y, items.write(i, y)

        limit = rng.choice(counts)
        items = tf.TensorArray(tf.float32, 3, element_shape=[None, 3]).write(0, scope[-1])
        _, y, items = tf.while_loop(lambda i, *_: (i < 3) & (i * i <= limit), body, (1, scope[-1], items))
        return y + items.read(0)

    def collect(self, rng, path, depth, scope, counts):
        size = tf.abs(rng.choice(counts)) + 1
        grows = rng.random() < 0.5
        items = tf.TensorArray(tf.float32, 0 if grows else size, dynamic_size=grows, element_shape=[None, 3])
        _, items = tf.while_loop(
            lambda i, _: i < size,
            lambda i, items: (i + 1, items.write(i, self.block(path, depth, scope, [*counts, i]))),
            (0, items),
        )
        return tf.reduce_mean(items.stack(), 0)

    def recurrence(self, rng, path, depth, scope, counts):
        def body(i, items):
            return i + 1, items.write(i + 1, self.block(path, depth, [*scope, items.read(i)], counts))

        size = tf.abs(rng.choice(counts))
        items = tf.TensorArray(tf.float32, size + 1, clear_after_read=False, element_shape=[None, 3]).write(
            0, scope[-1]
        )
        return tf.while_loop(lambda i, _: i < size, body, (0, items))[1].read(size)


@pytest.mark.parametrize("seed", range(20))
def test_random_nests(tmp_path, form, seed):
    def function(x, n):
        return RandomNest(seed).block("", 3, [x], [n])

    check_graph(
        tmp_path,
        function,
        [ROWS, COUNT],
        runs((2, 0), (1, 1), (3, 2), (2, 3)),
        "--opset",
        [13, 18, 21][seed % 3],
        atol=1e-4,
    )


@pytest.mark.parametrize("opset", [11, 18])
def test_a_counted_loop_has_a_trip_count_and_a_scan_output(tmp_path, form, opset):
    model = check_graph(
        tmp_path, lambda x: tf.map_fn(tf.nn.softmax, x), [ROWS], [(rows(4),), (rows(0),)], "--opset", opset
    )
    (loop,) = (node for node in model.model.graph.node if node.op_type == "Loop")
    assert loop.input[0] and len(loop.input) == 2
    assert [node.op_type for node in loop.attribute[0].g.node if node.op_type != "Constant"] == ["Gather", "Softmax"]


@pytest.mark.parametrize("opset", [11, 18])
def test_a_carried_value_changes_shape(tmp_path, form, opset):
    def function(x, n):
        invariants = (tf.TensorShape([]), tf.TensorShape([None, 3]))
        return tf.while_loop(
            lambda i, _: i < n, lambda i, y: (i + 1, tf.concat([y, x], 0)), (0, tf.zeros([0, 3])), invariants
        )[1]

    check_graph(tmp_path, function, [ROWS, COUNT], runs((2, 0), (2, 3), (0, 2)), "--opset", opset)


def test_items_that_an_early_exit_leaves_unwritten_are_zeros(tmp_path):
    def function(x, n):
        items = tf.TensorArray(tf.float32, 5)
        return tf.while_loop(lambda i, _: i * i <= n, lambda i, items: (i + 1, items.write(i, x * 2)), (0, items))[
            1
        ].stack()

    model = check_graph(tmp_path, function, [ROWS, COUNT], runs((2, 0), (3, 5), (1, 20)))
    assert not any("Sequence" in op or op == "ScatterND" for op in model.ops)


def test_items_of_different_lengths(tmp_path, form):
    def function(x, n):
        items = tf.TensorArray(tf.float32, n, infer_shape=False, clear_after_read=False, element_shape=[None, 3])
        items = tf.while_loop(
            lambda i, _: i < n, lambda i, items: (i + 1, items.write(n - 1 - i, x[:i] + 1)), (0, items)
        )[1]
        return items.concat(), items.read(0), items.size()

    check_graph(tmp_path, function, [ROWS, COUNT], runs((4, 1), (4, 3), (2, 4)))


def test_scatter_gather_and_split(tmp_path, form):
    def function(x, order):
        scattered = tf.TensorArray(tf.float32, 4, clear_after_read=False).scatter(order, x)
        parts = tf.TensorArray(tf.float32, 4, infer_shape=False, clear_after_read=False).split(
            tf.tile(x, [2, 1])[:6], order
        )
        return scattered.stack(), scattered.gather(order[1:]), parts.read(1), parts.concat()

    check_graph(
        tmp_path,
        function,
        [ROWS, tf.TensorSpec([4], tf.int32)],
        [(rows(4), np.int32(order)) for order in ([0, 1, 2, 3], [3, 0, 2, 1])],
    )


@converts("EmptyTensorList TensorListPushBack TensorListPopBack TensorListResize TensorListLength TensorListStack")
def test_push_pop_and_resize(tmp_path):
    ops = tf.raw_ops

    def function(x, n):
        stack = ops.EmptyTensorList(element_shape=[-1, 3], max_num_elements=-1, element_dtype=tf.float32)
        push = lambda i, s: (i + 1, ops.TensorListPushBack(input_handle=s, tensor=x + tf.cast(i, tf.float32)))  # noqa: E731
        stack = tf.while_loop(lambda i, _: i <= n, push, (0, stack))[1]
        rest, top = ops.TensorListPopBack(input_handle=stack, element_shape=-1, element_dtype=tf.float32)
        resized = ops.TensorListResize(input_handle=stack, size=3)
        return (
            top,
            ops.TensorListLength(input_handle=rest),
            ops.TensorListStack(input_handle=resized, element_shape=-1, element_dtype=tf.float32),
        )

    check_graph(tmp_path, function, [ROWS, COUNT], runs((2, 0), (1, 2), (3, 4)))


@converts("OptionalFromValue OptionalGetValue OptionalHasValue OptionalNone")
def test_optionals(tmp_path):
    def function(x, n):
        optional = tf.cond(
            n > 0, lambda: tf.experimental.Optional.from_value(x * 2), lambda: tf.experimental.Optional.empty(ROWS)
        )
        return tf.cond(optional.has_value(), optional.get_value, lambda: -x)

    model = check_graph(tmp_path, function, [ROWS, COUNT], runs((2, 0), (2, 1), (0, 1)), "--opset", 11)
    assert not any("Optional" in op or "Sequence" in op for op in model.ops)


def test_a_branch_that_is_never_taken_may_be_unsupported(tmp_path, form):
    def function(x):
        training = tf.compat.v1.placeholder_with_default(False, [], "training")
        return tf.cond(training, lambda: tf.numpy_function(np.sin, [x], tf.float32), lambda: -x)

    assert check_graph(tmp_path, function, [ROWS], [(rows(2),)]).ops == {"Neg": 1}


def run_with_state(model, calls):
    """The first output of each call, with every NAME_next fed back to NAME."""
    state = {}
    for arrays in calls:
        outputs = dict(zip(model.outputs, model.run(*arrays, **state), strict=True))
        state = {name.removesuffix("_next"): value for name, value in outputs.items() if name.endswith("_next")}
        yield outputs[model.outputs[0]]


def test_variables_assigned_in_loops_and_branches_are_state(tmp_path):
    total, table = tf.Variable([1.0, 2.0, 3.0], name="total"), tf.Variable(rows(4), name="table")

    def function(x, n):
        def body(i):
            tf.cond(i % 2 < 1, lambda: total.assign_add(x[0]), lambda: total.assign(total * 0.5))
            return (i + 1,)

        before = total.read_value()
        tf.while_loop(lambda i: i < n, body, (0,))
        table.scatter_add(tf.IndexedSlices(x[:1], [n]))
        return before + total * table

    path = save_function(tmp_path / "m", function, [ROWS, COUNT], tracked=[total, table])
    calls = runs((1, 3), (2, 0), (1, 2))
    source = tf.saved_model.load(str(path))
    assert_same(list(run_with_state(convert(path), calls)), [source.serve(*call).numpy() for call in calls])


@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_a_stateful_keras_lstm_over_several_calls(tmp_path, library):
    keras = pytest.importorskip(library)
    network = keras.Sequential([keras.Input((4, 3), batch_size=2), keras.layers.LSTM(5, stateful=True)])
    path = save_function(
        tmp_path / "m",
        network,
        [tf.TensorSpec([2, 4, 3])],
        tracked=[getattr(v, "_value", v) for v in network.variables]
        + tf.nest.flatten([getattr(s, "_value", s) for s in network.layers[0].states]),
    )
    model = convert(path)
    calls = [(rows(8, seed).reshape(2, 4, 3),) for seed in range(3)]
    assert (model.ops["LSTM"], model.ops["Loop"]) == (1, 0)
    assert_same(list(run_with_state(model, calls)), [network(*call).numpy() for call in calls])


def test_a_state_that_grows(tmp_path):
    cache = tf.Variable(tf.zeros([0, 3]), shape=[None, 3])
    path = save_function(tmp_path / "m", lambda x: -cache.assign(tf.concat([cache, x], 0)), [ROWS], tracked=cache)
    assert_same(
        list(run_with_state(convert(path), [(rows(1),), (rows(2),)])), [-rows(1), -np.concatenate([rows(1), rows(2)])]
    )


def test_a_reference_variable_shows_an_earlier_assignment(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x, total = v1.placeholder(tf.float32, [2], "x"), v1.Variable([1.0, 2.0], use_resource=False)
        with tf.control_dependencies([v1.assign_add(total, x)]):
            y = tf.identity(total * 2, "y")
        session.run(total.initializer)
        prefix = v1.train.Saver().save(session, str(tmp_path / "m"))
        expected = session.run(y, {x: [10, 20]})
    assert_same(convert(prefix, "--outputs", "y").run(np.float32([10, 20]))[0], expected)


def test_the_largest_int64_as_a_bound(tmp_path):
    def function(x):
        return tf.while_loop(
            lambda i, y: (i <= tf.int64.max) & (y < 100), lambda i, y: (i + 1, y * 2), (np.int64(0), x)
        )

    check_graph(tmp_path, function, [tf.TensorSpec([])], [(np.float32(1),)])


def test_an_update_that_is_not_supported_is_not_lost(tmp_path):
    weight = tf.Variable([1.0, 2.0, 3.0])

    def function(x):
        tf.raw_ops.ResourceApplyGradientDescent(var=weight.handle, alpha=0.1, delta=x[0])
        return -x

    with pytest.raises(Refused, match="ResourceApplyGradientDescent"):
        convert(save_function(tmp_path / "m", function, [ROWS], tracked=weight))
