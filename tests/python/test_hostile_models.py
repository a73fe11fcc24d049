"""Keras, TF.js and ONNX files that claim too much or reach too far, and files as users really have them."""

import json
import resource
import shutil
import zipfile
import zlib

import h5py
import numpy as np
import onnx
import pytest
from harness import Refused, assert_same, convert, tensorferry
from onnx_models import normal, parse, save

KERNEL, X = normal(40, 40), normal(2, 40)
TERABYTE = [1 << 19, 1 << 19]
DENSE = {
    "class_name": "Dense",
    "config": {"name": "d", "activation": "linear", "units": 40, "use_bias": False, "batch_input_shape": [None, 40]},
}
TOPOLOGY = {"class_name": "Sequential", "config": {"layers": [DENSE]}}


def write_hdf5(path, store=lambda group: group.create_dataset("kernel", data=KERNEL), topology=TOPOLOGY):
    with h5py.File(path, "w") as file:
        file.attrs.update(model_config=json.dumps(topology), keras_version="2.15.0")
        group = file.create_group("model_weights/d")
        group.attrs["weight_names"] = ["kernel"]
        store(group)
    return path


def write_keras(folder):
    (folder / "config.json").write_text(json.dumps(TOPOLOGY))
    (folder / "metadata.json").write_text('{"keras_version": "3.8.0"}')
    with h5py.File(folder / "model.weights.h5", "w") as file:
        file["layers/dense/vars/0"] = KERNEL
    return folder / "config.json"


def write_tfjs(folder, shard="weights.bin", shape=KERNEL.shape):
    KERNEL.tofile(folder / "weights.bin")
    manifest = [{"paths": [shard], "weights": [{"name": "d/kernel", "shape": shape, "dtype": "float32"}]}]
    (folder / "model.json").write_text(json.dumps({"modelTopology": TOPOLOGY, "weightsManifest": manifest}))
    return folder / "model.json"


def write_onnx(folder, location="weights.bin", shape=KERNEL.shape):
    KERNEL.tofile(folder / "weights.bin")
    model = parse("g (float[n,40] x) => (float[n,40] y) { y = MatMul(x, w) }")
    weight = model.graph.initializer.add(name="w", dims=shape, data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value=location)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def zip_of(folder, **replaced):
    write_keras(folder)
    with zipfile.ZipFile(folder / "model.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in ("config.json", "metadata.json", "model.weights.h5"):
            archive.writestr(name, replaced.get(name) or (folder / name).read_bytes())
    return folder / "model.keras"


def hdf5_bomb(folder):
    def store(group):
        dataset = group.create_dataset("kernel", (240, 1 << 20), "f4", chunks=(1, 1 << 20), compression="gzip")
        zeros = zlib.compress(bytes(4 << 20))
        for row in range(len(dataset)):
            dataset.id.write_direct_chunk((row, 0), zeros)

    return write_hdf5(folder / "model.h5", store)


def doubling_models(folder):
    layer = DENSE
    for _ in range(40):
        calls = [[["x", 0, 0]], [["inner", 0, 0]]]
        layers = [
            {"class_name": "InputLayer", "config": {"name": "x"}},
            layer | {"name": "inner", "inbound_nodes": calls},
        ]
        ends = {"input_layers": [["x", 0, 0]], "output_layers": [["inner", 1, 0]]}
        layer = {"class_name": "Functional", "config": {"layers": layers, **ends}}
    return write_hdf5(folder / "model.h5", topology=layer)


def doubling_wrappers(folder):
    layer = DENSE
    for name in ["TimeDistributed", "Bidirectional"] * 40:
        layer = {"class_name": name, "config": {"layer": layer}}
    return write_hdf5(folder / "model.h5", topology={"class_name": "Sequential", "config": [layer]})


def with_functions(folder, bodies):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    functions = "".join(f"{header} F{i} (x) => (y) {{ {body} }}\n" for i, body in enumerate(bodies))
    return save(parse(f"g (float[1] x) => (float[1] y) {{ y = local.F0(x) }}\n{functions}", domains=["local"]), folder)


def sparse_terabyte(folder):
    model = parse("g (float[1] x) => (float[?,?] y) { y = Add(x, w) }")
    parts = onnx.numpy_helper.from_array(normal(1), "w"), onnx.numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, TERABYTE))
    return save(model, folder)


def nested_optionals(folder):
    nodes = " ".join(f"v{i + 1} = Optional(v{i})" for i in range(5000))
    return save(parse(f"g (float[1] v0) => (float[1] v5000) {{ {nodes} }}"), folder)


def tfjs_cycle(folder):
    nodes = [{"name": a, "op": "Relu", "input": [b], "attr": {"T": {"type": 1}}} for a, b in ("ab", "ba", "ya")]
    (folder / "model.json").write_text(json.dumps({"modelTopology": {"node": nodes}}))
    return folder / "model.json"


BOMBS = {
    "zip": (lambda folder: zip_of(folder, **{"model.weights.h5": bytes(64 << 20)}), "inflates to more than"),
    "json": (lambda folder: zip_of(folder, **{"config.json": "[" + "0," * 8_000_000 + "0]"}), "more than 4000000"),
    "hdf5": (hdf5_bomb, "inflates to more than"),
    "hdf5 terabyte": (
        lambda folder: write_hdf5(folder / "model.h5", lambda group: group.create_dataset("kernel", TERABYTE, "f4")),
        "cut short",
    ),
    "doubling models": (doubling_models, "more than 2000000 calls"),
    "doubling wrappers": (doubling_wrappers, "lies in another"),
    "tfjs terabyte": (lambda folder: write_tfjs(folder, shape=TERABYTE), "shards end before"),
    "tfjs cycle": (tfjs_cycle, "cycle"),
    "onnx terabyte": (lambda folder: write_onnx(folder, shape=TERABYTE), "truncated"),
    "sparse terabyte": (sparse_terabyte, "too large"),
    "onnx cycle": (
        lambda folder: save(parse("g (float[1] x) => (float[1] y) { a = Add(x, y)  y = Neg(a) }"), folder),
        "'y' is used before",
    ),
    "nested optionals": (nested_optionals, "cannot be optional"),
    "recursion": (lambda folder: with_functions(folder, ["y = local.F1(x)", "y = local.F0(x)"]), "'F0' calls itself"),
    "doubling functions": (
        lambda folder: with_functions(
            folder, [f"a = local.F{i}(x)  y = local.F{i}(a)" for i in range(1, 60)] + ["y = Neg(x)"]
        ),
        "limit of 2000000 nodes",
    ),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_at_once(tmp_path, name):
    write, reason = BOMBS[name]

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))

    done = tensorferry("convert", write(tmp_path), "-o", tmp_path / "out.onnx", preexec_fn=limit)
    assert done.returncode == 1
    assert reason in done.stderr


@pytest.mark.parametrize("write", [write_tfjs, write_onnx])
@pytest.mark.parametrize("path", ["../weights.bin", "below/../../weights.bin", "{outside}/weights.bin"])
def test_a_path_cannot_leave_the_folder(tmp_path, write, path):
    (tmp_path / "model/below").mkdir(parents=True)
    KERNEL.tofile(tmp_path / "weights.bin")
    with pytest.raises(Refused, match="outside the model's folder"):
        convert(write(tmp_path / "model", path.format(outside=tmp_path)))


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_hdf5_never_reads_another_file(tmp_path, kind):
    other = str(write_hdf5(tmp_path / "other.h5"))

    def store(group):
        if kind == "link":
            group["kernel"] = h5py.ExternalLink(other, "model_weights/d/kernel")
        elif kind == "storage":
            group.create_dataset("kernel", data=KERNEL, external=[(str(tmp_path / "raw"), 0, KERNEL.nbytes)])
        else:
            layout = h5py.VirtualLayout(KERNEL.shape, "f4")
            layout[:] = h5py.VirtualSource(other, "model_weights/d/kernel", KERNEL.shape)
            group.create_virtual_dataset("kernel", layout)

    with pytest.raises(Refused, match=r"only links to it|another file|virtual dataset"):
        convert(write_hdf5(tmp_path / "model.h5", store))


@pytest.mark.parametrize("write", [write_keras, write_tfjs, write_onnx])
def test_a_download_cache_of_links_opens(tmp_path, write):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    main = write(tmp_path / "snapshot")
    for number, file in enumerate(list(main.parent.iterdir())):
        file.rename(tmp_path / f"blobs/{number}")
        file.symlink_to(f"../blobs/{number}")
    for named in (main, main.parent):
        assert_same(convert(named, output=tmp_path / "out.onnx").run(X), [X @ KERNEL])


@pytest.mark.parametrize("write", [zip_of, lambda folder: write_hdf5(folder / "model.h5"), write_tfjs, write_onnx])
def test_the_extension_does_not_matter(tmp_path, write):
    path = write(tmp_path)
    for name in (path.name.upper(), "le modèle"):
        assert_same(convert(shutil.copy(path, tmp_path / name)).run(X), [X @ KERNEL])


@pytest.mark.parametrize("write", [write_keras, write_tfjs])
def test_json_as_windows_saves_it(tmp_path, write):
    path = write(tmp_path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), "utf-8-sig", newline="\r\n")
    assert_same(convert(path).run(X), [X @ KERNEL])
