"""Time and memory for ten times the nodes: for a deep chain, wide fan-outs, many functions and many branches."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

import measure
from tensorflow.core.framework import graph_pb2, types_pb2

FLOAT = types_pb2.DT_FLOAT
OPS = ["Sin", "Tanh", "Abs"]


def add(nodes: Any, name: str, op: str, *inputs: str) -> str:
    nodes.add(name=name, op=op, input=inputs).attr["T"].type = FLOAT
    return name


def chain(graph: Any, count: int) -> None:
    last = "x"
    for i in range(count):
        last = add(graph.node, f"n{i}", "AddV2", last, "x") if i % 2 else add(graph.node, f"n{i}", OPS[i % 3], last)


def many_outputs(graph: Any, count: int) -> list[str]:
    products = []
    for i in range(count // 2):
        factor = graph.node.add(name=f"c{i}", op="Const")
        factor.attr["dtype"].type = factor.attr["value"].tensor.dtype = FLOAT
        factor.attr["value"].tensor.float_val.append(i + 2)
        products.append(add(graph.node, f"n{i}", "Mul", "x", factor.name))
    return products


def fan_out(graph: Any, count: int) -> None:
    products = many_outputs(graph, count)
    add(graph.node, "sum", "AddN", *products)
    graph.node[-1].attr["N"].i = len(products)


def stack(graph: Any, count: int) -> None:
    fan_out(graph, count)
    graph.node[-1].op = "Pack"


def add_function(graph: Any, name: str, op: str) -> None:
    function = graph.library.function.add()
    function.signature.name = name
    function.signature.input_arg.add(name="a", type=FLOAT)
    function.signature.output_arg.add(name="r", type=FLOAT)
    function.ret["r"] = add(function.node_def, "n", op, "a") + ":y:0"


def functions(graph: Any, count: int) -> None:
    last = "x"
    for i in range(count // 2):
        add_function(graph, f"f{i}", OPS[i % 3])
        last = graph.node.add(name=f"call{i}", op=f"f{i}", input=[last]).name


def branches(graph: Any, count: int) -> None:
    graph.node.add(name="flag", op="Placeholder").attr["dtype"].type = types_pb2.DT_BOOL
    graph.node[-1].attr["shape"].shape.SetInParent()
    for op in OPS[:2]:
        add_function(graph, op.lower(), op)
    last = "x"
    for i in range(count):
        node = graph.node.add(name=f"if{i}", op="StatelessIf", input=["flag", last])
        node.attr["then_branch"].func.name, node.attr["else_branch"].func.name = (op.lower() for op in OPS[:2])
        node.attr["Tout"].list.type.append(FLOAT)
        last = node.name


GRAPHS = {chain: 20_000, fan_out: 20_000, stack: 20_000, many_outputs: 20_000, functions: 20_000, branches: 500}


def main() -> None:
    rows = []
    for build, size in GRAPHS.items():
        if sys.argv[1:] and build.__name__ not in sys.argv[1:]:
            continue
        costs = []
        for count in (size, 10 * size):
            graph = graph_pb2.GraphDef()
            graph.node.add(name="x", op="Placeholder").attr["dtype"].type = FLOAT
            build(graph, count)
            with tempfile.TemporaryDirectory() as scratch:
                source = Path(scratch) / "graph.pb"
                source.write_bytes(graph.SerializeToString())
                costs.append(measure.convert(source, Path(scratch) / "m.onnx", "--inputs", "x[-1,8]", runs=3))
        small, large = costs
        cells = [f"{cost.seconds:.2f} s, {cost.peak_mb:.0f} MB" for cost in costs]
        ratios = [f"{large.seconds / small.seconds:.1f}", f"{large.peak_mb / small.peak_mb:.1f}"]
        rows.append([build.__name__, f"{size:,}", *cells, *ratios])
    measure.print_table(["graph", "nodes", "those", "ten times as many", "time ratio", "memory ratio"], rows)


if __name__ == "__main__":
    main()
