"""Random layers. Each takes a dialect's maker and a quantised value and gives another."""

import math

import numpy as np

from tests.onnx_graphs.dialects import Ti


def _geometry(make, sizes, *, pool=False, dilated=True):
    """A kernel that fits the padded input. A pool's pads stay below its kernel, as onnxruntime demands."""
    kernel = [make.between(1, min(size + (not pool), 5)) for size in sizes]
    attributes = {"strides": [make.pick(1, 1, 2, 3) for _ in sizes]}
    if make.chance(0.15) and all(k >= s for k, s in zip(kernel, attributes["strides"], strict=True)):
        return kernel, attributes | {"auto_pad": make.pick("SAME_UPPER", "SAME_LOWER")}
    dilations = [
        make.pick(1, 1, 2) if dilated and 2 * k <= size else 1 for k, size in zip(kernel, sizes, strict=True)
    ]
    before, after = ([make.between(0, k - 1 + (not pool and make.chance(0.2))) for k in kernel] for _ in "ab")
    after = [max(a, k - size - b) for a, b, k, size in zip(after, before, kernel, sizes, strict=True)]
    return kernel, attributes | {"pads": before + after} | ({"dilations": dilations} if dilated else {})


def _groups(make, channels):
    groups = make.pick(1, 1, channels, *(n for n in (2, 3) if channels % n == 0))
    return groups, groups * (make.between(1, make.largest) if groups == 1 else make.pick(1, 1, 2, 3))


def _raw_conv(make, x, outputs=None):
    """With `outputs`, it keeps the size of its input."""
    _, channels, *sizes = make.shape(x)
    if outputs:
        kernel, groups, attributes = [make.pick(1, 2, 3) for _ in sizes], 1, {"auto_pad": "SAME_UPPER"}
    else:
        (kernel, attributes), (groups, outputs) = _geometry(make, sizes), _groups(make, channels)
    return make.layer(
        "Conv", x, (outputs, channels // groups, *kernel), 0, outputs, group=groups, **attributes
    )


def conv(make, x):
    return make.finished(_raw_conv(make, x))


def padded_conv(make, x):
    margins = [[0, 0, *(make.between(0, 2) for _ in make.shape(x)[2:])] for _ in "ab"]
    padded = make.node("Pad", x, margins[0] + margins[1])
    return conv(make, make.quantised(padded, like=x))


def causal_conv(make, x):
    _, channels, length, *others = make.shape(x)
    pads = [2, *[0] * len(others)] * 2
    y = make.finished(
        make.layer("Conv", x, (channels, channels, 3, *[1] * len(others)), 0, channels, pads=pads)
    )
    return make.quantised(make.node("Slice", y, [0], [length], [2]), like=make.pick(y, None))


def conv_transpose(make, x):
    _, channels, *sizes = make.shape(x)
    groups, outputs = _groups(make, channels)
    kernel, strides, dilations = ([make.between(1, most) for _ in sizes] for most in (4, 3, 2))
    attributes = {
        "pads": [make.between(0, (k - 1) // 2) for k in kernel * 2],
        "output_padding": [make.between(0, stride - 1) for stride in strides],
    }
    shape = (channels, outputs // groups, *kernel)
    attributes |= {"group": groups, "strides": strides, "dilations": dilations}
    return make.finished(make.layer("ConvTranspose", x, shape, 1, outputs, **attributes))


def _raw_dense(make, x):
    outputs = make.between(1, 2 * make.largest)
    if make.chance(0.3):
        return make.layer("MatMul", x, (make.shape(x)[-1], outputs), 1, outputs)
    if len(make.shape(x)) > 2:
        x = make.quantised(make.node("Flatten", x), like=x)
    attributes = {"transB": make.pick(0, 1)}
    if not isinstance(make, Ti) and make.chance(0.15):
        attributes |= {"alpha": -0.75, "beta": 0.3}
    shape = (make.shape(x)[1], outputs)
    return make.layer(
        "Gemm",
        x,
        shape[::-1] if attributes["transB"] else shape,
        1 - attributes["transB"],
        outputs,
        **attributes,
    )


def dense(make, x):
    return make.finished(_raw_dense(make, x))


def _pool(make, op_type, x, **attributes):
    kernel, geometry = _geometry(
        make,
        make.shape(x)[2:],
        pool=True,
        dilated=op_type == "MaxPool" or (make.opset >= 19 and make.chance(0.5)),
    )
    if "auto_pad" not in geometry and max(geometry.get("dilations", [1])) == 1:
        attributes["ceil_mode"] = make.pick(0, 0, 1)
    return make.node(op_type, x, kernel_shape=kernel, **geometry, **attributes)


def max_pool(make, x):
    return make.quantised(_pool(make, "MaxPool", x), like=x)


def average_pool(make, x):
    if isinstance(make, Ti):
        kernel = [make.between(1, size) for size in make.shape(x)[2:]]
        mean = make.node("AveragePool", x, kernel_shape=kernel, strides=kernel)
        return make.quantised(make.node("Round", make.node("Mul", mean, float(math.prod(kernel)))))
    return make.quantised(
        _pool(make, "AveragePool", x, count_include_pad=make.pick(0, 1)), like=make.pick(x, None)
    )


def global_pool(make, x):
    if isinstance(make, Ti):
        total = make.listed("ReduceSum", x, "axes", list(range(2, len(make.shape(x)))), keepdims=0)
        return make.quantised(make.node("Round", total))
    op_type = make.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool")
    return make.quantised(make.node(op_type, x), like=make.pick(x, None))


def reduction(make, x):
    rank = len(make.shape(x))
    axes = (make.rng.permutation(rank - 1)[: make.between(1, rank - 1)] + make.pick(1, 1 - rank)).tolist()
    op_type = make.pick("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin")
    return make.quantised(
        make.listed(op_type, x, "axes", axes, keepdims=int(len(axes) == rank - 1 or make.chance(0.5)))
    )


def _sibling(make, x):
    """Another quantised value of the same shape: an earlier one, a new input, or a layer on x."""
    earlier = [value for value in make.signals if make.shape(value) == make.shape(x)]
    if make.chance(0.15) and make.shape(x)[0] == 1:
        other = make.start(make.shape(x))
        earlier = [other] if make.shape(other) == make.shape(x) else earlier
    elif len(make.shape(x)) > 2 and make.chance(0.7):
        return make.finished(_raw_conv(make, x, make.shape(x)[1]))
    return make.pick(*earlier or [x])


def two_tensors(make, x):
    other = _sibling(make, x)
    if isinstance(make, Ti):
        return make.pick(make.activated, make.quantised)(make.node("Add", x, other))
    if make.chance(0.3):
        axes = [axis for axis in range(1, len(make.shape(x))) if make.chance(0.5)] or [1]
        other = make.quantised(make.listed("ReduceMean", other, "axes", axes))
    return make.finished(make.node(make.pick("Add", "Add", "Sub", "Mul"), *make.pick((x, other), (other, x))))


def with_constant(make, x):
    shape = [make.pick(size, 1) for size in make.shape(x)][make.between(0, 1) :]
    size = float(np.abs(make.values[x]).max()) or 1.0
    codes = make.rng.integers(0, 128, shape).astype(make.code_type)
    scale = make.scale(size / 100)
    constant = (
        make.node("DequantizeLinear", codes, scale, make.code_type(50))
        if make.chance(0.5)
        else (codes - 50.0) * scale
    )
    return make.quantised(make.node(make.pick("Add", "Sub", "Mul"), *make.pick((x, constant), (constant, x))))


def concat(make, x):
    parts = [x, *(_sibling(make, x) for _ in range(make.pick(1, 1, 2)))]
    joined = make.node("Concat", *parts, axis=make.pick(1, 1, -1, make.between(1, len(make.shape(x)) - 1)))
    return joined if isinstance(make, Ti) else make.finished(joined)


def function(make, x):
    match make.between(0, 5):
        case 0:
            y = make.node("Mul", x, make.node("Sigmoid", x))
        case 1:
            y = make.node("Mul", make.node("HardSigmoid", x, alpha=0.2, beta=0.5), x)
        case 2:
            y = make.node("PRelu", x, make.channels(x, -0.5, 0.5)) if make.shape(x)[1] < 9 else x
        case 3:
            y = make.node(make.pick("LeakyRelu", "Elu"), x, alpha=make.pick(0.5, 0.1))
        case _:
            newer = ["HardSwish"] * (make.opset >= 14)
            y = make.node(make.pick("Sigmoid", "Tanh", "Abs", "Neg", "Softsign", "Erf", *newer), x)
    return make.quantised(y)


def requantised(make, x):
    return make.finished(x)


def unquantised_chain(make, x):
    """Exporters leave out quantisers between some layers."""
    y = _raw_conv(make, x, make.shape(x)[1])
    match make.between(0, 4):
        case 0:
            y = _pool(make, "MaxPool", make.activated(make.batch_norm(y)))
        case 1:
            y = make.node("Add", y, x)
        case 2:
            y = make.node("Concat", make.activated(y), x, axis=make.pick(1, 2))
        case 3:
            y = make.node("Flatten", make.node("GlobalAveragePool", make.batch_norm(x)))
        case _:
            y = make.node("Relu", make.node("Add", make.quantised(y), x))
            return make.quantised(_pool(make, "MaxPool", y))
    return make.finished(y)


def movement(make, x):
    shape = make.shape(x)
    rank = len(shape)
    axis = make.between(1, rank - 1)
    size = shape[axis]
    match make.between(0, 9):
        case 0:
            y = make.node("Transpose", x, perm=[0, *(make.rng.permutation(rank - 1) + 1).tolist()])
        case 1:
            y = make.node("Reshape", x, make.pick([0, -1], [1, -1, shape[-1]], [1, shape[1], -1, 1]))
        case 2:
            start, end, step = make.pick(
                (size // 3, 2**62, 1), (0, size, 2), (-1, -(2**62), -1), (-size, size // 2 + 1, 1)
            )
            y = make.node("Slice", x, [start], [end], [axis], [step])
        case 3 if size > 1:
            cut = make.between(1, size - 1)
            y = make.node(
                "Concat",
                *make.listed("Split", x, "split", [cut, size - cut], axis=axis, outputs=2)[::-1],
                axis=axis,
            )
        case 4:
            y = make.node("Gather", x, make.rng.integers(-size, size, make.between(1, 4)), axis=axis)
        case 5:
            pads = np.zeros((2, rank), int)
            pads[:, axis] = make.rng.integers(0, min(size, 3), 2)
            y = make.node("Pad", x, pads.ravel(), mode=make.pick("constant", "constant", "edge", "reflect"))
        case 6 if rank > 2:
            scales = np.array(
                [1, 1, *(make.pick(1, 2, 1.5, 3, 0.75 if n > 1 else 1) for n in shape[2:])], float
            )
            mode = make.pick("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")
            nearest = make.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
            roi = "" if make.opset >= 13 else np.zeros(0)
            y = make.node("Resize", x, roi, scales, coordinate_transformation_mode=mode, nearest_mode=nearest)
        case 7 if rank == 4 and shape[1] % 4 == 0:
            y = make.node("DepthToSpace", x, blocksize=2, mode=make.pick("DCR", "CRD"))
        case 7 if rank == 4 and shape[2] % 2 == shape[3] % 2 == 0:
            y = make.node("SpaceToDepth", x, blocksize=2)
        case 8:
            y = make.node("Tile", x, [1 + (i == axis) for i in range(rank)])
        case _:
            y = make.listed("Unsqueeze", x, "axes", [axis])
            y = y if rank < 4 else make.listed("Squeeze", y, "axes", [axis])
    return make.quantised(y, like=x if isinstance(make, Ti) or make.chance(0.8) else None)


def last_layer(make, x):
    """What only the end of a model has: a softmax, or an output that is never quantised."""
    match make.between(0, 3):
        case 0:
            return _raw_dense(make, x)
        case 1:
            return make.pick(make.activated, lambda y: make.node("Sigmoid", y))(x)
    shares = make.node("Softmax", x, axis=make.pick(1, -1))
    if make.chance(0.2):
        return shares
    zero_point = make.code_type(np.iinfo(make.code_type).min)
    return make.dequantised(make.node("QuantizeLinear", shares, 2.0**-8, zero_point), 2.0**-8, zero_point)


def choices(make, x):
    """The layers that can follow x, the common ones several times."""
    spatial = len(make.shape(x)) in (3, 4)
    layers = [dense, movement, movement, two_tensors, two_tensors, concat]
    layers += [conv] * 5 + [padded_conv, max_pool, average_pool, global_pool] if spatial else [dense]
    if not isinstance(make, Ti):
        layers += [function, with_constant, reduction, requantised]
        layers += [conv_transpose, causal_conv, unquantised_chain, average_pool] if spatial else []
    return layers
