"""Quantised networks with random weights. Each function adds one to a builder, `n`."""

import math


def ds_cnn(n, width=64, blocks=4):
    x = n.conv(n.input([1, 49, 10, 1]), width, (10, 4), 2)
    for _ in range(blocks):
        x = n.conv(n.depthwise(x), width, 1)
    return n.softmax(n.dense(n.pool(x, "AVERAGE", (25, 5), 1), 12))


def resnet8(n, dtype="i8"):
    x = n.conv(n.input([1, 32, 32, 3], dtype), 16)
    for channels, s in (16, 1), (32, 2), (64, 2):
        y = n.conv(n.conv(x, channels, 3, s), channels, act=None)
        x = n.binary(
            "ADD",
            x if s == 1 else n.conv(x, channels, 1, s, act=None),
            y,
            FusedActivationFunction=1,
        )
    return n.softmax(n.dense(n.pool(x, "AVERAGE", 8, 8), 10))


def mobilenet_v1(n, size, alpha, classes):
    x = n.conv(n.input([1, size, size, 3]), int(32 * alpha), 3, 2, act="relu6")
    for channels, s in [
        (64, 1),
        (128, 2),
        (128, 1),
        (256, 2),
        (256, 1),
        (512, 2),
        *[(512, 1)] * 5,
        (1024, 2),
        (1024, 1),
    ]:
        x = n.conv(n.depthwise(x, 3, s, act="relu6"), int(channels * alpha), 1, act="relu6")
    return n.softmax(n.dense(n.pool(x, "AVERAGE", size // 32, 1), classes))


def mobilenet_v2(n, size, alpha, classes):
    def width(channels):
        rounded = max(8, int(channels * alpha + 4) // 8 * 8)
        return rounded + 8 * (rounded < 0.9 * channels * alpha)

    x = n.conv(n.input([1, size, size, 3]), width(32), 3, 2, act="relu6")
    for t, c, repeats, stride in [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]:
        for i in range(repeats):
            y = x if t == 1 else n.conv(x, n.shape(x)[3] * t, 1, act="relu6")
            y = n.conv(n.depthwise(y, 3, 1 if i else stride, act="relu6"), width(c), 1, act=None)
            x = n.binary("ADD", x, y) if n.shape(x) == n.shape(y) else y
    return n.softmax(n.dense(n.reduce(n.conv(x, 1280, 1, act="relu6"), [1, 2]), classes))


def squeeze_excite(n):
    x = n.op("HARD_SWISH", [n.conv(n.input([1, 96, 96, 3]), 16, 3, 2, act=None)])
    for inner, channels, k, s in (
        (16, 16, 3, 2),
        (72, 24, 3, 2),
        (96, 40, 5, 2),
        (240, 40, 5, 1),
        (120, 48, 5, 1),
    ):
        y = n.op(
            "HARD_SWISH",
            [n.depthwise(n.op("HARD_SWISH", [n.conv(x, inner, 1, act=None)]), k, s, act=None)],
        )
        gate = n.sigmoid(n.conv(n.conv(n.reduce(y, [1, 2]), inner // 4, 1), inner, 1, act=None))
        y = n.conv(n.binary("MUL", y, gate), channels, 1, act=None)
        x = n.binary("ADD", x, y) if n.shape(x) == n.shape(y) else y
    return n.dense(n.reduce(x, [1, 2]), 10)


def autoencoder(n):
    x = n.input([1, 640])
    for units in 128, 128, 128, 128, 8, 128, 128, 128, 128:
        x = n.dense(x, units, "relu")
    return n.dense(x, 640)


def unet(n, up):
    x, skips = n.input([1, 64, 64, 3]), []
    for channels in 8, 16, 32:
        skips.append(n.conv(n.conv(x, channels), channels))
        x = n.pool(skips[-1], "MAX")
    x = n.conv(x, 64)
    for skip in reversed(skips):
        _, h, w, channels = n.shape(skip)
        x = (
            n.transpose_conv(x, channels)
            if up == "transposed"
            else n.resize(x, [h, w], HalfPixelCenters=True)
        )
        x = n.conv(n.conv(n.concat([x, skip]), channels), channels)
    return n.sigmoid(n.conv(x, 1, 1, act=None))


def norm(n, x):
    """Return a layer norm over the last axis of a matrix."""
    width = n.shape(x)[1]
    mean = n.reduce(x, [1])
    variance = n.reduce(n.binary("SQUARED_DIFFERENCE", x, mean), [1])
    scaled = n.binary("MUL", n.binary("SUB", x, mean), n.op("RSQRT", [variance]))
    return n.binary("ADD", n.binary("MUL", scaled, n.constant([1, width])), n.constant([1, width]))


def attention(n, x, heads):
    tokens, width = n.shape(x)

    def split(order):
        return n.transpose(n.reshape(n.dense(x, width), [tokens, heads, width // heads]), order)

    scores = n.softmax(n.matmul(split([1, 0, 2]), split([1, 2, 0])))
    mixed = n.transpose(n.matmul(scores, split([1, 0, 2])), [1, 0, 2])
    return n.dense(n.reshape(mixed, [tokens, width]), width)


def gelu(n, x):
    return n.op("GELU", [x], options="GeluOptions")


def transformer(n, tokens=32, width=64, heads=4):
    x = n.input([tokens, width])
    for _ in range(2):
        x = n.binary("ADD", x, attention(n, norm(n, x), heads))
        x = n.binary("ADD", x, n.dense(gelu(n, n.dense(norm(n, x), 4 * width)), width))
    return x


def vgg(n, size, widths, classes=10, hidden=128, dtype="i8"):
    x = n.input([1, size, size, 3], dtype)
    for w in widths:
        x = n.pool(n.conv(n.conv(x, w), w), "MAX")
    return n.softmax(
        n.dense(n.dense(n.reshape(x, [1, math.prod(n.shape(x))]), hidden, "relu"), classes)
    )


def resnet(n, size, width, blocks, bottleneck=False):
    x = n.pool(n.conv(n.input([1, size, size, 3]), width, 7, 2), "MAX", 3, 2, "same")
    for stage, count in enumerate(blocks):
        for i in range(count):
            c, s = width << stage, 2 if stage and not i else 1
            if bottleneck:
                y = n.conv(n.conv(n.conv(x, c, 1), c, 3, s), 4 * c, 1, act=None)
            else:
                y = n.conv(n.conv(x, c, 3, s), c, act=None)
            x = x if n.shape(x) == n.shape(y) else n.conv(x, n.shape(y)[3], 1, s, act=None)
            x = n.binary("ADD", x, y, FusedActivationFunction=1)
    return n.dense(n.reduce(x, [1, 2]), 100)


def squeezenet(n, size, base):
    x = n.pool(n.conv(n.input([1, size, size, 3]), 4 * base, 3, 2), "MAX", 3, 2)
    for stage in (1, 2, 3):
        for _ in range(2):
            y = n.conv(x, base * stage, 1)
            x = n.concat([n.conv(y, 4 * base * stage, 1), n.conv(y, 4 * base * stage, 3)])
        if stage < 3:
            x = n.pool(x, "MAX", 3, 2)
    return n.softmax(n.reshape(n.reduce(n.conv(x, 100, 1), [1, 2]), [1, 100]))


def tiny_yolo(n, size, base):
    x = n.input([1, size, size, 3])
    for i in range(5):
        x = n.pool(
            n.op(
                "LEAKY_RELU",
                [n.conv(x, base << i, act=None)],
                options="LeakyReluOptions",
                Alpha=0.1,
            ),
            "MAX",
        )
    return n.conv(n.conv(x, base << 4), 18, 1, act=None)


def tcn(n, length, width, layers):
    x = n.conv(n.input([1, 1, length, 40]), width, (1, 3))
    for _ in range(layers):
        x = n.binary("ADD", x, n.conv(n.conv(x, width, (1, 5)), width, (1, 1), act=None))
    return n.softmax(n.dense(n.reduce(x, [1, 2]), 12))


def mlp(n, batch, widths):
    x = n.input([batch, widths[0]])
    for w in widths[1:]:
        x = n.dense(x, w, "relu")
    return n.softmax(x)


def inception(n, size, c):
    x = n.conv(n.conv(n.input([1, size, size, 3]), c, 3, 2), 2 * c, 3, 2)
    for i in range(3):
        x = n.concat(
            [
                n.conv(x, c, 1),
                n.conv(n.conv(x, c, 1), 2 * c, 3),
                n.conv(n.conv(x, c // 2, 1), c, 5),
                n.conv(n.pool(x, "AVERAGE", 3, 1, "same"), c, 1),
            ]
        )
        x = n.pool(x, "MAX") if i == 1 else x
    return n.dense(n.reduce(x, [1, 2]), 10)


def upscaler(n, size, c, code):
    x = first = n.conv(n.input([1, size, size, 3]), c, 5)
    for _ in range(3):
        x = n.conv(x, c)
    x = n.resize(n.binary("ADD", x, first), [2 * size, 2 * size], code)
    return n.conv(x, 3, act=None)


def lenet(n, size):
    x = n.pool(
        n.op(
            "TANH",
            [n.conv(n.input([1, size, size, 1]), 6, 5, pad="valid", act=None)],
            quant=([1 / 128], [0], 0),
        ),
        "AVERAGE",
    )
    x = n.pool(n.conv(x, 16, 5, pad="valid"), "AVERAGE")
    _, h, w, c = n.shape(x)
    return n.softmax(
        n.dense(n.dense(n.dense(n.reshape(x, [1, h * w * c]), 120, "relu"), 84, "relu"), 10)
    )


def efficient(n, size, widths):
    def swish(x):
        return n.binary("MUL", x, n.sigmoid(x))

    x = swish(n.conv(n.input([1, size, size, 3]), 16, 3, 2, act=None))
    for c, k in widths:
        for i in range(2):
            y = swish(
                n.depthwise(
                    swish(n.conv(x, 4 * n.shape(x)[3], 1, act=None)), k, 1 if i else 2, act=None
                )
            )
            y = n.conv(y, c, 1, act=None)
            x = n.binary("ADD", x, y) if i else y
    return n.dense(n.reduce(x, [1, 2]), 50)


def denoiser(n, size, widths):
    x = n.input([1, size, size, 1])
    for width in widths:
        x = n.conv(x, width, 3, 2)
    for width in reversed(widths):
        x = n.conv(n.transpose_conv(x, width), width)
    return n.sigmoid(n.conv(x, 1, act=None))


def densenet(n, size, growth):
    x = n.conv(n.input([1, size, size, 3]), 2 * growth)
    for _ in range(3):
        for _ in range(4):
            x = n.concat([x, n.conv(n.conv(x, 4 * growth, 1), growth)])
        x = n.pool(n.conv(x, n.shape(x)[3] // 2, 1), "AVERAGE")
    return n.softmax(n.dense(n.reduce(x, [1, 2]), 10))
