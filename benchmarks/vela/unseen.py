"""Families that were written after the Ethos-U targets, and that those were not fitted to."""

from networks import attention, gelu, norm


def swish(n, x):
    return n.binary("MUL", x, n.sigmoid(x))


def prelu(n, x):
    return n.op("PRELU", [x, n.constant([1, 1, n.shape(x)[3]])])


def classes(n, x, count=100):
    return n.dense(n.reduce(x, [1, 2]), count)


def xception(n, size, width):
    def separable(x, channels):
        return n.conv(n.depthwise(x, act=None), channels, 1)

    x = n.conv(n.conv(n.input([1, size, size, 3]), width, 3, 2), 2 * width)
    for channels in 4 * width, 8 * width:
        y = n.pool(separable(separable(x, channels), channels), "MAX", 3, 2, "same")
        x = n.binary("ADD", n.conv(x, channels, 1, 2, act=None), y)
    for _ in range(2):
        x = n.binary("ADD", x, separable(separable(x, 8 * width), 8 * width))
    return classes(n, x)


def pspnet(n, size, width):
    x = n.conv(n.conv(n.input([1, size, size, 3]), width, 3, 2), 2 * width, 3, 2)
    x = n.conv(x, 4 * width, 3, 2)
    for rate in 2, 4:
        x = n.binary("ADD", x, n.conv(n.conv(x, 4 * width, d=rate), 4 * width, d=rate, act=None))
    edge = size // 8
    pooled = [n.conv(n.pool(x, "AVERAGE", k, k), width, 1) for k in (2, 4, 8)]
    x = n.conv(n.concat([x, *(n.resize(y, [edge, edge]) for y in pooled)]), 2 * width)
    return n.conv(x, 19, 1, act=None)


def mobilevit(n, size, width):
    x = swish(n, n.conv(n.input([1, size, size, 3]), 16, 3, 2, act=None))
    for channels in 24, width, width:
        y = swish(n, n.conv(x, 2 * n.shape(x)[3], 1, act=None))
        x = n.conv(swish(n, n.depthwise(y, 3, 2, act=None)), channels, 1, act=None)
    y = n.reshape(n.conv(n.conv(x, width), 2 * width, 1, act=None), [-1, 2 * width])
    for _ in range(2):
        y = n.binary("ADD", y, attention(n, norm(n, y), 2))
        y = n.binary("ADD", y, n.dense(swish(n, n.dense(norm(n, y), 4 * width)), 2 * width))
    y = n.conv(n.reshape(y, [*n.shape(x)[:3], 2 * width]), width, 1)
    return classes(n, n.conv(n.concat([x, y]), width))


def conformer(n, frames, width):
    def feed_forward(x):
        return n.binary("ADD", x, n.dense(swish(n, n.dense(norm(n, x), 4 * width)), width))

    x = n.conv(n.conv(n.input([1, frames, 80, 1]), 32, 3, 2), 32, 3, 2)
    x = feed_forward(n.dense(n.reshape(x, [frames // 4, -1]), width))
    x = n.binary("ADD", x, attention(n, norm(n, x), 4))
    y = n.conv(n.reshape(norm(n, x), [1, 1, -1, width]), 2 * width, 1, act=None)
    y = n.binary("MUL", n.channels(y, 0, width), n.sigmoid(n.channels(y, width, width)))
    y = n.conv(swish(n, n.depthwise(y, (1, 15), act=None)), width, 1, act=None)
    return n.dense(feed_forward(n.binary("ADD", x, n.reshape(y, n.shape(x)))), 128)


def csp_detector(n, size, width):
    def conv(x, channels, window=1, stride=1):
        return swish(n, n.conv(x, channels, window, stride, act=None))

    x = conv(n.input([1, size, size, 3]), width, 6, 2)
    for channels in 2 * width, 4 * width, 8 * width:
        x = conv(x, channels, 3, 2)
        y = conv(x, channels // 2)
        y = n.binary("ADD", y, conv(conv(y, channels // 2), channels // 2, 3))
        x = conv(n.concat([y, conv(x, channels // 2)]), channels)
    pyramid = [conv(x, 4 * width)]
    for _ in range(3):
        pyramid.append(n.pool(pyramid[-1], "MAX", 5, 1, "same"))
    return n.conv(conv(n.concat(pyramid), 8 * width), 75, 1, act=None)


def hrnet(n, size, width):
    def block(x):
        channels = n.shape(x)[3]
        y = n.conv(n.conv(x, channels), channels, act=None)
        return n.binary("ADD", x, y, FusedActivationFunction=1)

    fine = n.conv(n.conv(n.input([1, size, size * 3 // 4, 3]), 32, 3, 2), width, 3, 2)
    coarse = n.conv(fine, 2 * width, 3, 2)
    for _ in range(2):
        fine, coarse = block(fine), block(coarse)
        up = n.resize(n.conv(coarse, width, 1), n.shape(fine)[1:3], "RESIZE_NEAREST_NEIGHBOR")
        coarse = n.binary("ADD", coarse, n.conv(fine, 2 * width, 3, 2, act=None))
        fine = n.binary("ADD", fine, up)
    up = n.resize(coarse, n.shape(fine)[1:3], "RESIZE_NEAREST_NEIGHBOR")
    return n.conv(n.concat([fine, up]), 17, 1, act=None)


def blazeface(n, size, width):
    x = n.conv(n.input([1, size, size, 3]), width, 5, 2)
    for added, stride in (0, 1), (4, 1), (4, 2), (4, 1), (6, 1), (6, 2), (8, 1), (8, 2):
        channels = n.shape(x)[3] + added
        y = n.conv(n.depthwise(x, 5, stride, act=None), channels, 1, act=None)
        if stride > 1:
            x = n.pool(x, "MAX")
        if added:
            x = n.op("PAD", [x, n.ints([[0, 0], [0, 0], [0, 0], [0, added]])], n.shape(y))
        x = n.binary("ADD", x, y, FusedActivationFunction=1)
    return n.conv(x, 34, 1, act=None)


def pointnet(n, points, width):
    x = local = n.conv(n.conv(n.input([1, points, 1, 3]), width, 1), width, 1)
    x = n.pool(n.conv(n.conv(local, 2 * width, 1), 8 * width, 1), "MAX", (points, 1), 1)
    return n.softmax(n.dense(n.dense(n.dense(x, 4 * width, "relu"), 2 * width, "relu"), 40))


def tasnet(n, samples, width):
    x = coded = n.conv(n.input([1, 1, samples, 1]), 2 * width, (1, 16), (1, 8), pad="valid")
    x = n.conv(x, width, 1, act=None)
    for layer in range(5):
        y = prelu(n, n.conv(x, 2 * width, 1, act=None))
        y = prelu(n, n.depthwise(y, (1, 3), d=(1, 2**layer), act=None))
        x = n.binary("ADD", x, n.conv(y, width, 1, act=None))
    mask = n.sigmoid(n.conv(x, 2 * width, 1, act=None))
    return n.conv(n.binary("MUL", coded, mask), 16, 1, act=None)


def style_transfer(n, size, width):
    def instance_norm(x):
        mean = n.reduce(x, [1, 2])
        variance = n.reduce(n.binary("SQUARED_DIFFERENCE", x, mean), [1, 2])
        return n.binary("MUL", n.binary("SUB", x, mean), n.op("RSQRT", [variance]))

    x = n.conv(n.input([1, size, size, 3]), width, 9)
    x = n.conv(n.conv(x, 2 * width, 3, 2), 4 * width, 3, 2)
    for _ in range(2):
        y = instance_norm(n.conv(n.conv(x, 4 * width), 4 * width, act=None))
        x = n.binary("ADD", x, y)
    for channels in 2 * width, width:
        x = n.conv(n.resize(x, [2 * n.shape(x)[1]] * 2, "RESIZE_NEAREST_NEIGHBOR"), channels)
    return n.tanh(n.conv(x, 3, 9, act=None))


def eegnet(n, electrodes, samples):
    x = n.conv(n.input([1, electrodes, samples, 1]), 8, (1, 64), act=None)
    x = n.pool(n.depthwise(x, (electrodes, 1), pad="valid"), "AVERAGE", (1, 4), (1, 4))
    x = n.pool(n.conv(n.depthwise(x, (1, 16), act=None), 16, 1), "AVERAGE", (1, 8), (1, 8))
    return n.softmax(n.dense(n.flatten(x), 4))


def recommender(n, features, width):
    dense = n.dense(n.dense(n.input([1, 13]), 8 * width, "relu"), width, "relu")
    rows = n.reshape(n.concat([dense, n.input([1, features * width])]), [1, features + 1, width])
    pairs = n.flatten(n.matmul(rows, n.transpose(rows, [0, 2, 1])))
    x = n.dense(n.dense(n.concat([dense, pairs]), 16 * width, "relu"), 8 * width, "relu")
    return n.sigmoid(n.dense(x, 1))


def mobilefacenet(n, size, width):
    x = prelu(n, n.conv(n.input([1, size, size, 3]), width, 3, 2, act=None))
    for channels in width, 2 * width, 2 * width:
        for stride in 2, 1:
            y = prelu(n, n.conv(x, 2 * channels, 1, act=None))
            y = n.conv(prelu(n, n.depthwise(y, 3, stride, act=None)), channels, 1, act=None)
            x = n.binary("ADD", x, y) if stride == 1 else y
    x = n.depthwise(n.conv(x, 8 * width, 1), size // 16, pad="valid", act=None)
    return n.conv(x, 128, 1, act=None)


def gru_denoiser(n, steps, width):
    state = n.input([1, width])
    for _ in range(steps):
        x = n.dense(n.input([1, 42]), width // 2, "relu")
        both = n.concat([n.dense(x, width), state])
        update, reset = (n.sigmoid(n.dense(both, width)) for _ in range(2))
        new = n.tanh(n.dense(n.concat([n.dense(x, width), n.binary("MUL", state, reset)]), width))
        state = n.binary("ADD", state, n.binary("MUL", n.binary("SUB", new, state), update))
    return n.sigmoid(n.dense(state, 22))


def convmixer(n, size, patch, width):
    x = gelu(n, n.conv(n.input([1, size, size, 3]), width, patch, patch, pad="valid", act=None))
    for _ in range(4):
        x = n.binary("ADD", x, gelu(n, n.depthwise(x, 9, act=None)))
        x = n.binary("MUL", gelu(n, n.conv(x, width, 1, act=None)), n.constant([1, 1, 1, width]))
    return classes(n, x)


_SIZES = {
    xception: [(96, 16), (192, 24)],
    pspnet: [(128, 16), (256, 24)],
    mobilevit: [(96, 32), (160, 48)],
    conformer: [(128, 64), (256, 144)],
    csp_detector: [(128, 16), (256, 16)],
    hrnet: [(128, 18), (256, 32)],
    blazeface: [(128, 24), (192, 16)],
    pointnet: [(128, 32), (256, 64)],
    tasnet: [(2008, 32), (4008, 64)],
    style_transfer: [(64, 16), (128, 8)],
    eegnet: [(22, 256), (8, 512)],
    recommender: [(26, 16), (12, 64)],
    mobilefacenet: [(112, 32), (96, 64)],
    gru_denoiser: [(4, 96), (2, 256)],
    convmixer: [(32, 2, 128), (112, 7, 96)],
}
UNSEEN = {
    f"{family.__name__}_{sizes[0]}": lambda n, family=family, sizes=sizes: family(n, *sizes)
    for family, choices in _SIZES.items()
    for sizes in choices
}
