"""A small writer of quantised .tflite files with seeded random weights."""

import flatbuffers
import numpy as np
import tflite

TYPES = {"i8": 9, "i16": 7, "i32": 2, "i64": 4, "f32": 0, "u8": 3, "bool": 6}
ACTIVATIONS = {None: 0, "relu": 1, "relu6": 3}
PADDINGS = {"same": 0, "valid": 1}


def pair(value):
    return value if isinstance(value, tuple) else (value, value)


def extent(size, window, stride, dilation, padding):
    return (
        -(-size // stride)
        if padding == "same"
        else (size - (window - 1) * dilation - 1) // stride + 1
    )


class Net:
    def __init__(self):
        self.tensors, self.ops, self.inputs, self.buffers = [], [], [], [b""]
        self.random = np.random.RandomState(0)

    def tensor(self, name, shape, dtype, quant=None, data=None):
        if quant is None and data is None and dtype in ("i8", "i16", "u8"):
            quant = {"i8": ([0.05], [-3], 0), "i16": ([0.001], [0], 0), "u8": ([0.05], [128], 0)}[
                dtype
            ]
        if data is not None:
            self.buffers.append(data.tobytes())
        buffer = 0 if data is None else len(self.buffers) - 1
        self.tensors.append(
            {"name": name, "shape": list(shape), "dtype": dtype, "quant": quant, "buffer": buffer}
        )
        return len(self.tensors) - 1

    def shape(self, x):
        return self.tensors[x]["shape"]

    def quant(self, x):
        return self.tensors[x]["quant"]

    def input(self, shape, dtype="i8", quant=None):
        self.inputs.append(self.tensor(f"input_{len(self.inputs)}", shape, dtype, quant))
        return self.inputs[-1]

    def ints(self, values):
        data = np.array(values, np.int32)
        return self.tensor(f"const_{len(self.tensors)}", data.shape, "i32", data=data)

    def op(self, code, inputs, shape=None, options=None, dtype=None, quant=None, like=0, **fields):
        first = self.tensors[inputs[like]]
        if dtype is None:
            dtype, quant = first["dtype"], quant or first["quant"]
        out = self.tensor(
            f"L{len(self.ops):03}_{code.lower()}",
            first["shape"] if shape is None else shape,
            dtype,
            quant,
        )
        self.ops.append((code, inputs, [out], options, fields))
        return out

    def weights(self, x, shape, axis):
        """Return weights that are normal with a deviation of 32, and a bias."""
        name, source, count = f"L{len(self.ops):03}", self.tensors[x], shape[axis or 0]
        if source["dtype"] == "f32":
            w = self.tensor(
                name + "_w", shape, "f32", data=self.random.randn(*shape).astype(np.float32)
            )
            return w, self.tensor(
                name + "_b", [count], "f32", data=self.random.randn(count).astype(np.float32)
            )
        data = np.clip(np.rint(self.random.randn(*shape) * 32), -127, 127).astype(np.int8)
        scales = [0.002] if axis is None else list(0.002 + 0.001 * self.random.rand(count))
        w = self.tensor(name + "_w", shape, "i8", (scales, [0] * len(scales), axis or 0), data)
        wide = source["dtype"] == "i16"
        bias = self.random.randint(-500, 500, count).astype(np.int64 if wide else np.int32)
        quant = ([s * source["quant"][0][0] for s in scales], [0] * len(scales), 0)
        return w, self.tensor(name + "_b", [count], "i64" if wide else "i32", quant, bias)

    def windowed(self, x, channels, k, s, d, pad):
        n, h, w, _ = self.shape(x)
        return [n, extent(h, k[0], s[0], d[0], pad), extent(w, k[1], s[1], d[1], pad), channels]

    def conv(self, x, channels, k=3, s=1, d=1, pad="same", act="relu", groups=1):
        k, s, d = pair(k), pair(s), pair(d)
        w, b = self.weights(x, [channels, *k, self.shape(x)[3] // groups], 0)
        return self.op(
            "CONV_2D",
            [x, w, b],
            self.windowed(x, channels, k, s, d, pad),
            "Conv2DOptions",
            Padding=PADDINGS[pad],
            StrideH=s[0],
            StrideW=s[1],
            DilationHFactor=d[0],
            DilationWFactor=d[1],
            FusedActivationFunction=ACTIVATIONS[act],
        )

    def depthwise(self, x, k=3, s=1, d=1, pad="same", act="relu", multiplier=1):
        k, s, d, channels = pair(k), pair(s), pair(d), self.shape(x)[3] * multiplier
        w, b = self.weights(x, [1, *k, channels], 3)
        return self.op(
            "DEPTHWISE_CONV_2D",
            [x, w, b],
            self.windowed(x, channels, k, s, d, pad),
            "DepthwiseConv2DOptions",
            Padding=PADDINGS[pad],
            StrideH=s[0],
            StrideW=s[1],
            DilationHFactor=d[0],
            DilationWFactor=d[1],
            DepthMultiplier=multiplier,
            FusedActivationFunction=ACTIVATIONS[act],
        )

    def transpose_conv(self, x, channels, k=2, s=2):
        n, h, width, c = self.shape(x)
        w, b = self.weights(x, [channels, k, k, c], 0)
        shape = [n, h * s, width * s, channels]
        return self.op(
            "TRANSPOSE_CONV",
            [self.ints(shape), w, x, b],
            shape,
            "TransposeConvOptions",
            like=2,
            Padding=0,
            StrideH=s,
            StrideW=s,
        )

    def dense(self, x, units, act=None):
        *_, width = self.shape(x)
        w, b = self.weights(x, [units, width], None)
        return self.op(
            "FULLY_CONNECTED",
            [x, w, b],
            [int(np.prod(self.shape(x))) // width, units],
            "FullyConnectedOptions",
            FusedActivationFunction=ACTIVATIONS[act],
        )

    def pool(self, x, code, k=2, s=2, pad="valid"):
        k, s = pair(k), pair(s)
        return self.op(
            code + "_POOL_2D",
            [x],
            self.windowed(x, self.shape(x)[3], k, s, (1, 1), pad),
            "Pool2DOptions",
            Padding=PADDINGS[pad],
            StrideH=s[0],
            StrideW=s[1],
            FilterHeight=k[0],
            FilterWidth=k[1],
        )

    def binary(self, code, a, b, **rest):
        options = {
            "ADD": "AddOptions",
            "SUB": "SubOptions",
            "MUL": "MulOptions",
            "DIV": "DivOptions",
        }.get(code)
        return self.op(
            code, [a, b], list(np.broadcast_shapes(self.shape(a), self.shape(b))), options, **rest
        )

    def constant(self, shape):
        data = self.random.randint(-100, 100, shape).astype(np.int8)
        return self.tensor(f"const_{len(self.tensors)}", shape, "i8", ([0.02], [0], 0), data)

    def reshape(self, x, shape):
        shape = list(np.empty(self.shape(x), bool).reshape(shape).shape)
        return self.op("RESHAPE", [x, self.ints(shape)], shape)

    def flatten(self, x):
        return self.reshape(x, [1, -1])

    def channels(self, x, first, count):
        *others, _ = self.shape(x)
        start, shape = [0] * len(others) + [first], [*others, count]
        return self.op("SLICE", [x, self.ints(start), self.ints(shape)], shape)

    def transpose(self, x, order):
        return self.op("TRANSPOSE", [x, self.ints(order)], [self.shape(x)[i] for i in order])

    def reduce(self, x, axes, code="MEAN"):
        shape = [1 if i in axes else n for i, n in enumerate(self.shape(x))]
        return self.op(code, [x, self.ints(axes)], shape, "ReducerOptions", KeepDims=True)

    def softmax(self, x):
        quant = {"i8": ([1 / 256], [-128], 0), "i16": ([1 / 32768], [0], 0)}.get(
            self.tensors[x]["dtype"]
        )
        return self.op("SOFTMAX", [x], None, "SoftmaxOptions", quant=quant, Beta=1.0)

    def sigmoid(self, x):
        return self.op("LOGISTIC", [x], quant=([1 / 256], [-128], 0))

    def tanh(self, x):
        return self.op("TANH", [x], quant=([1 / 128], [0], 0))

    def matmul(self, a, b):
        return self.op(
            "BATCH_MATMUL",
            [a, b],
            self.shape(a)[:-1] + self.shape(b)[-1:],
            "BatchMatMulOptions",
            like=1,
        )

    def concat(self, parts):
        shape = [*self.shape(parts[0])[:-1], sum(self.shape(p)[-1] for p in parts)]
        return self.op("CONCATENATION", parts, shape, "ConcatenationOptions", Axis=len(shape) - 1)

    def resize(self, x, size, code="RESIZE_BILINEAR", **fields):
        options = (
            "ResizeBilinearOptions" if code == "RESIZE_BILINEAR" else "ResizeNearestNeighborOptions"
        )
        return self.op(code, [x, self.ints(size)], [1, *size, self.shape(x)[3]], options, **fields)

    def to_bytes(self, output):
        b = flatbuffers.Builder(1 << 20)

        def table(name, **fields):
            getattr(tflite, name + "Start")(b)
            for key, value in fields.items():
                if value is not None:
                    getattr(tflite, f"{name}Add{key}")(b, value)
            return getattr(tflite, name + "End")(b)

        def numbers(values, dtype=np.int32):
            return b.CreateNumpyVector(np.array(values, dtype))

        def tables(offsets):
            b.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                b.PrependUOffsetTRelative(offset)
            return b.EndVector()

        def aligned(data):
            b.Prep(16, len(data))
            return b.CreateByteVector(data)

        buffers = [table("Buffer", Data=aligned(data) if data else None) for data in self.buffers]
        tensors = []
        for t in self.tensors:
            q = t["quant"] and table(
                "QuantizationParameters",
                Scale=numbers(t["quant"][0], np.float32),
                ZeroPoint=numbers(t["quant"][1], np.int64),
                QuantizedDimension=t["quant"][2],
            )
            tensors.append(
                table(
                    "Tensor",
                    Shape=numbers(t["shape"]),
                    Type=TYPES[t["dtype"]],
                    Buffer=t["buffer"],
                    Name=b.CreateString(t["name"]),
                    Quantization=q,
                )
            )
        codes = sorted({op[0] for op in self.ops})
        ops = [
            table(
                "Operator",
                OpcodeIndex=codes.index(code),
                Inputs=numbers(inputs),
                Outputs=numbers(outputs),
                BuiltinOptionsType=options and getattr(tflite.BuiltinOptions, options),
                BuiltinOptions=options and table(options, **fields),
            )
            for code, inputs, outputs, options, fields in self.ops
        ]
        graph = table(
            "SubGraph",
            Tensors=tables(tensors),
            Inputs=numbers(self.inputs),
            Outputs=numbers([output]),
            Operators=tables(ops),
            Name=b.CreateString("main"),
        )
        ids = [getattr(tflite.BuiltinOperator, code) for code in codes]
        opcodes = [
            table("OperatorCode", DeprecatedBuiltinCode=min(i, 127), BuiltinCode=i, Version=1)
            for i in ids
        ]
        b.Finish(
            table(
                "Model",
                Version=3,
                OperatorCodes=tables(opcodes),
                Subgraphs=tables([graph]),
                Buffers=tables(buffers),
                Description=b.CreateString("npucov reference"),
            ),
            b"TFL3",
        )
        return bytes(b.Output())
