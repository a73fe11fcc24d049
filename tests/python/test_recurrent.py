"""Loops of recurrent cells become LSTM, GRU and RNN, and near misses stay loops. Both keep the source's values."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from harness import assert_same, convert
from jax_models import check_export
from operator_claims import converts_each
from tf_models import build_graph, check_graph, save_function
from tflite_models import check as check_tflite

FEATURES, UNITS = 3, 4
STEPS = tf.TensorSpec([None, None, FEATURES])
STATE = tf.TensorSpec([None, UNITS])


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32) * 0.7


def recurrent_ops(model):
    return {op: count for op, count in model.ops.items() if op in ("LSTM", "GRU", "RNN", "Loop")}


def check_keras(tmp_path, network, x):
    network.set_weights([normal(*w.shape, seed=i) for i, w in enumerate(network.get_weights())])
    tracked = [getattr(v, "_value", v) for v in network.variables]
    model = convert(save_function(tmp_path / "m", network, [STEPS], tracked=tracked), "--verbose")
    assert_same(model.run(x), [y.numpy() for y in tf.nest.flatten(network(x))])
    return model


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize(
    ("kind", "op", "options"),
    [
        ("LSTM", "LSTM", {"return_state": True, "return_sequences": True}),
        ("LSTM", "LSTM", {"activation": "softsign", "recurrent_activation": "hard_sigmoid", "use_bias": False}),
        ("LSTM", "LSTM", {"activation": None, "return_sequences": True}),
        ("GRU", "GRU", {"reset_after": False, "activation": "relu", "return_sequences": True}),
        ("GRU", "GRU", {"reset_after": True, "recurrent_activation": "hard_sigmoid"}),
        ("SimpleRNN", "RNN", {"activation": "elu", "return_sequences": True}),
    ],
)
def test_keras_layers_in_both_directions(tmp_path, library, kind, op, options):
    x = library.Input((None, FEATURES))
    network = library.Model(x, library.layers.Bidirectional(getattr(library.layers, kind)(UNITS, **options))(x))
    assert recurrent_ops(check_keras(tmp_path, network, normal(2, 5, FEATURES))) == {op: 1}


def test_stacked_cells_in_one_loop(tmp_path):
    cells = [keras.layers.LSTMCell(UNITS), keras.layers.GRUCell(5), keras.layers.SimpleRNNCell(2)]
    network = keras.Sequential([keras.Input((None, FEATURES)), keras.layers.RNN(cells, return_sequences=True)])
    assert recurrent_ops(check_keras(tmp_path, network, normal(2, 5, FEATURES))) == {"LSTM": 1, "GRU": 1, "RNN": 1}


def with_holes(batch=5):
    """Its rows have a hole, a late start, an early end, no step and all steps."""
    x = normal(5, 5, FEATURES)
    x[0, 2] = x[1, :2] = x[2, 3:] = x[3] = 0
    return x[:batch]


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize(
    ("kind", "op", "options"),
    [
        ("LSTM", "LSTM", {"return_state": True, "return_sequences": True}),
        ("LSTM", "LSTM", {"go_backwards": True, "zero_output_for_mask": True}),
        ("GRU", "GRU", {"go_backwards": True, "return_sequences": True}),
        ("SimpleRNN", "RNN", {"return_state": True}),
    ],
)
def test_masks_with_holes_and_initial_states(tmp_path, library, kind, op, options):
    x = library.Input((None, FEATURES))
    state = library.layers.Dense(UNITS)(library.layers.GlobalMaxPooling1D()(x))
    layer = getattr(library.layers, kind)(UNITS, **options)
    y = layer(library.layers.Masking()(x), initial_state=[state] * (2 if kind == "LSTM" else 1))
    assert recurrent_ops(check_keras(tmp_path, library.Model(x, y), with_holes())) == {op: 1}


def masked_network(library, shape=(None, FEATURES), batch=None):
    layers = library.layers
    stacked = layers.RNN([layers.LSTMCell(UNITS), layers.SimpleRNNCell(2)], return_sequences=True)
    both_ways = layers.Bidirectional(layers.GRU(UNITS, return_sequences=True))
    return library.Sequential([library.Input(shape, batch), layers.Masking(), stacked, both_ways])


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
def test_masks_in_stacked_cells_and_both_directions(tmp_path, library):
    model = check_keras(tmp_path, masked_network(library), with_holes())
    assert recurrent_ops(model) == {"LSTM": 1, "RNN": 1, "GRU": 1}


@pytest.mark.parametrize("batch", [1, 5])
def test_masks_from_tflite(tmp_path, batch):
    network = masked_network(tf_keras, (5, FEATURES), batch)
    content = tf.lite.TFLiteConverter.from_keras_model(network).convert()
    model = check_tflite(tmp_path, content, [(with_holes(batch),)])
    assert recurrent_ops(model) == {"LSTM": 1, "RNN": 1, "GRU": 1}


@pytest.mark.parametrize(
    ("update", "output", "op"),
    [
        (lambda skips, new, h: jnp.where(skips, h, new), lambda skips, new, kept: kept, "RNN"),
        (lambda skips, new, h: jnp.where(skips, h, new), lambda skips, new, kept: jnp.where(skips, 7, -new), "RNN"),
        (lambda skips, new, h: jnp.where(skips, h, new), lambda skips, new, kept: new, "Loop"),
        (lambda skips, new, h: jnp.where(skips, 0, new), lambda skips, new, kept: kept, "Loop"),
        (lambda skips, new, h: jnp.where(h[:, :1] > 0, h, new), lambda skips, new, kept: kept, "Loop"),
    ],
)
def test_masks_written_by_hand(tmp_path, update, output, op):
    def step(h, given):
        x, skips = given
        new = jnp.tanh(dense(x, 1) + dense(h, 2))
        kept = update(skips[:, None], new, h)
        return kept, output(skips[:, None], new, kept)

    arrays = (normal(3, UNITS), normal(80, 3, FEATURES), normal(80, 3) > 0)
    model = check_export(tmp_path, lambda h, *given: jax.lax.scan(step, h, given), arrays)
    assert recurrent_ops(model) == {op: 1}


@pytest.mark.parametrize(
    ("cell", "op"),
    [(nn.LSTMCell, "LSTM"), (nn.OptimizedLSTMCell, "LSTM"), (nn.GRUCell, "GRU"), (nn.SimpleCell, "RNN")],
)
@pytest.mark.parametrize("options", [{}, {"reverse": True, "keep_order": True}])
def test_flax_cells(tmp_path, cell, op, options):
    layer, x = nn.RNN(cell(UNITS), **options), normal(2, 5, FEATURES)
    parameters = jax.tree.map(lambda w: w + normal(*w.shape), layer.init(jax.random.key(0), x))
    assert recurrent_ops(check_export(tmp_path, lambda x: layer.apply(parameters, x), (x,))) == {op: 1}


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"use_peepholes": True}, {"LSTM": 1}), ({"cell_clip": 0.3}, {"Loop": 2})],
)
def test_tensorflow_1_cells_with_lengths_and_initial_states(tmp_path, options, expected):
    from tf_keras.src.layers.rnn import legacy_cells

    def function(x, state, lengths):
        cells = [
            legacy_cells.LSTMCell(UNITS, initializer=tf.compat.v1.random_normal_initializer(seed=i), **options)
            for i in (1, 2)
        ]
        initial = legacy_cells.LSTMStateTuple(state, -state)
        return tf.compat.v1.nn.bidirectional_dynamic_rnn(*cells, x, lengths, initial, initial)

    graph, outputs = build_graph(function, [STEPS, STATE, tf.TensorSpec([None], tf.int32)])
    arrays = [normal(3, 5, FEATURES), normal(3, UNITS), np.int32([4, 0, 2])]
    with graph.as_default(), tf.compat.v1.Session() as session:
        session.run(tf.compat.v1.global_variables_initializer())
        prefix = tf.compat.v1.train.Saver().save(session, str(tmp_path / "m"))
        want = session.run(outputs, dict(zip(["x0:0", "x1:0", "x2:0"], arrays, strict=True)))
    model = convert(prefix, "--outputs", ",".join(outputs))
    assert recurrent_ops(model) == expected
    assert_same(model.run(*arrays), want)


def dense(x, seed):
    return x @ normal(x.shape[-1], UNITS, seed=seed)


def flipped_gru(h, x):
    update, reset = tf.sigmoid(dense(x, 1) + dense(h, 2)), tf.sigmoid(dense(tf.concat([h, x], 1), 3) - 1)
    return h + update * (tf.tanh(dense(x, 4) + dense(reset * h, 5)) - h)


def gru_with_reset_input(h, x):
    update, reset = tf.sigmoid(dense(x, 1) + dense(h, 2)), tf.sigmoid(dense(x, 3) + dense(h, 4))
    return update * h + (1 - update) * tf.tanh(reset * dense(x, 5) + dense(h, 6))


@pytest.mark.parametrize(
    ("cell", "op"),
    [
        (flipped_gru, "GRU"),
        (lambda h, x: tf.nn.relu(dense(h, 1) * 0.5 + dense(tf.tanh(x), 2)), "RNN"),
        (gru_with_reset_input, "Loop"),
        (lambda h, x: tf.nn.softplus(dense(h, 1) + dense(x, 2) + 100), "Loop"),
        (lambda h, x: tf.tanh(dense(h * h, 1) + dense(x, 2)), "Loop"),
    ],
)
def test_cells_written_by_hand_time_major(tmp_path, cell, op):
    def function(x, h):
        sequence = tf.TensorArray(tf.float32, tf.shape(x)[0], element_shape=[2, UNITS])

        def body(i, h, sequence):
            h = cell(h, x[i])
            return i + 1, h, sequence.write(i, h)

        _, h, sequence = tf.while_loop(lambda i, *_: i < tf.shape(x)[0], body, (0, h, sequence))
        return h, sequence.stack()

    specs = [tf.TensorSpec([None, 2, FEATURES]), tf.TensorSpec([2, UNITS])]
    model = check_graph(tmp_path, function, specs, [(normal(steps, 2, FEATURES), normal(2, UNITS)) for steps in (5, 1)])
    assert recurrent_ops(model) == {op: 1}


@converts_each("BlockLSTM BlockLSTMV2")
@pytest.mark.parametrize(("outputs", "clip", "becomes"), [(slice(6, 7), -1.0, "LSTM"), (slice(1, 7, 5), 0.4, "Loop")])
def test_block_lstm(tmp_path, op, outputs, clip, becomes):
    options = {"forget_bias": 0.5} if op == "BlockLSTM" else {}

    def function(x, h, steps):
        peepholes = {key: normal(UNITS, seed=i) for i, key in enumerate(["wci", "wcf", "wco"])}
        weights = {"w": normal(FEATURES + UNITS, 4 * UNITS), "b": normal(4 * UNITS), **peepholes}
        run = getattr(tf.raw_ops, op)
        return run(
            seq_len_max=steps, x=x, cs_prev=-h, h_prev=h, use_peephole=True, cell_clip=clip, **weights, **options
        )[outputs]

    calls = [(normal(5, 2, FEATURES), normal(2, UNITS), np.int64(steps)) for steps in (5, 3)]
    model = check_graph(tmp_path, function, [STEPS, STATE, tf.TensorSpec([], tf.int64)], calls)
    assert recurrent_ops(model) == {becomes: 1}


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_cudnn_against_the_keras_layer_whose_weights_it_takes(tmp_path, kind):
    gates = {"lstm": 4, "gru": 3}[kind]
    kernel, recurrent, bias = normal(FEATURES, gates * UNITS), normal(UNITS, gates * UNITS), normal(2, gates * UNITS)
    x, h = normal(2, 5, FEATURES), normal(2, UNITS)
    layer = getattr(keras.layers, kind.upper())(UNITS, return_sequences=True)
    layer.build(x.shape)
    layer.set_weights([kernel, recurrent, bias if kind == "gru" else bias.sum(0)])
    # cuDNN has the reset gate first, and Keras the update gate.
    order = [1, 0, 2] if kind == "gru" else range(4)
    blocks = [np.split(w, gates, -1)[i].T.ravel() for w in (kernel, recurrent, *bias) for i in order]

    def function(x, h):
        states = {"input_h": h[:, None], "input_c": -h[:, None], "sequence_lengths": [5, 5]}
        return tf.raw_ops.CudnnRNNV3(
            input=x, params=np.concatenate(blocks), rnn_mode=kind, time_major=False, **states
        ).output

    (tmp_path / "m.pb").write_bytes(build_graph(function, [STEPS, STATE])[0].as_graph_def().SerializeToString())
    want = layer(x, initial_state=[tf.constant(h), tf.constant(-h)][: gates - 2])
    assert_same(convert(tmp_path / "m.pb", "--outputs", "y0").run(x, h), [want.numpy()])


@converts_each("CudnnRNN CudnnRNNV2 CudnnRNNV3")
@pytest.mark.parametrize(("mode", "activation"), [("rnn_relu", tf.nn.relu), ("rnn_tanh", tf.tanh)])
def test_cudnn_with_two_layers_in_both_directions(tmp_path, op, mode, activation):
    """cuDNN's kernels need a GPU, so the steps are spelt out."""
    x, h = normal(5, 2, FEATURES), normal(4, 2, UNITS)
    widths = [FEATURES, FEATURES, 2 * UNITS, 2 * UNITS]
    matrices = [(normal(UNITS, width, seed=i), normal(UNITS, UNITS, seed=i)) for i, width in enumerate(widths)]
    biases = normal(4, 2, UNITS, seed=1)

    def function(x, h):
        parameters = np.concatenate([w.ravel() for w in [*tf.nest.flatten(matrices), biases]])
        options = {"rnn_mode": mode, "direction": "bidirectional"}
        options |= {"sequence_lengths": [5, 5]} if op.endswith("3") else {}
        return getattr(tf.raw_ops, op)(input=x, input_h=h, input_c=h, params=parameters, **options)[:2]

    def states_of(cell, steps):
        (kernel, recurrent), states = matrices[cell], [h[cell]]
        for step in steps:
            states.append(activation(step @ kernel.T + states[-1] @ recurrent.T + biases[cell].sum(0)).numpy())
        return np.array(states[1:])

    sequence, last = x, []
    for cell in (0, 2):
        forward, backward = states_of(cell, sequence), states_of(cell + 1, sequence[::-1])
        sequence = np.concatenate([forward, backward[::-1]], -1)
        last += [forward[-1], backward[-1]]
    graph, outputs = build_graph(function, [STEPS, tf.TensorSpec([4, None, UNITS])])
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert_same(convert(tmp_path / "m.pb", "--outputs", ",".join(outputs)).run(x, h), [sequence, np.array(last)])
