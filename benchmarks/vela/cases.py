"""The networks that the Ethos-U targets were fitted to, and single ops to place."""

import random

import more_networks as more
from networks import (
    autoencoder,
    denoiser,
    densenet,
    ds_cnn,
    efficient,
    inception,
    lenet,
    mlp,
    mobilenet_v1,
    mobilenet_v2,
    resnet,
    resnet8,
    squeeze_excite,
    squeezenet,
    tcn,
    tiny_yolo,
    transformer,
    unet,
    upscaler,
    vgg,
)

FITTED = {
    "ds_cnn_s": ds_cnn,
    "ds_cnn_l": lambda n: ds_cnn(n, 276, 5),
    "resnet8": resnet8,
    "resnet8_int16": lambda n: resnet8(n, "i16"),
    "mobilenet_v1_025_96": lambda n: mobilenet_v1(n, 96, 0.25, 2),
    "mobilenet_v1_100_224": lambda n: mobilenet_v1(n, 224, 1, 1000),
    "mobilenet_v2_035_96": lambda n: mobilenet_v2(n, 96, 0.35, 10),
    "mobilenet_v2_100_224": lambda n: mobilenet_v2(n, 224, 1, 1000),
    "squeeze_excite": squeeze_excite,
    "autoencoder": autoencoder,
    "unet_transposed": lambda n: unet(n, "transposed"),
    "unet_bilinear": lambda n: unet(n, "bilinear"),
    "transformer": transformer,
    "vgg_32": lambda n: vgg(n, 32, (32, 64, 128)),
    "resnet18_112": lambda n: resnet(n, 112, 32, (2, 2, 2, 2)),
    "squeezenet_128": lambda n: squeezenet(n, 128, 16),
    "tiny_yolo_160": lambda n: tiny_yolo(n, 160, 8),
    "tcn_100": lambda n: tcn(n, 100, 64, 4),
    "mlp_1": lambda n: mlp(n, 1, (490, 144, 144, 144, 12)),
    "mlp_8": lambda n: mlp(n, 8, (256, 512, 256, 32)),
    "mobilenet_v1_050_160": lambda n: mobilenet_v1(n, 160, 0.5, 100),
    "mobilenet_v2_075_160": lambda n: mobilenet_v2(n, 160, 0.75, 100),
    "upscaler_64": lambda n: upscaler(n, 64, 16, "RESIZE_NEAREST_NEIGHBOR"),
    "transformer_16x128": lambda n: transformer(n, 16, 128, 2),
    "vgg_32_int16": lambda n: vgg(n, 32, (16, 32), dtype="i16"),
    "efficient_96": lambda n: efficient(n, 96, ((24, 3), (40, 5))),
    "vgg_64": lambda n: vgg(n, 64, (16, 32, 64, 96), 100, 256),
    "resnet_bottleneck_96": lambda n: resnet(n, 96, 16, (2, 2, 2), True),
    "resnet10_160": lambda n: resnet(n, 160, 48, (1, 1, 1, 1)),
    "squeezenet_192": lambda n: squeezenet(n, 192, 12),
    "tiny_yolo_96": lambda n: tiny_yolo(n, 96, 16),
    "tcn_250": lambda n: tcn(n, 250, 48, 6),
    "mlp_4": lambda n: mlp(n, 4, (784, 300, 100, 10)),
    "inception_96": lambda n: inception(n, 96, 16),
    "lenet_28": lambda n: lenet(n, 28),
    "upscaler_96": lambda n: upscaler(n, 96, 24, "RESIZE_BILINEAR"),
    "ds_cnn_m": lambda n: ds_cnn(n, 172, 4),
    "mobilenet_v1_075_192": lambda n: mobilenet_v1(n, 192, 0.75, 1000),
    "mobilenet_v2_050_128": lambda n: mobilenet_v2(n, 128, 0.5, 1000),
    "transformer_64x96": lambda n: transformer(n, 64, 96, 3),
    "efficient_128": lambda n: efficient(n, 128, ((16, 3), (32, 3), (64, 5))),
    "vgg_48": lambda n: vgg(n, 48, (24, 48, 96), 20, 64),
    "resnet14_128": lambda n: resnet(n, 128, 24, (2, 2, 2)),
    "resnet_bottleneck_160": lambda n: resnet(n, 160, 32, (1, 2, 2), True),
    "squeezenet_160": lambda n: squeezenet(n, 160, 8),
    "tiny_yolo_224": lambda n: tiny_yolo(n, 224, 12),
    "tcn_400": lambda n: tcn(n, 400, 96, 3),
    "mlp_2": lambda n: mlp(n, 2, (1024, 256, 256, 35)),
    "inception_128": lambda n: inception(n, 128, 24),
    "lenet_40": lambda n: lenet(n, 40),
    "upscaler_48": lambda n: upscaler(n, 48, 32, "RESIZE_NEAREST_NEIGHBOR"),
    "ds_cnn_128": lambda n: ds_cnn(n, 128, 6),
    "mobilenet_v1_050_224": lambda n: mobilenet_v1(n, 224, 0.5, 1000),
    "mobilenet_v2_140_128": lambda n: mobilenet_v2(n, 128, 1.4, 200),
    "transformer_48x64": lambda n: transformer(n, 48, 64, 2),
    "efficient_160": lambda n: efficient(n, 160, ((24, 3), (32, 5), (48, 3))),
    "denoiser_96": lambda n: denoiser(n, 96, (16, 32, 48)),
    "densenet_32": lambda n: densenet(n, 32, 12),
    "deeplab_128": lambda n: more.deeplab(n, 128, 16, (6, 12, 18)),
    "deeplab_192": lambda n: more.deeplab(n, 192, 8, (2, 3, 5)),
    "wavenet_512": lambda n: more.wavenet(n, 512, 32, 7),
    "wavenet_2000": lambda n: more.wavenet(n, 2000, 24, 5),
    "mixer_64": lambda n: more.mixer(n, 64, 8, 64),
    "mixer_224": lambda n: more.mixer(n, 224, 16, 128),
    "vit_96": lambda n: more.vit(n, 96, 16, 96, 3),
    "vit_32": lambda n: more.vit(n, 32, 4, 64, 4),
    "convnext_128": lambda n: more.convnext(n, 128, 24),
    "convnext_224": lambda n: more.convnext(n, 224, 40),
    "alexnet_131": lambda n: more.alexnet(n, 131, 32),
    "alexnet_227": lambda n: more.alexnet(n, 227, 16),
    "resnext_96": lambda n: more.resnext(n, 96, 16, 4),
    "resnext_160": lambda n: more.resnext(n, 160, 32, 16),
    "shufflenet_128": lambda n: more.shufflenet(n, 128, 24),
    "shufflenet_224": lambda n: more.shufflenet(n, 224, 58),
    "dcgan_128": lambda n: more.dcgan(n, 128, 4, 4),
    "dcgan_256": lambda n: more.dcgan(n, 256, 5, 3),
    "feature_pyramid_128": lambda n: more.feature_pyramid(n, 128, 16),
    "feature_pyramid_320": lambda n: more.feature_pyramid(n, 320, 24),
    "raw_audio_8000": lambda n: more.raw_audio(n, 8000, 16, 32),
    "raw_audio_16000": lambda n: more.raw_audio(n, 16000, 4, 24),
    "matchbox_128": lambda n: more.matchbox(n, 128, 64),
    "matchbox_300": lambda n: more.matchbox(n, 300, 40),
    "erfnet_64": lambda n: more.erfnet(n, 64, 16),
    "erfnet_128": lambda n: more.erfnet(n, 128, 8),
    "lstm_64": lambda n: more.lstm(n, 6, 64),
    "lstm_200": lambda n: more.lstm(n, 3, 200),
    "super_resolution_64": lambda n: more.super_resolution(n, 64, 56),
    "super_resolution_160": lambda n: more.super_resolution(n, 160, 32),
    "ghostnet_96": lambda n: more.ghostnet(n, 96, 8),
    "ghostnet_192": lambda n: more.ghostnet(n, 192, 12),
}


def large(size):
    """Return networks whose activations do not all fit in the U65's SRAM."""
    return {
        f"ghostnet_large_{size}": lambda n: more.ghostnet(n, size, 16),
        f"shufflenet_large_{size}": lambda n: more.shufflenet(n, size, 48),
        f"resnext_large_{size}": lambda n: more.resnext(n, size, 32, 4),
        f"erfnet_large_{size}": lambda n: more.erfnet(n, size, 16),
        f"densenet_large_{size}": lambda n: densenet(n, size // 3, 16),
        f"densenet_odd_{size}": lambda n: densenet(n, size // 4, 12),
        f"efficient_large_{size}": lambda n: efficient(n, size, ((24, 3), (40, 5))),
        f"inception_large_{size}": lambda n: inception(n, size, 24),
        f"squeezenet_large_{size}": lambda n: squeezenet(n, size, 20),
        f"resnet_large_{size}": lambda n: resnet(n, size, 32, (2, 2), True),
        f"upscaler_large_{size}": lambda n: upscaler(n, size, 32, "RESIZE_NEAREST_NEIGHBOR"),
        f"denoiser_large_{size}": lambda n: denoiser(n, size, (24, 48)),
        f"deeplab_large_{size}": lambda n: more.deeplab(n, 2 * size, 16, (2, 4)),
        f"wavenet_large_{size}": lambda n: more.wavenet(n, 20 * size, 64, 3),
        f"vgg_large_{size}": lambda n: vgg(n, size, (16, 32, 48, 64, 64)),
        f"feature_pyramid_large_{size}": lambda n: more.feature_pyramid(n, size // 32 * 64, 32),
    }


FITTED |= large(176) | large(256)


def other_size(seed):
    """Return a builder of one of the families, with sizes drawn at random."""
    pick = random.Random(seed).choice
    size, width, depth = pick([64, 96, 128, 160, 192]), pick([8, 16, 24, 32]), pick([2, 3])
    families = [
        lambda n: vgg(n, size // 2, (width, 2 * width, 4 * width)[:depth]),
        lambda n: resnet(n, size, 2 * width, (2,) * depth),
        lambda n: resnet(n, size, width, (2,) * depth, True),
        lambda n: squeezenet(n, size, width // 2),
        lambda n: tiny_yolo(n, size, width // 2),
        lambda n: tcn(n, size, 3 * width, 2 * depth),
        lambda n: mlp(n, depth - 1, (4 * size, 12 * width, 8 * width, 10)),
        lambda n: inception(n, size, width),
        lambda n: lenet(n, 24 + width),
        lambda n: upscaler(n, size // 2, width, "RESIZE_BILINEAR"),
        lambda n: ds_cnn(n, size + width, 2 * depth),
        lambda n: mobilenet_v1(n, size, width / 32, 100),
        lambda n: mobilenet_v2(n, size, width / 32, 100),
        lambda n: transformer(n, size // 4, 4 * width, 2),
        lambda n: efficient(n, size, ((width, 3), (2 * width, 5))),
        lambda n: denoiser(n, size, (width, 2 * width, 3 * width)[:depth]),
        lambda n: densenet(n, size // 4, width // 2),
    ]
    return families[seed % len(families)]


FITTED |= {f"net_{seed}": other_size(seed) for seed in range(34)}


def single_op(seed):
    """Return a builder of one op whose sizes are drawn from both sides of the NPU's limits."""
    pick = random.Random(seed).choice

    def build(n):
        dtype = pick(["i8"] * 6 + ["i16", "f32"])
        stride, pad = pick([1, 2, 3, 4, 5]), pick(["same", "valid"])
        # The TOSA converter needs windows that end at the edge of the image.
        image = n.input([1, *[12 * stride + 1] * 2, pick([3, 8, 24])], dtype)
        window, dilation = stride * pick([1, 2, 3]) + 1, pick([1, 1, 2])
        scale = pick([2, 3, 4, 6, 8])
        size = [scale * n.shape(image)[1]] * 2
        resize = pick(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
        ops = [
            lambda: n.conv(image, 16, window, stride, dilation, pad),
            lambda: n.depthwise(image, window, stride, dilation, pad),
            lambda: n.transpose_conv(image, 8, window, stride),
            lambda: n.pool(image, "AVERAGE", window, stride, pad),
            lambda: n.pool(image, "MAX", window, stride, pad),
            lambda: n.resize(image, size, resize, HalfPixelCenters=pick([True, False])),
            lambda: n.reduce(image, pick([[1], [2], [3], [1, 2]])),
            lambda: n.binary(pick(["ADD", "SUB", "MUL", "DIV", "MINIMUM"]), image, image),
        ]
        return ops[seed % len(ops)]()

    return build


SINGLE_OPS = {f"op_{seed}": single_op(seed) for seed in range(120)}
