"""The networks of the sixth suite that the guard was developed against."""

import torch
from torch import nn
from torch.nn import functional

from pairs.edits import both, edited


class EquivariantLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.edge, self.push, self.node = nn.Linear(25, 16), nn.Linear(16, 1), nn.Linear(28, 12)

    def edges(self, atoms, squares):
        if edited("atoms-projected-first"):
            own, other, length = self.edge.weight.split([12, 12, 1], 1)
            ends = (atoms @ own.T).unsqueeze(1) + atoms @ other.T
            return ends + squares * length.T + self.edge.bias
        own, other = atoms.unsqueeze(1).expand(9, 9, 12), atoms.expand(9, 9, 12)
        return self.edge(torch.cat([other if edited("sender-twice") else own, other, squares], 2))

    def forward(self, atoms, places, bonds):
        offsets = places.unsqueeze(1) - places
        if edited("distances-by-gram"):
            lengths = places.square().sum(1)
            squares = (lengths.unsqueeze(1) + lengths - 2 * places @ places.T).unsqueeze(2)
        else:
            squares = offsets.square().sum(2, keepdim=True)
        messages = functional.silu(self.edges(atoms, squares))
        bonded = messages * bonds
        pushes = self.push(messages if edited("unbonded-atoms-push") else bonded).tanh()
        moves, heard = both(lambda: (offsets * pushes).sum(1), lambda: bonded.sum(1))
        if edited("divided-by-degree"):
            heard = heard / bonds.sum(1)
        return atoms + functional.silu(self.node(torch.cat([atoms, heard], 1))), places + moves


class Molecule(nn.Module):
    """An equivariant network (EGNN), which moves nine atoms and gives their energy."""

    def __init__(self) -> None:
        super().__init__()
        self.elements, self.energy = nn.Embedding(100, 12), nn.Linear(12, 1)
        self.first, self.second = EquivariantLayer(), EquivariantLayer()
        self.example = torch.randint(100, (9,)), torch.randn(9, 3), torch.rand(9, 9, 1)

    def forward(self, numbers, places, bonds):
        atoms, moved = self.first(self.elements(numbers), places, bonds)
        if edited("recentred-between-layers"):
            moved = moved - moved.mean(0)
        atoms, moved = self.second(atoms, moved, bonds)
        return self.energy(atoms).sum(0), moved - places if edited("moves-returned") else moved


class Slots(nn.Module):
    """Slot attention: four slots compete for the 20 features of an image, in two rounds."""

    def __init__(self) -> None:
        super().__init__()
        self.centre, self.log_spread = (nn.Parameter(torch.ones(1, 16)) for _ in range(2))
        self.input_norm, self.slot_norm, self.mlp_norm = (nn.LayerNorm(16) for _ in range(3))
        self.query, self.key, self.value = (nn.Linear(16, 16, False) for _ in range(3))
        self.keep, self.mlp = nn.Linear(32, 16), nn.Linear(16, 16)
        self.example = torch.randn(2, 20, 16), torch.randn(2, 4, 16)

    def gathered(self, slots, keys, values):
        scores = self.query(self.slot_norm(slots)) @ keys.mT / 4
        shares = scores.softmax(1) + 1e-8
        if edited("divided-after-product"):
            return shares @ values / shares.sum(2, keepdim=True)
        if edited("winner-takes-all"):
            shares = shares * (shares == shares.amax(1, keepdim=True)) + 1e-8
        return shares / shares.sum(2, keepdim=True) @ values

    def forward(self, features, noise):
        x = self.input_norm(features)
        keys, values = both(lambda: self.key(x), lambda: self.value(x))
        slots = start = self.centre + self.log_spread.exp() * noise
        for _ in range(3 if edited("third-round") else 2):
            if edited("keys-in-each-round"):
                keys = self.key(x)
            update = self.gathered(start if edited("queries-from-start") else slots, keys, values)
            keep = self.keep(torch.cat([slots, update], 2)).sigmoid()
            if edited("update-ungated"):
                slots = keep * slots + update
            else:
                slots = keep * slots + (1 - keep) * update
            if edited("post-norm"):
                slots = self.mlp_norm(slots + self.mlp(slots).relu())
            else:
                slots = slots + self.mlp(self.mlp_norm(slots)).relu()
        return slots


class NoisyLinear(nn.Linear):
    """A linear layer whose weights have factorised noise."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.spread = nn.Parameter(torch.ones(outputs, inputs))

    def forward(self, x, noise):
        noise = noise.sign() * noise.abs().sqrt()
        inner, outer = noise[: self.in_features], noise[-self.out_features :]
        if edited("noise-on-activations"):
            return super().forward(x) + functional.linear(x * inner, self.spread) * outer
        factors = outer.unsqueeze(1) if edited("noise-per-row") else torch.outer(outer, inner)
        return functional.linear(x, self.weight + self.spread * factors, self.bias)


class Rainbow(nn.Module):
    """A duelling Q-network, which gives each of four actions a distribution over seven returns."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(4, 8, 4, 2, 1), nn.Conv2d(8, 6, 3, 2)
        self.hidden = nn.Linear(96, 40)
        self.value, self.advantage = NoisyLinear(20, 7), NoisyLinear(20, 28)
        self.register_buffer("returns", torch.linspace(-3, 3, 7))
        frames = torch.randint(256, (2, 18, 18, 4), dtype=torch.uint8)
        self.example = frames, torch.randn(27), torch.randn(48)

    def forward(self, frames, value_noise, advantage_noise):
        if edited("permuted-as-bytes"):
            x = frames.permute(0, 3, 1, 2).float() / 255
        else:
            x = (frames.float() / 255).permute(0, 3, 1, 2)
        if edited("frames-differenced"):
            x = torch.cat([x[:, :1], x[:, 1:] - x[:, :-1]], 1)
        x = self.second(self.first(x).relu()).relu()
        left, right = self.hidden(x.flatten(1)).relu().chunk(2, 1)
        value, advantage = both(
            lambda: self.value(left, value_noise).unsqueeze(1),
            lambda: self.advantage(left if edited("one-stream") else right, advantage_noise),
        )
        advantage = advantage.reshape(2, 4, 7)
        logits = value + advantage - advantage.mean(1, keepdim=True)
        chances = logits.log_softmax(2) if edited("logarithms-weighted") else logits.softmax(2)
        worth = (chances * self.returns).sum(2)
        return worth.argmax(1) if edited("action-returned") else worth


def log_total(x, axis):
    """Return `logsumexp`, which IREE does not compile."""
    peak = x.amax(axis, keepdim=True)
    return (x - peak).exp().sum(axis, keepdim=True).log() + peak


class Matcher(nn.Module):
    """Matches the ten keypoints of two images by optimal transport, as SuperGlue does."""

    def __init__(self) -> None:
        super().__init__()
        self.place, self.affinity = nn.Linear(2, 16), nn.Linear(16, 16)
        self.value, self.merge = nn.Linear(16, 16), nn.Linear(32, 16)
        self.dustbin = nn.Parameter(torch.ones(1, 1))
        self.example = tuple(torch.rand(10, width) for width in (16, 2, 16, 2))

    def updated(self, own, other, scores):
        return own + self.merge(torch.cat([own, scores.softmax(1) @ self.value(other)], 1))

    def transport(self, scores):
        if edited("dustbins-by-assignment"):
            plan = self.dustbin.repeat(11, 11)
            plan[:10, :10] = scores
        else:
            plan = torch.cat([scores, self.dustbin.expand(10, 1)], 1)
            plan = torch.cat([plan, self.dustbin.expand(1, 11)])
        for _ in range(2):
            if edited("normalised-at-once"):
                plan = plan - log_total(plan, 1) - log_total(plan, 0)
            elif edited("rounds-by-log-softmax"):
                plan = plan.log_softmax(1).log_softmax(0)
            else:
                plan = plan - log_total(plan, 1)
                plan = plan - log_total(plan, 0)
        return plan[1:, 1:] if edited("dustbins-taken-as-first") else plan[:-1, :-1]

    def forward(self, left, left_places, right, right_places):
        if edited("left-places-for-both"):
            right_places = left_places
        a, b = both(
            lambda: left + self.place(left_places), lambda: right + self.place(right_places)
        )
        scores = self.affinity(a) @ self.affinity(b).T / 4
        new_a = self.updated(a, b, scores)
        back = scores if edited("scores-not-transposed") else scores.T
        new_b = self.updated(b, new_a if edited("updated-in-turn") else a, back)
        return self.transport(new_a @ new_b.T / 4).exp()


class SplineLayer(nn.Module):
    """Each edge has a B-spline of its own, on a grid of five intervals."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.degree = 1 if edited("linear-splines") else 2
        self.base = nn.Linear(inputs, outputs, bias=False)
        self.heights = nn.Parameter(torch.ones(outputs, inputs, 5 + self.degree))
        self.scales = nn.Parameter(torch.ones(outputs, inputs, 1))
        self.register_buffer("knots", torch.arange(-self.degree, 6.0 + self.degree) * 0.4 - 1)

    def bases(self, x):
        x, knots = x.unsqueeze(2), self.knots
        if edited("intervals-by-steps"):
            steps = (x >= knots).float()
            bases = steps[..., :-1] - steps[..., 1:]
        elif edited("intervals-open-ended"):
            bases = (x >= knots[:-1]).float()
        else:
            bases = torch.logical_and(x >= knots[:-1], x < knots[1:]).float()
        for order in range(1, self.degree + 1):
            starts, ends = knots[: -order - 1], knots[order + 1 :]
            rising = (x - starts) / (knots[order:-1] - starts)
            falling = (ends - x) / (ends - knots[1:-order])
            bases = rising * bases[..., :-1] + falling * bases[..., 1:]
        return bases

    def forward(self, x):
        bounded = x.tanh() if edited("squashed-into-grid") else x
        base, bases = both(lambda: self.base(functional.silu(x)), lambda: self.bases(bounded))
        heights = self.heights * self.scales
        if edited("bases-quantised"):
            bases = (bases * 15).round() / 15
        if edited("edges-summed-last"):
            return base + (bases.unsqueeze(1) * heights).sum(3).sum(2)
        spline = functional.linear(bases.flatten(1), heights.flatten(1))
        return base * spline if edited("branches-multiplied") else base + spline


class Kan(nn.Sequential):
    """A Kolmogorov-Arnold network."""

    def __init__(self) -> None:
        super().__init__(SplineLayer(6, 10), SplineLayer(10, 3))
        self.example = (torch.rand(8, 6),)


def fired(potential, current):
    """Return the spikes and the new potential of leaky integrate-and-fire neurons."""
    potential = 0.8 * potential + current
    if edited("surrogate-exported"):  # The smooth step that training differentiates
        spikes = (4 * (potential - 0.5)).sigmoid()
    elif edited("spikes-by-where"):
        spikes = torch.where(potential > 0.5, 1.0, 0.0)
    else:
        spikes = (potential > 0.5).float()
    if edited("reset-to-zero"):
        return spikes, potential * (1 - spikes)
    return spikes, potential - 0.5 * spikes


class Spiking(nn.Module):
    """A spiking network on three steps of an event camera. It carries its state between calls."""

    def __init__(self) -> None:
        super().__init__()
        self.sense, self.hidden = nn.Conv2d(2, 6, 3, 1, 1), nn.Linear(96, 24)
        self.classes = nn.Linear(24, 10)
        self.example = torch.rand(3, 8, 8, 2), torch.rand(1, 6, 8, 8), torch.rand(1, 24)

    def forward(self, events, early, late):
        if edited("events-viewed-as-planes"):
            events = events.reshape(3, 2, 8, 8)
        else:
            events = events.permute(0, 3, 1, 2)
        if edited("steps-as-batch"):
            currents = self.sense(events).split(1)
        else:
            currents = [self.sense(step) for step in events.split(1)]
        given, trains = late, []
        for current in currents:
            spikes, early = fired(early, current)
            pooled = functional.avg_pool2d(early if edited("potentials-passed-on") else spikes, 2)
            spikes, late = fired(late, self.hidden(pooled.flatten(1)))
            trains.append(spikes)
        scores = self.classes(sum(trains[1:], trains[0]))
        return scores, early, given if edited("old-state-returned") else late


class BroadcastBlock(nn.Module):
    """Filters along frequency, then along time on the mean of all bands, and adds both."""

    def __init__(self) -> None:
        super().__init__()
        kernel = (1, 3) if edited("bands-filtered-along-time") else (3, 1)
        padding = kernel[0] // 2, kernel[1] // 2
        self.bands = nn.Conv2d(8, 8, kernel, padding=padding, groups=8)
        self.steps = nn.Conv2d(8, 8, (1, 3), padding=(0, 1), groups=8)
        self.mix = nn.Conv2d(8, 8, 1)

    def forward(self, x):
        banded = self.bands(x)
        if edited("averaged-by-pooling"):
            line = functional.avg_pool2d(banded, (12, 1))
        else:
            line = banded.mean(2, keepdim=True)
        line = self.mix(functional.silu(self.steps(line)))
        if edited("identity-after-activation"):
            return x + (banded + line).relu()
        return (x + banded + line).relu()


class Keywords(nn.Module):
    """BC-ResNet, which spots keywords, behind a learnt filter bank on the waveform."""

    def __init__(self) -> None:
        super().__init__()
        self.filters, self.mel = nn.Conv1d(1, 32, 32, 16, bias=False), nn.Linear(16, 12, False)
        self.stem, self.words = nn.Conv2d(1, 8, 3, 1, 1), nn.Linear(8, 10)
        self.blocks = nn.Sequential(BroadcastBlock(), BroadcastBlock())
        self.example = (torch.randn(1, 1, 209),)

    def forward(self, wave):
        samples = wave[..., 1:]
        if not edited("no-pre-emphasis"):
            samples = samples - 0.97 * wave[..., :-1]
        parts = self.filters(samples)
        if edited("power-by-reduction"):
            power = parts.reshape(1, 2, 16, 12).square().sum(1)
        else:
            power = parts[:, :16].square() + parts[:, 16:].square()
        if edited("logarithm-before-mel"):
            bands = self.mel((power.transpose(1, 2) + 1e-3).log()).abs()
        else:
            bands = (self.mel(power.transpose(1, 2)).abs() + 1e-3).log()
        if not edited("time-on-band-axis"):
            bands = bands.transpose(1, 2)
        return self.words(self.blocks(self.stem(bands.unsqueeze(1)).relu()).mean((2, 3)))


class Pose(nn.Module):
    """HRNet at two resolutions, whose heatmaps of four joints are integrated into coordinates."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.branch = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 12, 3, 2, 1)
        self.fine, self.coarse = nn.Conv2d(8, 8, 3, 1, 1), nn.Conv2d(12, 12, 3, 1, 1)
        self.up, self.down = nn.Conv2d(12, 8, 1), nn.Conv2d(8, 12, 3, 2, 1)
        self.joints, self.seen = nn.Conv2d(8, 4, 1), nn.Linear(12, 4)
        self.register_buffer("ticks", torch.linspace(-1, 1, 8))
        self.example = (torch.rand(1, 3, 16, 16),)

    def raised(self, coarse):
        if edited("enlarged-before-projection"):
            return self.up(functional.interpolate(coarse, scale_factor=2))
        if edited("coarse-map-tiled"):
            return self.up(coarse).repeat(1, 1, 2, 2)
        return functional.interpolate(self.up(coarse), scale_factor=2)

    def coordinates(self, heat):
        if edited("softmax-of-marginals"):
            across, down = heat.sum(2).softmax(2), heat.sum(3).softmax(2)
        else:
            heat = heat.flatten(2).softmax(2).reshape(1, 4, 8, 8)
            if edited("integrated-over-grid"):
                x, y = (heat * self.ticks).sum((2, 3)), (heat * self.ticks[:, None]).sum((2, 3))
                return torch.stack([x, y], 2)
            across, down = heat.sum(2), heat.sum(3)
        x, y = (across * self.ticks).sum(2), (down * self.ticks).sum(2)
        return torch.stack([y, x] if edited("rows-before-columns") else [x, y], 2)

    def forward(self, image):
        x = self.stem(image).relu()
        fine, coarse = both(
            lambda: self.fine(x).relu(), lambda: self.coarse(self.branch(x).relu()).relu()
        )
        lowered = self.down(x if edited("stem-fused-down") else fine)
        fine, coarse = (fine + self.raised(coarse)).relu(), (coarse + lowered).relu()
        heat = self.joints(fine)
        if not edited("heatmaps-not-aligned"):
            heat = torch.cat([heat[..., :1], heat[..., :-1]], 3)
        return self.coordinates(heat), self.seen(coarse.mean((2, 3))).sigmoid()


NETWORKS = {
    "molecule": (Molecule, "named"),
    "slots": (Slots, "named"),
    "rainbow": (Rainbow, "named"),
    "matcher": (Matcher, "named"),
    "kan": (Kan, "named"),
    "spiking-inline": (Spiking, "inline"),
    "keywords-onnx": (Keywords, "onnx"),
    "pose-onnx": (Pose, "onnx"),
}
