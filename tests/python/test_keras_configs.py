"""What a Keras file says and the converter does not know is refused, and so is a user's code under a built-in name."""

import ast
import fnmatch
import inspect
import json
import re
import sys
import textwrap

import h5py
import keras
import pytest
import tf_keras
from harness import ROOT, Refused, convert
from keras_models import floats, functional

X = floats(2, 5, 4)
SOURCES = ROOT / "src/frontends/keras"
FOR_TRAINING = ("initializer", "regularizer", "constraint")
# Constructors take these, and no config holds them.
NEVER_SAVED = {"self", "kwargs", "args", "weights", "input_tensor", "type_spec", "shape", "force_generator", "rng_type"}


def source_text(pattern):
    """With adjacent string literals joined."""
    return re.sub(r'"\s+"', "", "".join(path.read_text() for path in SOURCES.glob(pattern)))


def our_keys(layer):
    """Those that we expect of the layer in every release, and all that we know."""
    rows = re.findall(r'\{"([^"]+)",\s+"([^"]*)",\s+"([^"]*)"\}', source_text("config_keys.cpp"))
    rows = [row for row in rows if any(fnmatch.fnmatchcase(layer, pattern) for pattern in row[0].split())]
    always = {key for row in rows for key in row[1].split()}
    return always, always | {key for row in rows for key in row[2].split()}


def keys_in_get_config(kind):
    """The keys that `get_config` can write, read from its code since some depend on the options."""
    keys = set()
    for base in reversed(kind.__mro__):
        if "get_config" in vars(base) and base.__name__ not in ("Layer", "Operation"):
            code = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(base.get_config))))
            keys |= set(re.findall(r"'(\w+)'(?:: |\] = )", code)) - {"class_name", "config"}
            keys -= set(re.findall(r"(?:\.pop\(|del \w+\[)'(\w+)'", code))
    return keys


def converted_layers(library):
    names = set(re.findall(r'"([A-Z]\w+)"', source_text("lowerings/*.cpp") + source_text("layer.cpp")))
    kinds = {kind for kind in vars(library.layers).values() if inspect.isclass(kind) and kind.__name__ in names}
    return {kind for kind in kinds if not re.search("Cell|Lambda", kind.__name__)}


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_we_know_the_keys_of_every_layer(library):
    unknown, unwritten = {}, {}
    for kind in converted_layers(library):
        written = keys_in_get_config(kind) | set(inspect.signature(kind.__init__).parameters)
        always, known = our_keys(kind.__name__)
        unknown[kind.__name__] = {key for key in written - known - NEVER_SAVED if not key.endswith(FOR_TRAINING)}
        unwritten[kind.__name__] = always - written
    assert len(unknown) > 80
    assert {name: keys for name, keys in unknown.items() if keys} == {}
    assert {name: keys for name, keys in unwritten.items() if keys} == {}


def test_we_know_the_options_of_every_operation():
    """One that no lowering names would have every use of its operation refused."""
    words = set(re.findall(r"\w+", " ".join(re.findall(r'"([^"\n]*)"', source_text("lowerings/*.cpp")))))
    modules = [module for name, module in sys.modules.items() if name.startswith("keras.src.ops.")]
    kinds = {kind for module in modules for kind in vars(module).values() if inspect.isclass(kind)}
    tables = "".join(
        re.findall(r"LayerTable \w+_operations\(\) \{.*?\}\n\n", source_text("lowerings/*.cpp"), re.DOTALL)
    )
    kinds = [
        kind
        for kind in kinds
        if issubclass(kind, keras.Operation) and f'"{keras.src.utils.naming.to_snake_case(kind.__name__)}"' in tables
    ]
    unknown = {kind.__name__: set(inspect.signature(kind.__init__).parameters) - words - NEVER_SAVED for kind in kinds}
    assert len(unknown) > 150
    assert {name: keys for name, keys in unknown.items() if keys} == {}


def edited(model, folder, edit):
    """The model's folder, after `edit` has changed the description of its last layer."""
    model.save(folder / "model", zipped=False)
    description = json.loads((folder / "model/config.json").read_text())
    edit(description["config"]["layers"][-1])
    (folder / "model/config.json").write_text(json.dumps(description))
    return folder / "model"


@pytest.mark.parametrize(
    ("build", "place"),
    [
        (lambda x: keras.layers.Dense(2)(x), "config"),
        (lambda x: keras.layers.Dense(2)(x), "config dtype config"),
        (lambda x: keras.layers.Dense(2)(x), "inbound_nodes 0 kwargs"),
        (lambda x: keras.layers.Dense(2, keras.layers.ReLU())(x), "config activation config"),
        (lambda x: keras.layers.GRU(2, keras.layers.ReLU())(x), "config activation config"),
        (lambda x: keras.layers.TimeDistributed(keras.layers.Dense(2))(x), "config"),
        (lambda x: keras.layers.TimeDistributed(keras.layers.Dense(2))(x), "config layer config"),
        (lambda x: keras.layers.Bidirectional(keras.layers.GRU(2))(x), "config backward_layer config"),
        (lambda x: keras.layers.RNN(keras.layers.GRUCell(2))(x), "config cell config"),
        (lambda x: keras.layers.RNN([keras.layers.GRUCell(2)])(x), "config cell config"),
        (lambda x: keras.Sequential([keras.layers.Dense(2)])(x), "config"),
        (lambda x: keras.ops.silu(x), "config"),
    ],
)
def test_an_unknown_key_is_refused_by_name(build, place, tmp_path):
    def edit(part):
        for key in place.split():
            part = part[int(key) if key.isdigit() else key]
        part["novelty"] = False

    with pytest.raises(Refused, match="'novelty'"):
        convert(edited(functional(build, X), tmp_path, edit))


@pytest.mark.parametrize("library", [keras, tf_keras])
@pytest.mark.parametrize("file", ["model.keras", "model.h5"])
@pytest.mark.parametrize("name", ["LayerNormalization", "Softmax", "Rescaling"])
def test_a_class_of_the_user_with_a_built_in_name(library, file, name, tmp_path):
    kind = type(name, (library.layers.Layer,), {"call": lambda self, x: 2 * x})
    functional(kind(), X, library=library).save(str(tmp_path / file))
    with pytest.raises(Refused, match="custom layer"):
        convert(tmp_path / file)


@pytest.mark.parametrize("name", ["gelu", "swish", "relu"])
@pytest.mark.parametrize("module", ["__main__", "my_layers"])
def test_a_function_of_the_user_with_a_built_in_name(name, module, tmp_path):
    def own(x):
        return 2 * x

    own.__name__, own.__module__ = name, module
    functional(keras.layers.Dense(2, own), X).save(tmp_path / "model.keras")
    with pytest.raises(Refused, match=f"'{name}' is Python code"):
        convert(tmp_path / "model.keras")


def test_a_function_that_the_release_did_not_have(tmp_path):
    functional(tf_keras.layers.Dense(2, "gelu"), X, library=tf_keras).save(str(tmp_path / "model.h5"))
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file.attrs["keras_version"] = "2.3.0-tf"
    with pytest.raises(Refused, match="'gelu' is Python code"):
        convert(tmp_path / "model.h5")
