"""Single ops between two 1x1 convolutions, which keep them away from a network's edges."""

import random


def _windows(n, x, pick):
    _, height, width, _ = n.shape(x)
    filters, pool = pick([4, 16, 24, 48, 128]), pick(["MAX", "AVERAGE"])

    def along(size):
        return size if height > 1 else 1, size if width > 1 else 1

    wide = pick([4, 8])
    return {
        "conv": lambda: n.conv(x, filters, along(pick([1, 3, 5, 9])), along(pick([1, 2, 3]))),
        "dilated": lambda: n.conv(x, filters, along(3), 1, along(pick([2, 3, 4, 8]))),
        "depthwise": lambda: n.depthwise(x, along(pick([3, 5, 9, 31])), along(pick([1, 2, 3]))),
        "dilated_depthwise": lambda: n.depthwise(x, along(3), 1, along(pick([2, 3, 8, 32]))),
        "multiplier": lambda: n.depthwise(x, along(3), multiplier=2),
        "transposed": lambda: n.transpose_conv(x, filters, pick([2, 3, 4]), pick([1, 2, 2])),
        "patches": lambda: n.conv(x, filters, along(wide), along(wide), pad="valid"),
        "pool": lambda: n.pool(x, pool, along(pick([2, 3, 5])), along(pick([1, 2])), "same"),
        "wide_pool": lambda: n.pool(x, pool, along(wide), along(wide)),
        "global_pool": lambda: n.pool(x, pool, (min(height, 64), min(width, 64)), 1),
    }


def _others(n, x, pick):
    _, height, width, channels = n.shape(x)
    dtype, scale = n.tensors[x]["dtype"], pick([2, 4, 8])
    resize = pick(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
    binary = pick(["ADD", "MUL", "SUB", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"])
    border = pick([[1, 1, 0], [0, 0, 16], [0, 4, 0]])

    def product():
        rows, other = n.reshape(x, [1, -1, channels]), n.input([1, channels, 16], dtype)
        return n.reshape(n.matmul(rows, other), [1, height, width, 16])

    def pad():
        shape = [1, height + border[0], width + border[1], channels + border[2]]
        return n.op("PAD", [x, n.ints([[0, 0], *([0, size] for size in border)])], shape)

    def row_means():
        return n.reshape(n.reduce(n.reshape(x, [-1, channels]), [1]), [1, height, width, 1])

    return {
        "resize": lambda: n.resize(x, [scale * height, scale * width], resize),
        "half_pixel": lambda: n.resize(x, [2 * height, 2 * width], resize, HalfPixelCenters=True),
        "transpose": lambda: n.transpose(x, pick([[0, 3, 1, 2], [0, 2, 1, 3], [0, 1, 3, 2]])),
        "mean": lambda: n.reduce(x, pick([[1], [2], [1, 2]])),
        "row_means": row_means,
        "extreme": lambda: n.reduce(x, pick([[1], [2], [1, 2]]), "REDUCE_MAX"),
        "binary": lambda: n.binary(binary, x, n.conv(x, channels, 1)),
        "broadcast": lambda: n.binary(binary, x, n.conv(n.reduce(x, [1, 2]), channels, 1)),
        "softmax": lambda: n.softmax(x),
        "pad": pad,
        "product": product,
        "prelu": lambda: n.op("PRELU", [x, n.constant([1, 1, channels])]),
        "concat": lambda: n.concat([x, n.conv(x, pick([4, 16, 24]), 1)]),
        "swish": lambda: n.binary("MUL", x, n.sigmoid(x)),
    }


def timed_op(name, seed):
    """Return a builder of one op, on a square image or a signal whose sizes are drawn at random."""

    def build(n):
        pick = random.Random(f"{name} {seed}").choice
        size, channels = pick([14, 24, 40, 64]), pick([3, 8, 16, 20, 32, 64, 100, 192])
        image = pick([(size, size), (size, size), (1, 8 * size), (8 * size, 1)])
        dtype = "i16" if seed == 0 and name not in ("prelu", "product", "swish") else "i8"
        x = n.conv(n.input([1, *image, 16], dtype), channels, 1)
        return n.conv({**_windows(n, x, pick), **_others(n, x, pick)}[name](), 16, 1)

    return build


NAMES = """conv dilated depthwise dilated_depthwise multiplier transposed patches pool wide_pool
global_pool resize half_pixel transpose mean row_means extreme binary broadcast softmax pad product
prelu concat swish""".split()
TIMED_OPS = {f"{name}_{seed}": timed_op(name, seed) for name in NAMES for seed in range(8)}
