"""The networks of the held-out suite, whose architectures no other suite has."""

import torch
from torch import nn
from torch.nn import functional

from pairs.edits import both, edited


def blended(x, earlier, share):
    if edited("blended-by-lerp"):
        return torch.lerp(earlier, x, share)
    return x * share + earlier * (1 - share)


def merged(total, weight, peak, key, value):
    """Return the running sums with one more value. They are kept relative to `exp(peak)`."""
    top = torch.maximum(peak, key)
    old, new = (peak - top).exp(), (key - top).exp()
    return old * total + new * value, old * weight + new, top


class TimeMix(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.ones(3, 16))
        self.decay, self.bonus = (nn.Parameter(torch.ones(16)) for _ in range(2))
        self.key, self.value, self.accept, self.out = (nn.Linear(16, 16, False) for _ in range(4))

    def forward(self, x, earlier, state):
        keys, values = both(
            lambda: self.key(blended(x, earlier, self.shares[0])),
            lambda: self.value(blended(x, earlier, self.shares[1])),
        )
        decay = self.decay if edited("decay-as-stored") else -self.decay.exp()
        total, weight, peak = state
        means = []
        for key, value in zip(keys, values, strict=True):
            favoured = key + self.bonus
            above, below, _ = merged(total, weight, peak, favoured, value)
            means.append(above / below)
            kept = favoured if edited("bonus-kept-in-state") else key
            total, weight, peak = merged(total, weight, peak + decay, kept, value)
        accept = self.accept(blended(x, earlier, self.shares[2]))
        if edited("gated-by-division"):
            gated = torch.stack(means) / (1 + (-accept).exp())
        else:
            gated = torch.stack(means) * accept.sigmoid()
        return self.out(gated), torch.stack([total, weight, peak])


class Rwkv(nn.Module):
    """A block of RWKV-4 on three tokens. It carries its state between calls."""

    def __init__(self) -> None:
        super().__init__()
        self.time_norm, self.channel_norm = nn.LayerNorm(16), nn.LayerNorm(16)
        self.time, self.shares = TimeMix(), nn.Parameter(torch.ones(2, 16))
        self.widen, self.narrow = nn.Linear(16, 40, False), nn.Linear(40, 16, False)
        self.accept = nn.Linear(16, 16, False)
        self.example = torch.randn(3, 16), torch.randn(2, 16), torch.rand(3, 16)

    def forward(self, tokens, last, state):
        first = self.time_norm(tokens)
        update, state = self.time(first, torch.cat([last[:1], first[:-1]]), state)
        x = tokens + update
        second = self.channel_norm(x)
        earlier = second if edited("channels-not-shifted") else torch.cat([last[1:], second[:-1]])
        hidden = self.widen(blended(second, earlier, self.shares[0])).relu()
        if not edited("relu-not-squared"):
            hidden = hidden.square()
        gate = self.accept(blended(second, earlier, self.shares[1])).sigmoid()
        last = [tokens[-1], x[-1]] if edited("carried-before-norm") else [first[-1], second[-1]]
        return x + gate * self.narrow(hidden), torch.stack(last), state


class LocationAttention(nn.Module):
    """Additive attention, which also sees where it has attended before."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(20, 8, False), nn.Linear(12, 8, False)
        self.filters, self.place = nn.Conv1d(2, 4, 5, padding=2, bias=False), nn.Linear(4, 8, False)
        self.energy = nn.Linear(8, 1, False)

    def places(self, history):
        if edited("location-layers-merged"):
            filters = (self.place.weight @ self.filters.weight.flatten(1)).reshape(8, 2, 5)
            return functional.conv1d(history, filters, padding=2).mT
        return self.place(self.filters(history).mT)

    def forward(self, query, text, history, lengths):
        keys, places = both(lambda: self.key(text), lambda: self.places(history))
        energies = self.energy((self.query(query).unsqueeze(1) + keys + places).tanh()).squeeze(2)
        padding = torch.arange(48) >= lengths.unsqueeze(1)
        if edited("masked-after-softmax"):
            return energies.softmax(1).masked_fill(padding, 0)
        return energies.masked_fill(padding, -1e9).softmax(1)


class Tacotron(nn.Module):
    """One step of Tacotron 2's decoder, which gives a frame of speech and the chance of its end."""

    def __init__(self) -> None:
        super().__init__()
        self.prenet, self.lstm = nn.Linear(10, 14), nn.LSTMCell(26, 20)
        self.attention = LocationAttention()
        self.frame, self.stop = nn.Linear(32, 10), nn.Linear(32, 1)
        shapes = (2, 10), (2, 12), (2, 20), (2, 20), (2, 48, 12), (2, 2, 48)
        self.example = *(torch.rand(shape) for shape in shapes), torch.tensor([48, 30])

    def stepped(self, x, hidden, cell):
        """Return what the LSTM cell would, which IREE does not compile."""
        lstm = self.lstm
        if edited("gates-in-one-product"):
            weight = torch.cat([lstm.weight_ih, lstm.weight_hh], 1)
            bias = lstm.bias_ih + lstm.bias_hh
            gates = functional.linear(torch.cat([x, hidden], 1), weight, bias)
        else:
            gates = functional.linear(x, lstm.weight_ih, lstm.bias_ih)
            gates = gates + functional.linear(hidden, lstm.weight_hh, lstm.bias_hh)
        if edited("gates-in-onnx-order"):
            write, show, keep, news = gates.chunk(4, 1)
        else:
            write, keep, news, show = gates.chunk(4, 1)
        cell = keep.sigmoid() * cell + write.sigmoid() * news.tanh()
        return show.sigmoid() * cell.tanh(), cell

    def forward(self, frame, context, hidden, cell, text, history, lengths):
        query, cell = self.stepped(torch.cat([self.prenet(frame).relu(), context], 1), hidden, cell)
        asked = hidden if edited("queried-before-step") else query
        weights = self.attention(asked, text, history, lengths)
        context = (weights.unsqueeze(1) @ text).squeeze(1)
        total = weights if edited("weights-not-accumulated") else history[:, 1] + weights
        features = torch.cat([query, context], 1)
        stop = self.stop(features)
        if not edited("stop-as-logit"):
            stop = stop.sigmoid()
        return self.frame(features), stop, context, query, cell, torch.stack([weights, total], 1)


def sparsemax(scores):
    """Return the nearest point of the simplex to each row of ten scores."""
    ordered = scores.sort(1, descending=not edited("sorted-ascending")).values
    levels = (ordered.cumsum(1) - 1) / torch.arange(1.0, 11)
    if edited("level-by-maximum"):
        level = levels.amax(1, keepdim=True)
    else:
        level = levels.gather(1, (ordered > levels).sum(1, keepdim=True) - 1)
    return (scores - level).relu()


class GatedUnit(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, 24, False), nn.BatchNorm1d(24)

    def forward(self, x):
        norm = self.norm
        if edited("norms-folded"):
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            weight = self.linear.weight * scale.unsqueeze(1)
            x = functional.linear(x, weight, norm.bias - norm.running_mean * scale)
        elif edited("statistics-of-batch"):
            x = functional.batch_norm(self.linear(x), None, None, norm.weight, norm.bias, True)
        else:
            x = norm(self.linear(x))
        return functional.glu(x)


class TabNet(nn.Module):
    """TabNet, which chooses a few of a table's ten columns in each of two steps."""

    def __init__(self) -> None:
        super().__init__()
        self.shared, self.own = GatedUnit(10), nn.ModuleList(GatedUnit(12) for _ in range(3))
        self.choosers = nn.ModuleList(nn.Linear(6, 10) for _ in range(2))
        self.classes = nn.Linear(6, 3)
        self.example = (torch.randn(8, 10),)

    def transformed(self, columns, step):
        x = self.shared(columns)
        return ((x + self.own[step](x)) * 0.5**0.5).chunk(2, 1)

    def forward(self, columns):
        _, advice = self.transformed(columns, 0)
        chosen, prior, decisions, masks = columns, torch.ones_like(columns), [], []
        for step, chooser in enumerate(self.choosers, 1):
            scores = chooser(advice) * prior
            mask = scores.softmax(1) if edited("softmax-for-sparsemax") else sparsemax(scores)
            if not edited("prior-not-updated"):
                prior = prior * (1.3 - mask)
            chosen = mask * (chosen if edited("masked-in-place") else columns)
            decision, advice = self.transformed(chosen, step)
            decisions.append(decision.relu())
            masks.append(mask)
        return both(lambda: self.classes(decisions[0] + decisions[1]), lambda: masks[0] + masks[1])


class Reader(nn.Module):
    """BiDAF with convolutions for encoders, as in QANet. It scores the spans of a passage."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(100, 16)
        self.gate, self.path = nn.Linear(16, 16), nn.Linear(16, 16)
        self.encoder = nn.Conv1d(16, 16, 3, padding=1)
        self.model = nn.Conv1d(64, 16, 3, padding=1)
        self.similarity = nn.Parameter(torch.ones(3, 16))
        self.start, self.end = nn.Linear(16, 1), nn.Linear(16, 1)
        self.example = torch.randint(100, (14,)), torch.randint(100, (6,))

    def encoded(self, ids):
        x = self.words(ids)
        gate, path = self.gate(x).sigmoid(), self.path(x).relu()
        opened, shut = (x, path) if edited("gate-carries") else (path, x)
        x = gate * opened + (1 - gate) * shut
        return x + self.encoder(x.T[None])[0].relu().T

    def scores(self, passage, question):
        if edited("similarity-by-tiling"):
            rows, columns = passage.unsqueeze(1).expand(14, 6, 16), question.expand(14, 6, 16)
            pairs = torch.cat([rows, columns, rows * columns], 2)
            return (pairs @ self.similarity.reshape(48, 1)).squeeze(2)
        own, other, joint = self.similarity
        return (passage @ own).unsqueeze(1) + question @ other + (passage * joint) @ question.T

    def forward(self, passage_ids, question_ids):
        passage, question = both(
            lambda: self.encoded(passage_ids), lambda: self.encoded(question_ids)
        )
        scores = self.scores(passage, question)
        asked = scores.softmax(0 if edited("softmax-over-passage") else 1) @ question
        best = scores.mean(1) if edited("mean-for-best-match") else scores.amax(1)
        gist = best.softmax(0) @ passage
        match = passage - asked if edited("difference-for-product") else passage * asked
        x = torch.cat([passage, asked, match, passage * gist], 1)
        x = self.model(x.T[None])[0].relu().T
        starts, ends = self.start(x), self.end(x)
        if not edited("logits-multiplied"):
            starts, ends = starts.softmax(0), ends.softmax(0)
        spans = starts * ends.T
        if edited("band-by-comparison"):
            lengths = torch.arange(14) - torch.arange(14).unsqueeze(1)
            return spans * torch.logical_and(lengths >= 0, lengths <= 4)
        return spans.triu().tril(4)


def sampled(image, grid):
    """Return the bilinear samples of images of 12 by 12 pixels, which are black outside."""
    if edited("sampled-by-library"):
        return functional.grid_sample(image, grid.reshape(2, 8, 8, 2), align_corners=True)
    x, y = ((grid + 1) * 5.5).unbind(2)

    def pixels(row, column):
        near_row, near_column = row.clamp(0, 11), column.clamp(0, 11)
        found = image.flatten(1).gather(1, (near_row * 12 + near_column).long())
        if edited("border-repeated"):
            return found
        return found * torch.logical_and(near_row == row, near_column == column)

    if edited("nearest-pixel"):
        return pixels(y.round(), x.round()).reshape(2, 1, 8, 8)
    left, top = (x.trunc(), y.trunc()) if edited("corners-truncated") else (x.floor(), y.floor())
    across, down = (y - top, x - left) if edited("fractions-exchanged") else (x - left, y - top)
    upper, lower = both(
        lambda: pixels(top, left) * (1 - across) + pixels(top, left + 1) * across,
        lambda: pixels(top + 1, left) * (1 - across) + pixels(top + 1, left + 1) * across,
    )
    return (upper * (1 - down) + lower * down).reshape(2, 1, 8, 8)


class Rectifier(nn.Module):
    """A spatial transformer network, which warps a digit by an affine map and classifies it."""

    def __init__(self) -> None:
        super().__init__()
        self.look, self.affine = nn.Conv2d(1, 4, 3), nn.Linear(100, 6)
        self.features, self.digits = nn.Conv2d(1, 6, 3), nn.Linear(54, 10)
        ticks = torch.linspace(-1, 1, 8)
        self.register_buffer("points", torch.cartesian_prod(ticks, ticks).flip(1))
        self.register_buffer("identity", torch.eye(2, 3))
        self.example = (torch.rand(2, 1, 12, 12),)

    def grid(self, maps):
        if edited("homogeneous-points"):
            return functional.pad(self.points, (0, 1), value=1) @ maps.mT
        linear = maps[..., :2] if edited("map-not-transposed") else maps[..., :2].mT
        return self.points @ linear + maps[..., 2].unsqueeze(1)

    def forward(self, image):
        seen = functional.max_pool2d(self.look(image), 2).relu()
        maps = self.identity + 0.25 * self.affine(seen.flatten(1)).tanh().reshape(2, 2, 3)
        warped = sampled(image, self.grid(maps))
        return self.digits(functional.max_pool2d(self.features(warped), 2).relu().flatten(1))


class DivisiveNorm(nn.Module):
    """Generalised divisive normalisation, or its inverse."""

    def __init__(self, inverse: bool) -> None:
        super().__init__()
        self.inverse = inverse and not edited("decoder-divides")
        self.floor, self.coupling = nn.Parameter(torch.ones(8)), nn.Parameter(torch.ones(8, 8))

    def forward(self, x):
        floor, coupling = self.floor.square() + 1e-6, self.coupling.square()
        if edited("energy-channels-last"):
            energy = functional.linear(x.square().movedim(1, 3), coupling, floor).movedim(3, 1)
        else:
            energy = functional.conv2d(x.square(), coupling.reshape(8, 8, 1, 1), floor)
        return x * (energy.sqrt() if self.inverse else energy.rsqrt())


def quantised(x):
    return x.int().float() if edited("quantised-by-cast") else x.round()


def normal_between(low, high):
    """Return the chance that a standard normal number lies between the bounds."""
    low, high = (low * 0.5**0.5).erf(), (high * 0.5**0.5).erf()
    if edited("halves-cancelled"):
        return 0.5 * (high - low)
    return 0.5 * (1 + high) - 0.5 * (1 + low)


class Codec(nn.Module):
    """An image codec with a scale hyperprior. It gives the image back, and each latent's chance."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            nn.Conv2d(3, 8, 5, 2, 2), DivisiveNorm(False), nn.Conv2d(8, 6, 3, 2, 1)
        )
        self.summarise, self.predict = nn.Conv2d(6, 4, 3, 2, 1), nn.ConvTranspose2d(4, 6, 2, 2)
        self.decode = nn.Sequential(
            nn.ConvTranspose2d(6, 8, 2, 2), DivisiveNorm(True), nn.Conv2d(8, 12, 3, 1, 1)
        )
        self.example = (torch.rand(1, 3, 16, 16),)

    def forward(self, image):
        latents = self.encode(image)
        summary = self.summarise(latents if edited("summary-of-signed") else latents.abs())
        scales = self.predict(quantised(summary)).clamp(min=0.11)
        symbols = quantised(latents)
        sizes = symbols.abs()
        chances = normal_between((-0.5 - sizes) / scales, (0.5 - sizes) / scales)
        x = self.decode(latents if edited("decoded-unquantised") else symbols)
        if edited("subpixels-not-shuffled"):
            return x.reshape(1, 3, 16, 16), chances
        return functional.pixel_shuffle(x, 2), chances


class GlobalNorm(nn.Module):
    """Normalises over both channels and time."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale, self.shift = (nn.Parameter(torch.ones(channels, 1)) for _ in range(2))

    def forward(self, x):
        if edited("norm-as-one-group"):
            return functional.group_norm(x, 1, self.scale.flatten(), self.shift.flatten())
        axes = 1 if edited("norm-per-frame") else (1, 2)
        x = x - x.mean(axes, keepdim=True)
        return x / (x.square().mean(axes, keepdim=True) + 1e-5).sqrt() * self.scale + self.shift


class SeparatingBlock(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        if edited("not-dilated"):
            dilation = 1
        self.widen, self.slope = nn.Conv1d(8, 16, 1), nn.PReLU()
        self.filters = nn.Conv1d(16, 16, 3, padding=dilation, dilation=dilation, groups=16)
        self.norm, self.out = GlobalNorm(16), nn.Conv1d(16, 8, 1)

    def forward(self, x):
        hidden = self.filters(self.widen(x))
        if edited("norm-before-prelu"):
            return x + self.out(self.slope(self.norm(hidden)))
        return x + self.out(self.norm(self.slope(hidden)))


class Separator(nn.Module):
    """Conv-TasNet, which separates two voices by masks on a learnt basis."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Conv1d(1, 12, 8, 4, bias=False)
        self.norm, self.narrow = GlobalNorm(12), nn.Conv1d(12, 8, 1)
        self.blocks = nn.Sequential(SeparatingBlock(1), SeparatingBlock(2))
        self.masks, self.basis = nn.Conv1d(8, 24, 1), nn.Parameter(torch.ones(12, 8))
        self.example = (torch.randn(1, 1, 84),)

    def decoded(self, voices):
        if edited("decoded-by-convolution"):
            return functional.conv_transpose1d(voices, self.basis.unsqueeze(1), stride=4).flatten(1)
        frames = voices.transpose(1, 2) @ self.basis
        early = functional.pad(frames[..., :4].flatten(1), (0, 4))
        return early + functional.pad(frames[..., 4:].flatten(1), (4, 0))

    def forward(self, wave):
        mixture = self.encoder(wave).relu()
        normalised = self.norm(mixture)
        masks = self.masks(self.blocks(self.narrow(normalised))).reshape(2, 12, 20)
        masks = masks.softmax(0) if edited("masks-compete") else masks.sigmoid()
        return self.decoded(masks * (normalised if edited("normalised-masked") else mixture))


class CentreNet(nn.Module):
    """CenterNet, which finds twelve boxes at the peaks of the heatmaps of three classes."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 12, 3, 2, 1)
        self.up, self.heat = nn.ConvTranspose2d(12, 8, 4, 2, 1), nn.Conv2d(8, 3, 3, 1, 1)
        self.sizes, self.offsets = nn.Conv2d(8, 2, 1), nn.Conv2d(8, 2, 1)
        self.example = (torch.rand(1, 3, 16, 16),)

    def peaks(self, heat):
        if edited("peaks-not-isolated"):
            return heat
        rivals = heat.amax(1, keepdim=True) if edited("classes-suppress-others") else heat
        if edited("pooled-by-axis"):
            rows = functional.max_pool2d(rivals, (1, 3), 1, (0, 1))
            return heat * (functional.max_pool2d(rows, (3, 1), 1, (1, 0)) == heat)
        return heat * (functional.max_pool2d(rivals, 3, 1, 1) == heat)

    def regressed(self, head, x, cells):
        if edited("gathered-before-heads"):
            features = x.reshape(8, 64).T[cells]
            return functional.linear(features, head.weight.flatten(1), head.bias)
        maps = head(x) if edited("maps-not-permuted") else head(x).permute(0, 2, 3, 1)
        return maps.reshape(64, 2)[cells]

    def forward(self, image):
        x = self.up(self.second(self.first(image).relu()).relu()).relu()
        scores, found = self.peaks(self.heat(x).sigmoid()).flatten().topk(12)
        cells = found % 64
        sizes, offsets = both(
            lambda: self.regressed(self.sizes, x, cells),
            lambda: self.regressed(self.offsets, x, cells),
        )
        rows = cells / 8 if edited("rows-by-true-division") else (cells // 8).float()
        centres = torch.stack([(cells % 8).float(), rows], 1) + offsets
        if edited("boxes-as-centre-and-size"):
            boxes = torch.cat([centres, sizes], 1)
        else:
            boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        return boxes, scores, found // 64


NETWORKS = {
    "rwkv": (Rwkv, "named"),
    "tacotron": (Tacotron, "named"),
    "tabnet": (TabNet, "named"),
    "reader": (Reader, "named"),
    "rectifier": (Rectifier, "named"),
    "codec-inline": (Codec, "inline"),
    "separator-onnx": (Separator, "onnx"),
    "centres-onnx": (CentreNet, "onnx"),
}
