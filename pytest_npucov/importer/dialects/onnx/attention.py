"""ONNX's attention and rotary embeddings, with ONNX Runtime's own.

These ops take tables and caches of which a call uses only some rows, so only those rows count.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm
from pytest_npucov.importer.dialects.onnx.attributes import (
    count,
    has,
    number,
    numbers,
    present,
    ranked,
    word,
)
from pytest_npucov.importer.op_table import Ops, seen_as
from pytest_npucov.importer.toolkit import computing, effects, gemms
from pytest_npucov.importer.toolkit.facts import Facts, Unknown, refined
from pytest_npucov.importer.toolkit.site import Effect, Site

_AT_RUN_TIME = "how much of its cache is used is only known at run time"
_ROTATION = ("mul", "mul", "add")


@dataclass(frozen=True)
class _Attention:
    """The rule of one attention op, from the positions of its optional operands."""

    past: int
    """The cached keys. The cached values come next."""
    masks: Sequence[int]
    causal: str
    """The attribute that makes it causal."""
    is_causal_by_default: bool = False
    past_length: int | None = None
    total_length: int | None = None
    """With either length, the cache may be a buffer that has room for more."""
    rotary_tables: Sequence[int] = ()
    bias: int | None = None
    """What is added to the new queries, keys and values."""

    def __call__(self, site: Site) -> Effect:
        (batch, heads, queries, depth), (_, shared, fresh, value_size) = _by_heads(site)
        keys, held = self._lengths(site, fresh)
        is_in_place = held + fresh != keys
        used = _rows(site, self.rotary_tables, batch * queries)
        if is_in_place:
            for at in present(site, self.past, self.past + 1):
                used[at] = (batch, shared, max(keys - fresh, 0), site.shape(at)[-1])

        split = batch, heads, queries, value_size
        result = split if len(site.shape(0)) == 4 else (batch, queries, heads * value_size)
        pairs = list(zip(site.results[1:3], (depth, value_size), strict=False))
        length = held if is_in_place else keys
        caches = [t and refined(t, (batch, shared, length, size)) for t, size in pairs]
        written = [t and t.with_shape((batch, shared, fresh, size)) for t, size in pairs]
        outputs = [refined(site.result, result), *filter(None, written if is_in_place else caches)]
        scores = Gemm(batch * heads, queries, keys, depth)
        effect = gemms.attention(seen_as(site, used), site.tensors, scores, value_size, outputs)
        if site.real("torch.onnx.softcap", "softcap"):
            effect = effects.with_steps(
                effect, ["div", "tanh", "mul"], batch * heads * queries * keys
            )
        vectors = batch * (heads * queries + shared * fresh)
        if self.bias in site.tensors:
            values = batch * shared * fresh * value_size
            effect = effects.with_steps(effect, ["add"], vectors * depth + values)
        effect = self._with_rotation(site, effect, vectors, depth)
        results = (effect.results[0], *map(Facts, caches), *map(Facts, site.results[3:]))
        return effects.with_traits(replace(effect, results=results), self.traits(site))

    def traits(self, site: Site) -> Traits:
        causal = bool(number(site, self.causal, self.is_causal_by_default))
        return Traits(mask=bool(present(site, *self.masks)), causal=causal)

    def _with_rotation(self, site: Site, effect: Effect, vectors: int, depth: int) -> Effect:
        """Add the rotary embedding of the new queries and keys. It may leave part of each alone."""
        if not number(site, "do_rotary", 0):
            return effect
        turned = number(site, "rotary_embedding_dim", 0) or depth
        if tables := present(site, *self.rotary_tables):
            turned = 2 * site.shape(tables[0])[-1]  # each angle turns a pair
        return effects.with_steps(effect, _ROTATION, vectors * min(turned, depth))

    def _lengths(self, site: Site, fresh: int) -> tuple[int, int]:
        """Return how many keys are attended to, and how many rows the cache holds."""
        has_past = self.past in site.tensors
        held = ranked(site, self.past, 4, 5)[-2] if has_past else 0
        for at in present(site, self.past_length, self.total_length):
            length = site.integer(at)
            if length is not None:
                if at == self.past_length:
                    length += fresh
                return length, held
            if held:
                raise Unknown(_AT_RUN_TIME)
        return held + fresh, held

    def projecting(self, site: Site) -> Effect:
        """The rule of ONNX Runtime's older ops, which also project their input to Q, K and V."""
        (batch, length, width), heads = ranked(site, 0, 3), count(site, "num_heads", 1)
        sizes = numbers(site, "qkv_hidden_sizes") or (ranked(site, 1, 2)[1] // 3,) * 3
        keys, held = self._lengths(site, length)
        if held + length != keys and self.past in site.tensors:
            *leading, _, depth = site.shape(self.past)
            site = seen_as(site, {self.past: (*leading, keys - length, depth)})
        scores = Gemm(batch * heads, length, keys, sizes[0] // heads)
        outputs = [refined(site.result, (batch, length, sizes[-1]))]
        cache = next(iter(site.results[1:]), None)
        if cache:  # the keys and the values, of which a shared buffer gets only the new ones
            rows = keys if held + length == keys else length
            outputs.append(cache.with_shape((2, batch, heads, rows, scores.k)))
        effect = gemms.attention(site, site.tensors, scores, sizes[-1] // heads, outputs)
        if cache:
            whole = refined(cache, (2, batch, heads, max(keys, held), scores.k))
            effect = replace(effect, results=(effect.results[0], Facts(whole)))
        if 2 in site.tensors:
            effect = effects.with_steps(effect, ["add"], batch * length * sum(sizes))
        effect = self._with_rotation(site, effect, 2 * batch * heads * length, scores.k)
        effect = gemms.with_more(effect, [Gemm(1, batch * length, sum(sizes), width)])
        return effects.with_traits(effect, self.traits(site))


def _by_heads(site: Site) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return batch, heads, length and depth of the queries and of the values, however packed."""
    heads = count(site, "q_num_heads" if has(site, "q_num_heads") else "num_heads", 1)
    shared = count(site, "kv_num_heads", heads)

    def split(at: int, own: int, among: int) -> tuple[int, ...]:
        shape = ranked(site, at, 3, 4, 5)
        if len(shape) == 5:  # batch, length, heads, the packed tensors, depth
            return shape[0], shape[2], shape[1], shape[4]
        return shape if len(shape) == 4 else (shape[0], own, shape[1], shape[2] // among)

    if 1 not in site.tensors:  # Q, K and V lie side by side
        return split(0, heads, heads + 2 * shared), split(0, shared, heads + 2 * shared)
    return split(0, heads, heads), split(2 if 2 in site.tensors else 1, shared, shared)


def _rows(site: Site, tables: Sequence[int], most: int) -> dict[int, tuple[int, ...]]:
    """Return the shapes of tables with a row for each position, of which `most` rows are read."""
    shapes = {at: site.shape(at) for at in present(site, *tables)}
    return {at: (min(s[0], most), s[1]) for at, s in shapes.items() if len(s) == 2}


def _rotary(site: Site) -> Effect:
    """ONNX has the positions after the tables of cosines and sines, and ONNX Runtime before."""
    shape = ranked(site, 0, 3, 4)
    operands = (0, 1, 2, 3) if site.tensor(1).is_float else (0, 2, 3, 1)
    site = seen_as(site, _rows(site, operands[1:3], shape[0] * shape[-2]))
    text, outputs = "a * move(b) + move(a) * move(c)", [refined(site.result, shape)]
    effect = computing.computed(site, "rope", text, operands, outputs)
    turned = number(site, "rotary_embedding_dim", 0)
    if not (turned and effect.work):
        return effect
    # The rest of each head passes through.
    heads = shape[1] if len(shape) == 4 else count(site, "num_heads")
    runs = shape[0] * shape[-2] * heads * turned
    formula = tuple(step._replace(runs=min(step.runs, runs)) for step in effect.work.formula)
    return replace(effect, work=replace(effect.work, formula=formula))


def _linear_attention(site: Site) -> Effect:
    """Each token adds an outer product to each head's state, and reads the state with its query.

    The delta rule reads the state once more, with the key.
    """
    batch, length, width = ranked(site, 0, 3)
    heads, shared = count(site, "q_num_heads"), count(site, "kv_num_heads")
    states = number(site, "v_num_heads", 0) or shared
    reading = max(heads, states)
    depth, size = width // heads, ranked(site, 2, 3)[2] // states
    tokens = batch * length
    products = [Gemm(tokens * reading, 1, size, depth), Gemm(tokens * states, depth, size, 1)]
    if "delta" in (word(site, "update_rule") or "gated_delta"):
        products.append(Gemm(tokens * states, 1, size, depth))
    made: Mapping[int, Sequence[int]] = {
        0: (batch, length, reading * size),
        1: (batch, states, depth, size),
        2: (batch, length, states, depth, size),
    }
    outputs = [refined(t, made.get(at)) for at, t in enumerate(site.results) if t]
    effect = effects.kernel(site, "recurrent", site.tensors, outputs, gemms=products)
    return effects.with_traits(effect, Traits(variant=word(site, "update_rule") or "gated_delta"))


def _standard_or_projecting(site: Site) -> Effect:
    """ONNX and ONNX Runtime each have an `Attention`. Only the latter's has `num_heads`."""
    return _PROJECTING.projecting(site) if has(site, "num_heads") else _STANDARD(site)


_STANDARD = _Attention(4, (3, 6), "is_causal")
_PROJECTING = _Attention(4, (3, 5), "unidirectional", past_length=6)

OPS = Ops()
OPS.add(
    "attention",
    Attention=_standard_or_projecting,
    DecoderMaskedSelfAttention=_PROJECTING.projecting,
    QAttention=_Attention(8, (5,), "unidirectional").projecting,
    MultiHeadAttention=_Attention(6, (4, 5), "unidirectional", past_length=8, bias=3),
    DecoderMaskedMultiHeadAttention=_Attention(5, (3, 4), "unidirectional", past_length=7, bias=10),
    GroupQueryAttention=_Attention(3, (10,), "causal", True, total_length=6, rotary_tables=(7, 8)),
)
OPS.add("recurrent", LinearAttention=_linear_attention)
OPS.add("rope", RotaryEmbedding=_rotary, MRotaryEmbedding=_rotary)
