"""Networks with dilations, large strides and windows, groups, 1-D signals and recurrence."""

from networks import attention, gelu, norm


def deeplab(n, size, width, rates):
    x = n.input([1, size, size, 3])
    for channels in width, 2 * width, 4 * width:
        x = n.conv(n.conv(x, channels, 3, 2), channels)
    x = n.conv(n.depthwise(x, d=2), 4 * width, 1)
    branches = [n.conv(x, 2 * width, 1), *(n.conv(x, 2 * width, d=rate) for rate in rates)]
    x = n.conv(n.conv(n.concat(branches), 2 * width, 1), 21, 1, act=None)
    return n.resize(x, [size // 2, size // 2])


def wavenet(n, length, width, layers):
    x = n.conv(n.input([1, 1, length, 8]), width, 1)
    for layer in range(layers):
        signal, gate = (n.conv(x, width, (1, 2), d=(1, 2**layer), act=None) for _ in range(2))
        y = n.binary("MUL", n.tanh(signal), n.sigmoid(gate))
        x = n.binary("ADD", x, n.conv(y, width, 1, act=None))
    return n.conv(n.conv(x, width, 1), 32, 1, act=None)


def patches(n, size, patch, width):
    x = n.conv(n.input([1, size, size, 3]), width, patch, patch, pad="valid", act=None)
    return n.reshape(x, [(size // patch) ** 2, width])


def mixer(n, size, patch, width):
    x = patches(n, size, patch, width)
    tokens = n.shape(x)[0]
    for _ in range(3):
        y = n.dense(gelu(n, n.dense(n.transpose(x, [1, 0]), width)), tokens)
        x = n.binary("ADD", x, n.transpose(y, [1, 0]))
        x = n.binary("ADD", x, n.dense(gelu(n, n.dense(x, 4 * width)), width))
    return n.dense(n.reduce(x, [0]), 10)


def vit(n, size, patch, width, heads):
    x = patches(n, size, patch, width)
    x = n.binary("ADD", x, n.constant(n.shape(x)))
    for _ in range(2):
        x = n.binary("ADD", x, attention(n, norm(n, x), heads))
        x = n.binary("ADD", x, n.dense(gelu(n, n.dense(norm(n, x), 2 * width)), width))
    return n.dense(n.reduce(x, [0]), 10)


def convnext(n, size, width):
    x = n.conv(n.input([1, size, size, 3]), width, 4, 4, pad="valid", act=None)
    for stage in range(3):
        channels = width << stage
        if stage:
            x = n.conv(x, channels, 2, 2, pad="valid", act=None)
        for _ in range(2):
            y = gelu(n, n.conv(n.depthwise(x, 7, act=None), 4 * channels, 1, act=None))
            x = n.binary("ADD", x, n.conv(y, channels, 1, act=None))
    return n.dense(n.reduce(x, [1, 2]), 100)


def alexnet(n, size, width):
    x = n.pool(n.conv(n.input([1, size, size, 3]), width, 11, 4, pad="valid"), "MAX", 3, 2)
    x = n.pool(n.conv(x, 3 * width, 5, groups=2), "MAX", 3, 2)
    x = n.conv(n.conv(x, 4 * width), 3 * width, groups=2)
    return n.dense(n.dense(n.flatten(x), 8 * width, "relu"), 100)


def resnext(n, size, width, groups):
    x = n.pool(n.conv(n.input([1, size, size, 3]), width, 7, 2), "MAX")
    for stage in range(3):
        for stride in 2 if stage else 1, 1:
            inner = 2 * width << stage
            y = n.conv(n.conv(x, inner, 1), inner, 3, stride, groups=groups)
            y = n.conv(y, 2 * inner, 1, act=None)
            if n.shape(x) != n.shape(y):
                x = n.conv(x, 2 * inner, 1, stride, act=None)
            x = n.binary("ADD", x, y, FusedActivationFunction=1)
    return n.dense(n.reduce(x, [1, 2]), 100)


def shufflenet(n, size, width):
    x = n.conv(n.input([1, size, size, 3]), 24, 3, 2)
    for stage in range(3):
        half = width << stage
        left = n.conv(n.depthwise(x, 3, 2, act=None), half, 1)
        x = n.concat([left, n.conv(n.depthwise(n.conv(x, half, 1), 3, 2, act=None), half, 1)])
        for _ in range(2):
            shape = n.shape(x)
            x = n.reshape(n.transpose(n.reshape(x, [-1, 2, half]), [0, 2, 1]), shape)
            y = n.conv(n.channels(x, half, half), half, 1)
            x = n.concat([n.channels(x, 0, half), n.conv(n.depthwise(y, act=None), half, 1)])
    return n.dense(n.reduce(x, [1, 2]), 100)


def dcgan(n, width, window, layers):
    x = n.reshape(n.dense(n.input([1, 100]), 16 * width, "relu"), [1, 4, 4, width])
    for layer in range(1, layers):
        x = n.op("RELU", [n.transpose_conv(x, width >> layer, window)])
    return n.tanh(n.transpose_conv(x, 3, window))


def feature_pyramid(n, size, width):
    x, stages = n.conv(n.input([1, size, size, 3]), width // 2, 3, 2), []
    for stage in range(4):
        x = n.conv(n.depthwise(x, 3, 2), width << stage, 1)
        stages.append(x)
    x = n.conv(stages.pop(), 2 * width, 1)
    for lateral in reversed(stages):
        x = n.resize(x, n.shape(lateral)[1:3], "RESIZE_NEAREST_NEIGHBOR")
        x = n.conv(n.binary("ADD", x, n.conv(lateral, 2 * width, 1, act=None)), 2 * width)
    return n.sigmoid(n.conv(x, 9, act=None))


def raw_audio(n, length, stride, width):
    x = n.conv(n.input([1, 1, length, 1]), width, (1, 80), (1, stride), pad="valid")
    for channels in width, 2 * width, 2 * width:
        x = n.conv(n.pool(x, "MAX", (1, 4), (1, 4)), channels, (1, 3))
    return n.softmax(n.dense(n.reduce(x, [1, 2]), 35))


def matchbox(n, length, width):
    x = n.conv(n.input([1, length, 1, 64]), 2 * width, (11, 1), (2, 1))
    for window in 13, 15, 17:
        y = n.conv(n.depthwise(x, (window, 1), act=None), width, 1)
        y = n.conv(n.depthwise(y, (window, 1), act=None), width, 1, act=None)
        x = n.binary("ADD", n.conv(x, width, 1, act=None), y, FusedActivationFunction=1)
    x = n.conv(n.depthwise(x, (29, 1), d=(2, 1), act=None), 2 * width, 1)
    return n.dense(n.reduce(x, [1, 2]), 35)


def erfnet(n, size, width):
    x = n.input([1, size, 2 * size, 3])
    for channels in width, 4 * width:
        x = n.concat([n.conv(x, channels - n.shape(x)[3], 3, 2), n.pool(x, "MAX")])
    for rate in 1, 2, 4, 8:
        y = n.conv(n.conv(x, 4 * width, (3, 1)), 4 * width, (1, 3))
        y = n.conv(n.conv(y, 4 * width, (3, 1), d=(rate, 1)), 4 * width, (1, 3), d=(1, rate))
        x = n.binary("ADD", x, y, FusedActivationFunction=1)
    return n.transpose_conv(n.transpose_conv(x, width, 3), 5)


def lstm(n, steps, width):
    hidden, cell = n.input([1, width]), n.input([1, width])
    for _ in range(steps):
        gates = n.dense(n.concat([n.input([1, 40]), hidden]), 4 * width)
        keep, write, read, new = (n.channels(gates, i * width, width) for i in range(4))
        written = n.binary("MUL", n.tanh(new), n.sigmoid(write), quant=n.quant(cell))
        cell = n.binary("ADD", n.binary("MUL", cell, n.sigmoid(keep)), written)
        hidden = n.binary("MUL", n.tanh(cell), n.sigmoid(read), quant=n.quant(hidden))
    return n.dense(hidden, 12)


def super_resolution(n, size, width):
    x = n.conv(n.conv(n.input([1, size, size, 1]), width, 9), 12, 1)
    for _ in range(3):
        x = n.op("LEAKY_RELU", [n.conv(x, 12, act=None)], options="LeakyReluOptions", Alpha=0.2)
    return n.transpose_conv(n.conv(x, width, 1), 1, 9)


def ghostnet(n, size, width):
    def ghost(x, channels):
        y = n.conv(x, channels // 2, 1)
        return n.concat([y, n.depthwise(y)])

    x = n.conv(n.input([1, size, size, 3]), width, 3, 2)
    for stage in 2, 3, 5:
        x = ghost(n.depthwise(ghost(x, 3 * n.shape(x)[3]), 5, 2, act=None), stage * width)
        x = n.binary("ADD", x, ghost(ghost(x, 3 * stage * width), stage * width))
    return n.dense(n.reduce(x, [1, 2]), 100)
