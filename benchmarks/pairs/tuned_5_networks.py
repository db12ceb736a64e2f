"""The networks of the fifth suite that the guard was developed against."""

import torch
from torch import nn
from torch.nn import functional

from pairs.edits import both, edited


def rotated(x, cosines, sines):
    if edited("halves-rotated"):  # GPT-NeoX pairs the features so, and GPT-J pairs neighbours
        turned = torch.cat([-x[..., 8:], x[..., :8]], 3)
    else:
        turned = torch.stack([-x[..., 1::2], x[..., 0::2]], 4).flatten(3)
    return x * cosines + turned * sines


class Retention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.merge = nn.RMSNorm(32), nn.Linear(32, 32, bias=False)
        self.query, self.key, self.value, self.gate = (nn.Linear(32, 32, False) for _ in range(4))

    def forward(self, x, cosines, sines, decay):
        normed = self.norm(x)
        if edited("projections-fused"):
            weight = torch.cat([self.query.weight, self.key.weight])
            query, key = functional.linear(normed, weight).chunk(2, 2)
        else:
            query, key = both(lambda: self.query(normed), lambda: self.key(normed))
        query, key, value = (
            each.reshape(1, 12, 2, 16).transpose(1, 2) for each in (query, key, self.value(normed))
        )
        if not edited("keys-not-rotated"):
            key = rotated(key, cosines, sines)
        y = ((rotated(query, cosines, sines) @ key.mT * decay) @ value).transpose(1, 2)
        if edited("norm-across-heads"):
            y = y.flatten(2)
        power = y.square().mean(-1, keepdim=True) + 1e-6
        y = y / power.sqrt() if edited("divided-by-root") else y * power.rsqrt()
        gate = self.gate(normed)
        gate = gate.sigmoid() if edited("sigmoid-gate") else functional.silu(gate)
        return x + self.merge(gate * y.flatten(2))


class RetNet(nn.Module):
    """A retentive network in its parallel form, which weights scores by a decay, not a softmax."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.head = nn.Embedding(100, 32), nn.Linear(32, 100)
        self.blocks = nn.ModuleList(Retention() for _ in range(2))
        places = torch.arange(12.0).unsqueeze(1)
        angles = places * (0.4 ** torch.arange(8.0)).repeat_interleave(2)
        self.register_buffer("cosines", angles.cos())
        self.register_buffer("sines", angles.sin())
        rates = torch.tensor([0.9, 0.97]).view(2, 1, 1)
        self.register_buffer("decay", (rates ** (places - places.T)).tril())
        self.example = (torch.randint(100, (1, 12)),)

    def forward(self, ids):
        x = self.words(ids)
        for block in self.blocks:
            x = block(x, self.cosines, self.sines, self.decay)
        return self.head(x[:, -1:] if edited("last-token-only") else x)


def leaky(x):
    if edited("leaky-as-maximum"):
        return torch.maximum(x, 0.2 * x)
    return functional.leaky_relu(x, 0.2)


def enlarged(x):
    if edited("enlarged-by-repeats"):
        return x.repeat_interleave(2, 2).repeat_interleave(2, 3)
    return functional.interpolate(x, scale_factor=2)


class StyledStage(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.style, self.colours = nn.Linear(16, 12), nn.Conv2d(12, 3, 1)
        self.weight = nn.Parameter(torch.ones(12, 12, 3, 3))
        self.bias, self.strength = (nn.Parameter(torch.ones(12, 1, 1)) for _ in range(2))

    def forward(self, x, latent, noise):
        style = (self.style(latent) + 1).reshape(-1, 12, 1, 1)
        energy = style.square().flatten(1) @ self.weight.square().sum((2, 3)).T
        gain = (energy + 1e-8).rsqrt().reshape(-1, 12, 1, 1)
        if edited("styled-after-convolution"):
            x = functional.conv2d(x, self.weight, padding=1) * style
        else:
            x = functional.conv2d(x * style, self.weight, padding=1)
        if not edited("no-demodulation"):
            x = x * gain
        if edited("noise-after-activation"):
            return leaky(x + self.bias) + self.strength * noise
        return leaky(x + self.strength * noise + self.bias)


class StyleGan(nn.Module):
    """The generator of StyleGAN2, which sums an image from each of its resolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(16, 16), nn.Linear(16, 16)
        self.start = nn.Parameter(torch.ones(1, 12, 4, 4))
        self.coarse, self.fine = StyledStage(), StyledStage()
        self.example = torch.randn(2, 16), torch.randn(2, 1, 4, 4), torch.randn(2, 1, 8, 8)

    def forward(self, code, coarse_noise, fine_noise):
        code = code * (code.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        latent = leaky(self.second(leaky(self.first(code))))
        small = self.coarse(self.start, latent, coarse_noise)
        large = self.fine(enlarged(small), code if edited("code-unmapped") else latent, fine_noise)
        outline, detail = both(lambda: self.coarse.colours(small), lambda: self.fine.colours(large))
        image = enlarged(outline) + detail
        return image.permute(0, 2, 3, 1) if edited("channels-last-result") else image


class Codebook(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.codes = nn.Parameter(torch.ones(20, 8))

    def forward(self, rows):
        distances = rows.square().sum(1, keepdim=True) - 2 * rows @ self.codes.T
        if not edited("code-lengths-omitted"):
            distances = distances + self.codes.square().sum(1)
        if edited("soft-assignment"):
            return (-distances).softmax(1) @ self.codes
        if edited("argmax-of-negated"):
            return functional.embedding((-distances).argmax(1), self.codes)
        return functional.embedding(distances.argmin(1), self.codes)


class VqVae(nn.Module):
    """An autoencoder with a residual vector quantiser of two stages."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, 12, 4, 2, 1), nn.ELU(), nn.Conv2d(12, 8, 4, 2, 1))
        self.first, self.second = Codebook(), Codebook()
        self.widen, self.pixels = nn.Conv2d(8, 12, 3, 1, 1), nn.Conv2d(12, 3, 3, 1, 1)
        self.example = (torch.rand(1, 3, 20, 20),)

    def forward(self, image):
        latent = self.encoder(image)
        rows = (latent if edited("rows-not-permuted") else latent.permute(0, 2, 3, 1)).reshape(
            25, 8
        )
        coarse = self.first(rows)
        chosen = coarse + self.second(rows if edited("residual-not-taken") else rows - coarse)
        if edited("straight-through"):
            chosen = rows + (chosen - rows).detach()
        x = functional.elu(self.widen(chosen.reshape(1, 5, 5, 8).permute(0, 3, 1, 2)))
        if edited("enlarged-last"):
            return functional.interpolate(self.pixels(x), scale_factor=4).tanh()
        return self.pixels(functional.interpolate(x, scale_factor=4)).tanh()


def trend_of(x):
    """Return the moving average of five steps, with the first and last step repeated."""
    if edited("trend-zero-padded"):
        return functional.avg_pool1d(x, 5, 1, 2)
    first, last = x[:, :, :1], x[:, :, -1:]
    if edited("edges-tiled"):
        padded = torch.cat([first.repeat(1, 1, 2), x, last.repeat(1, 1, 2)], 2)
    else:
        padded = torch.cat([first, first, x, last, last], 2)
    return functional.avg_pool1d(padded, 5, 1)


class Forecaster(nn.Module):
    """N-BEATS on the seasonal part of each series, and a linear map of its trend."""

    def __init__(self) -> None:
        super().__init__()
        self.trend = nn.Linear(24, 8)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(24, 40), nn.ReLU(), nn.Linear(40, 24 + 8)) for _ in range(3)
        )
        self.example = (torch.randn(2, 24, 6),)

    def forward(self, history):
        level = history[:, -1:] if edited("centred-on-last") else history.mean(1, keepdim=True)
        centred = history - level
        spread = ((centred * centred).mean(1, keepdim=True) + 1e-5).sqrt()
        x = centred * spread.reciprocal() if edited("times-reciprocal") else centred / spread
        x = x.transpose(1, 2)
        trend = trend_of(x)
        rest, forecast = x - trend, self.trend(trend)
        for block in self.blocks:
            backcast, part = block(rest).split([24, 8], 2)
            rest = backcast if edited("backcast-passed-on") else rest - backcast
            forecast = forecast + part
        forecast = (
            forecast.reshape(2, 8, 6) if edited("reshaped-back") else forecast.transpose(1, 2)
        )
        return level + (forecast if edited("spread-not-restored") else forecast * spread)


class Triangle(nn.Module):
    """Updates each edge from the two other edges of each of its triangles."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.inner_norm = nn.LayerNorm(16), nn.LayerNorm(8)
        self.left, self.right, self.merge = nn.Linear(16, 8), nn.Linear(16, 8), nn.Linear(8, 16)
        self.gate = nn.Linear(16, 16)

    def forward(self, pair, present):
        x = self.norm(pair)
        mask = (present[:, None] * present).unsqueeze(2)
        if edited("rows-masked-only"):
            mask = present[:, None, None]
        left, right = both(lambda: self.left(x) * mask, lambda: self.right(x) * mask)
        if edited("triangles-by-matmul"):
            y = (left.permute(2, 0, 1) @ right.permute(2, 1, 0)).permute(1, 2, 0)
        elif edited("edges-incoming"):
            y = torch.einsum("kic,kjc->ijc", left, right)
        else:
            y = torch.einsum("ikc,jkc->ijc", left, right)
        gate = self.gate(pair if edited("gate-unnormalised") else x).sigmoid()
        return pair + gate * self.merge(self.inner_norm(y))


class Evoformer(nn.Module):
    """A block of AlphaFold 2, on 4 aligned sequences of 10 residues, and its distogram."""

    def __init__(self) -> None:
        super().__init__()
        self.left, self.right, self.outer = nn.Linear(12, 3), nn.Linear(12, 3), nn.Linear(9, 16)
        self.bias, self.value = nn.Linear(16, 1, bias=False), nn.Linear(12, 12)
        self.triangle, self.bins = Triangle(), nn.Linear(16, 6)
        self.example = torch.randn(4, 10, 12), torch.randn(10, 10, 16), torch.rand(10)

    def forward(self, sequences, pair, present):
        sequences = sequences + self.bias(pair).squeeze(2).softmax(1) @ self.value(sequences)
        left, right = self.left(sequences), self.right(sequences)
        if edited("outer-of-means"):
            outer = torch.einsum("ia,jb->ijab", left.mean(0), right.mean(0))
        elif edited("outer-by-broadcast"):
            outer = (left[:, :, None, :, None] * right[:, None, :, None, :]).mean(0)
        else:
            outer = torch.einsum("sia,sjb->ijab", left, right) / 4
        half = self.bins(self.triangle(pair + self.outer(outer.flatten(2)), present))
        return sequences, half + (half if edited("not-mirrored") else half.transpose(0, 1))


def shifted(x):
    """Move four channels to the frame before, and four to the frame after."""
    if edited("frames-not-shifted"):
        return x
    blank = torch.zeros(1, 4, 8, 8)
    if edited("shift-by-padding"):
        ahead = functional.pad(x[1:, :4], (0, 0, 0, 0, 0, 0, 0, 1))
    elif edited("shift-from-past-only"):
        ahead = torch.cat([blank, x[:-1, :4]])
    else:
        ahead = torch.cat([x[1:, :4], blank])
    return torch.cat([ahead, torch.cat([blank, x[:-1, 4:8]]), x[:, 8:]], 1)


class ShiftBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.spatial, self.norm = nn.Conv2d(16, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16)
        self.mix = nn.Conv2d(16, 16, 1)

    def forward(self, x):
        moved = shifted(x)
        y = self.norm(self.spatial(moved))
        y = functional.relu6(y) if edited("relu6-for-hardswish") else functional.hardswish(y)
        return (moved if edited("shifted-in-place") else x) + self.mix(y)


class Video(nn.Module):
    """Classifies a clip of six frames with temporal shift modules."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.classes = nn.Conv2d(3, 16, 3, 2, 1), nn.Linear(16, 10)
        self.blocks = nn.Sequential(ShiftBlock(), ShiftBlock())
        self.example = (torch.rand(6, 3, 16, 16),)

    def forward(self, frames):
        features = self.blocks(self.stem(frames).relu()).mean((2, 3))
        if edited("consensus-before-head"):
            return self.classes(features.mean(0, keepdim=True)).softmax(1)
        scores = self.classes(features)
        if edited("consensus-of-probabilities"):
            return scores.softmax(1).mean(0, keepdim=True)
        return scores.mean(0, keepdim=True).softmax(1)


def mixed(modes, weight):
    return torch.einsum("bik,iok->bok", modes, weight)


class SpectralLayer(nn.Module):
    def __init__(self, modes: int) -> None:
        super().__init__()
        self.real, self.imaginary = (nn.Parameter(torch.ones(10, 10, modes)) for _ in range(2))
        self.bypass = nn.Conv1d(10, 10, 1)

    def forward(self, x, cosines, sines):
        a, b = both(lambda: x @ cosines, lambda: x @ sines)
        if edited("spectrum-clipped"):
            a, b = a.clamp(-4, 4), b.clamp(-4, 4)
        first, second = mixed(a, self.real), mixed(b, self.imaginary)
        if edited("three-products"):
            real = first - second
            imaginary = mixed(a + b, self.real + self.imaginary) - first - second
        elif edited("parts-mixed-apart"):
            real, imaginary = first, second
        else:
            real, imaginary = first - second, mixed(a, self.imaginary) + mixed(b, self.real)
        if edited("inverse-in-one"):
            y = torch.cat([real, imaginary], 2) @ torch.cat([cosines, sines], 1).T
        else:
            y = real @ cosines.T + imaginary @ sines.T
        return y / 16 + (x if edited("identity-bypass") else self.bypass(x))


class FourierOperator(nn.Module):
    """A Fourier neural operator on 32 points, whose transforms are products with tables."""

    def __init__(self) -> None:
        super().__init__()
        modes = 4 if edited("fewer-modes") else 6
        self.lift, self.project = nn.Linear(2, 10), nn.Linear(10, 1)
        self.first, self.second = SpectralLayer(modes), SpectralLayer(modes)
        angles = torch.arange(32.0).unsqueeze(1) * torch.arange(modes) * torch.pi / 16
        self.register_buffer("cosines", angles.cos())
        self.register_buffer("sines", -angles.sin())
        self.example = (torch.randn(3, 32, 1),)

    def forward(self, field):
        grid = (torch.arange(32.0) / 32).view(1, 32, 1).expand(3, 32, 1)
        x = self.lift(torch.cat([field, grid], 2)).mT
        x = functional.gelu(self.first(x, self.cosines, self.sines))
        x = self.second(x, self.cosines, self.sines)
        if edited("last-layer-activated"):
            x = functional.gelu(x)
        return self.project(x.mT)


def sharpened(focus, power):
    focus = focus**power
    return focus if edited("not-renormalised") else focus / focus.sum(1, keepdim=True)


class Head(nn.Module):
    """Addresses a memory by content, and then by place."""

    def __init__(self) -> None:
        super().__init__()
        self.controls = nn.Linear(20, 14)

    def forward(self, state, memory, earlier):
        key, strength, gate, shifts, power = self.controls(state).split([8, 1, 1, 3, 1], 1)
        key = key.unsqueeze(1)
        if edited("cosine-by-library"):
            likeness = functional.cosine_similarity(memory, key, 2)
        else:
            likeness = (memory * key).sum(2) / (memory.norm(dim=2) * key.norm(dim=2) + 1e-8)
        strength = strength.exp() if edited("strength-by-exp") else functional.softplus(strength)
        found, gate = (strength * likeness).softmax(1), gate.sigmoid()
        if edited("blend-by-difference"):
            focus = earlier + gate * (found - earlier)
        else:
            focus = gate * found + (1 - gate) * earlier
        back, stay, onward = shifts.softmax(1).split(1, 1)
        behind = focus if edited("no-step-back") else focus.roll(-1, 1)
        focus = back * behind + stay * focus + onward * focus.roll(1, 1)
        return sharpened(focus, 1 + functional.softplus(power))


class TuringMachine(nn.Module):
    """One step of a neural Turing machine, which writes to its memory and then reads from it."""

    def __init__(self) -> None:
        super().__init__()
        self.controller, self.content = nn.Linear(6, 20), nn.Linear(20, 16)
        self.writer, self.reader, self.answer = Head(), Head(), nn.Linear(28, 6)
        self.example = torch.rand(2, 6), torch.rand(2, 12, 8), torch.rand(2, 12), torch.rand(2, 12)

    def forward(self, symbol, memory, wrote, read):
        state = self.controller(symbol).tanh()
        wrote, content = both(
            lambda: self.writer(state, memory, wrote), lambda: self.content(state)
        )
        erase, add = content.unsqueeze(1).chunk(2, 2)
        kept, added = 1 - wrote.unsqueeze(2) * erase.sigmoid(), wrote.unsqueeze(2) * add.tanh()
        updated = (
            (memory + added) * kept if edited("erased-after-adding") else memory * kept + added
        )
        read = self.reader(state, updated, read)
        recalled = (read.unsqueeze(1) @ updated).squeeze(1)
        answer = self.answer(torch.cat([state, recalled], 1))
        if edited("foci-returned-swapped"):
            return answer, updated, read, wrote
        return answer, updated, wrote, read


NETWORKS = {
    "retnet": (RetNet, "named"),
    "stylegan": (StyleGan, "named"),
    "vq-vae-inline": (VqVae, "inline"),
    "forecaster-onnx": (Forecaster, "onnx"),
    "evoformer": (Evoformer, "named"),
    "video-onnx": (Video, "onnx"),
    "fourier": (FourierOperator, "named"),
    "turing": (TuringMachine, "named"),
}
