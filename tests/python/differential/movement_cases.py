"""Shapes, slices, movement and reductions."""

import numpy as np

from .drawing import COMPLEX, F32, F64, FLOATS, I32, I64, INTEGERS, NUMBERS, REALS, Call, Operand, case


def anything(d, lowest_rank=0, highest_rank=3, least=0):
    return d.tensor(d.shape(lowest_rank, highest_rank, least), d.dtype(), corners=True)


@case("Shape Size")
def shape(d):
    return Call(anything(d), out_type=d.choice(I32, I64))


@case("ShapeN")
def shapes(d):
    return Call(tuple(d.tensor(d.shape()) for _ in range(d.int(1, 3))), out_type=d.choice(I32, I64))


@case("EnsureShape")
def ensure_shape(d):
    x = anything(d)
    return Call(x, shape=[d.choice(size, None) for size in x.shape])


@case("Reshape")
def reshape(d):
    x = anything(d)
    sizes = [int(size) for size in d.random.permutation([*x.shape, 1])]
    sizes = d.choice(sizes, [int(np.prod(sizes[:2])), *sizes[2:]])
    if x.size and d.flag():
        sizes[d.axis(len(sizes))] = -1
    return Call(x, sizes)


@case("ExpandDims")
def expand_dims(d):
    x = anything(d)
    return Call(x, d.axis(x.ndim + 1))


@case("Squeeze")
def squeeze(d):
    x = anything(d, 0, 4)
    return Call(x, squeeze_dims=[axis for axis in d.axes(x.ndim) if x.shape[axis] == 1])


@case("Transpose ConjugateTranspose")
def transpose(d):
    x = anything(d, 0 if d.op == "Transpose" else 2, 4)  # TensorFlow aborts on conjugating lower ranks.
    return Call(x, d.random.permutation(x.ndim).tolist())


@case("InvertPermutation")
def invert_permutation(d):
    return Call(d.random.permutation(d.size()).astype(d.choice(I32, I64)))


@case("DataFormatDimMap")
def data_format_dim_map(d):
    letters = list(d.choice("NHWC", "NDHWC"))
    source, target = ("".join(d.random.permutation(letters)) for _ in range(2))
    return Call(d.indices(d.shape(), len(letters), -len(letters)), src_format=source, dst_format=target)


@case("Fill")
def fill(d):
    return Call(d.shape(), anything(d, 0, 0))


@case("Empty")
def empty(d):
    return Call(d.shape(), dtype=d.dtype(NUMBERS, "dtype"), init=True)


@case("BroadcastTo")
def broadcast_to(d):
    first, second = d.broadcastable(2)
    return Call(d.tensor(first, d.dtype()), list(np.broadcast_shapes(first, second)))


@case("BroadcastArgs BroadcastGradientArgs")
def broadcast_args(d):
    dtype = d.choice(I32, I64)
    return Call(*(np.array(sizes, dtype) for sizes in d.broadcastable(2)))


@case("Range")
def numbers(d):
    dtype = d.dtype([I32, I64, F32, F64])
    start, span, step = d.int(-9, 9), d.int(0, 20), d.int(1, 4) * (1 if dtype in INTEGERS else 0.3)
    sign = d.choice(1, -1)
    return Call(*(Operand(np.array(number, dtype)) for number in (start, start + sign * span, sign * step)))


@case("LinSpace")
def lin_space(d):
    dtype = d.dtype(FLOATS)
    return Call(d.tensor([], dtype), d.tensor([], dtype), d.size(1))


@case("OneHot")
def one_hot(d):
    indices, dtype = d.indices(d.shape(), 6, -2), d.dtype()
    on, off = (np.array(1, dtype), np.array(0, dtype)) if dtype in NUMBERS and d.flag() else d.tensor([2, 1], dtype)
    return Call(indices, d.size(), on.reshape(()), off.reshape(()), axis=d.int(-1, indices.ndim))


@case("UnravelIndex")
def unravel_index(d):
    sizes = d.shape(1, 3, least=1)
    return Call(d.indices(d.shape(0, 1, least=1), np.prod(sizes)), sizes)


@case("Slice")
def plain_slice(d):
    x = anything(d)
    starts = [d.int(0, size) for size in x.shape]
    return Call(x, starts, [d.int(-1, size - start) for size, start in zip(x.shape, starts, strict=True)])


def strided_bounds(d, sizes):
    """Bounds and masks, with the index that means the same to NumPy."""
    index = [d.axis(size) if size and d.int(0, 3) == 3 else None for size in sizes]
    for axis, item in enumerate(index):
        if item is None:
            index[axis] = slice(*(d.choice(None, d.int(-7, 7)) for _ in range(2)), d.choice(1, 1, -1, 2, -2, 3))
    first = d.int(0, len(index))
    index = d.choice(index, index[:first], [*index[:first], ..., *index[d.int(first, len(index)) :]])
    for _ in range(d.choice(0, 0, 1, 2)):
        index.insert(d.int(0, len(index)), None)
    ranges = [
        item if isinstance(item, slice) else slice(item, item + 1, 1) if isinstance(item, int) else slice(0, 0, 1)
        for item in index
    ]
    tests = {
        "begin_mask": lambda item: isinstance(item, slice) and item.start is None,
        "end_mask": lambda item: isinstance(item, slice) and item.stop is None,
        "ellipsis_mask": lambda item: item is ...,
        "new_axis_mask": lambda item: item is None,
        "shrink_axis_mask": lambda item: isinstance(item, int),
    }
    masks = {name: sum(test(item) << i for i, item in enumerate(index)) for name, test in tests.items()}
    return (
        [[r.start or 0 for r in ranges], [r.stop or 0 for r in ranges], [r.step for r in ranges]],
        masks,
        tuple(index),
    )


@case("StridedSlice StridedSliceGrad TensorStridedSliceUpdate")
def strided_slice(d):
    x = anything(d, 0 if d.op == "StridedSlice" else 1, 4)
    bounds, masks, index = strided_bounds(d, x.shape)
    if d.op == "StridedSlice":
        return Call(x, *bounds, **masks)
    part = d.tensor(np.zeros(x.shape)[index].shape, x.dtype.type)
    return Call(list(x.shape) if d.op == "StridedSliceGrad" else x, *bounds, part, **masks)


@case("Split SplitV")
def split(d):
    sizes, count = d.shape(1), d.int(1, 3)
    axis = d.axis(len(sizes))
    parts = [sizes[axis]] * count if d.op == "Split" else d.shape(count, count)
    sizes[axis] = sum(parts)
    x = d.tensor(sizes, d.dtype())
    if d.op == "Split":
        return Call(axis, x, num_split=count)
    if d.flag():
        parts[d.axis(count)] = -1
    return Call(x, parts, axis, num_split=count)


@case("Unpack")
def unpack(d):
    sizes = d.shape(1)
    axis = d.axis(len(sizes))
    sizes[axis] = d.size(1)
    return Call(d.tensor(sizes, d.dtype()), num=sizes[axis], axis=axis)


@case("Pack")
def pack(d):
    sizes, dtype = d.shape(), d.dtype()
    return Call(tuple(d.tensor(sizes, dtype) for _ in range(d.int(1, 3))), axis=d.axis(len(sizes) + 1))


@case("Concat ConcatV2 ConcatOffset")
def concat(d):
    sizes, dtype = d.shape(1), d.dtype()
    axis = d.axis(len(sizes))
    all_sizes = [
        [d.size() if i == axis % len(sizes) else size for i, size in enumerate(sizes)] for _ in range(d.int(2, 3))
    ]
    if d.op == "ConcatOffset":
        return Call(axis, tuple(all_sizes))
    parts = tuple(d.tensor(part, dtype) for part in all_sizes)
    return Call(axis, parts) if d.op == "Concat" else Call(parts, axis)


@case("Gather GatherV2")
def gather(d):
    sizes = d.shape(1, 4)
    axis = d.int(0, len(sizes) - 1) if d.op == "GatherV2" else 0
    sizes[axis] = d.size(1)
    batch = d.choice(0, d.int(0, axis))
    x, indices = d.tensor(sizes, d.dtype(attr="Tparams")), d.indices(sizes[:batch] + d.shape(0, 2), sizes[axis])
    return Call(x, indices) if d.op == "Gather" else Call(x, indices, axis - len(sizes) * d.flag(), batch_dims=batch)


def coordinates(d, batch, sizes):
    """Their last axis has a known size."""
    return Operand(np.asarray(d.random.random([*batch, len(sizes)]) * sizes, d.choice(I32, I64)))


@case("GatherNd")
def gather_nd(d):
    sizes = d.shape(1, 3, least=1)
    return Call(d.tensor(sizes, d.dtype(attr="Tparams")), coordinates(d, d.shape(0, 2), sizes[: d.int(0, len(sizes))]))


@case("Tile")
def tile(d):
    x = anything(d)
    return Call(x, [d.size() for _ in x.shape])


def margins(rows):
    return Operand(np.array(rows, I32).reshape(-1, 2))


@case("Pad PadV2")
def pad(d):
    x = anything(d)
    filler = [d.tensor([], x.dtype.type, corners=True)] if d.op == "PadV2" else []
    return Call(x, margins([[d.int(0, 2), d.int(0, 2)] for _ in x.shape]), *filler)


@case("MirrorPad MirrorPadGrad")
def mirror_pad(d):
    sizes, mode = d.shape(1, 3, least=1), d.choice("REFLECT", "SYMMETRIC")
    pads = [[d.int(0, size - (mode == "REFLECT")) for _ in range(2)] for size in sizes]
    if d.op == "MirrorPad":
        return Call(d.tensor(sizes, d.dtype()), margins(pads), mode=mode)
    return Call(d.tensor(np.add(sizes, np.sum(pads, 1)), d.dtype(NUMBERS)), margins(pads), mode=mode)


@case("Reverse ReverseV2")
def reverse(d):
    x = anything(d)
    return Call(x, d.axes(x.ndim) if d.op == "ReverseV2" else [d.flag() for _ in x.shape])


@case("ReverseSequence")
def reverse_sequence(d):
    x = anything(d, 2, 4)
    batch, time = d.random.permutation(x.ndim)[:2].tolist()
    return Call(x, d.indices([x.shape[batch]], x.shape[time] + 1), seq_dim=time, batch_dim=batch)


@case("Roll")
def roll(d):
    x, count = anything(d, 1), d.int(1, 3)
    return Call(x, [d.int(-7, 7) for _ in range(count)], [d.axis(x.ndim) for _ in range(count)])


@case("BatchToSpace BatchToSpaceND SpaceToBatch SpaceToBatchND")
def blocks(d):
    is_general = d.op.endswith("ND")
    block = [d.int(1, 3) for _ in range(d.int(1, 3))] if is_general else [d.int(2, 3)] * 2
    outer, rest = [d.size(2) for _ in block], d.shape(0, 2, least=1) if is_general else [d.size(1)]
    pads = [[d.int(0, size), d.int(0, size - 1)] for size in block]
    if d.op.startswith("Batch"):
        sizes = [d.size() * int(np.prod(block)), *outer]
    else:
        sizes = [d.size(), *(np.multiply(outer, block) - np.sum(pads, 1))]
    x = d.tensor(sizes + rest, d.dtype(REALS))
    return Call(x, block, margins(pads)) if is_general else Call(x, margins(pads), block_size=block[0])


@case("DepthToSpace SpaceToDepth")
def depth(d):
    block = d.int(2, 3)
    factors = [1, 1, 1, block * block] if d.op == "DepthToSpace" else [1, block, block, 1]
    return Call(d.tensor(np.multiply([d.size(), *d.shape(3, 3, least=1)], factors), d.dtype()), block_size=block)


@case("All Any EuclideanNorm Max Mean Min Prod Sum", tolerance=3)
def reduction(d):
    dtype = np.bool_ if d.op in ("All", "Any") else d.dtype(FLOATS + COMPLEX if d.op == "EuclideanNorm" else NUMBERS)
    x = d.tensor(d.shape(0, 4), dtype, -2, 2, corners=dtype in INTEGERS and d.op != "Mean")
    return Call(x, d.axes(x.ndim), keep_dims=d.flag())


@case("L2Loss")
def l2_loss(d):
    return Call(d.tensor(d.shape(), d.dtype(FLOATS)))


@case("ArgMax ArgMin")
def arg_extremum(d):
    sizes = d.shape(1)
    axis = d.axis(len(sizes))
    sizes[axis] = d.size(1)
    dtype = d.dtype([*REALS, np.bool_])
    return Call(d.tensor(sizes, dtype, corners=dtype in INTEGERS), axis, output_type=d.choice(I32, I64))


@case("Cumprod Cumsum CumulativeLogsumexp", tolerance=3)
def scan(d):
    x = d.tensor([*d.shape(0, 2), d.choice(d.size(), 11)], d.dtype(NUMBERS), -2, 2)
    return Call(x, d.axis(x.ndim), exclusive=d.flag(), reverse=d.flag())


@case("NthElement TopKV2")
def top_k(d):
    dtype = d.dtype(REALS)
    x = d.tensor([*d.shape(0, 2), d.size(1)], dtype, corners=dtype in INTEGERS)
    if d.op == "NthElement":
        return Call(x, d.int(0, x.shape[-1] - 1), reverse=d.flag())
    return Call(x, Operand(np.array(d.int(0, x.shape[-1]), I32)))


@case("InTopK InTopKV2")
def in_top_k(d):
    batch, classes, k = d.size(), d.size(1), d.size()
    inputs = np.round(d.tensor([batch, classes], corners=True)), d.indices([batch], classes + 1, -1)
    return Call(*inputs, k=k) if d.op == "InTopK" else Call(*inputs, k)
