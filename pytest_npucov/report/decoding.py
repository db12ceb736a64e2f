"""The table of language models and the notes on expanded weights, for every kind of report."""

from collections.abc import Iterator

from pytest_npucov.manifest.targets import TargetData
from pytest_npucov.npu.expansions import Expansion
from pytest_npucov.support.figures import UNKNOWN, counted, milliseconds, number, scaled

TITLE = "Language models, simulated"
HEADERS = (
    "model",
    "target",
    "tokens/s",
    "first token",
    "KV cache",
    "fits",
    "prefill bound",
    "decode bound",
)
ALIGN = "llrrrlll"


def decoding_cells(target: TargetData) -> tuple[str, ...]:
    """Return the cells that follow a model and its target, or none if it is no language model.

    With uncosted kernels a speed is only an upper bound, and a verdict has a question mark.
    """
    found, unknown = target.decoding, target.profile.uncosted_count
    if found is None:
        return ()
    doubt = "?" if unknown else ""
    speed, cache = found.tokens_per_second, found.kv_cache_bytes
    of_decode = (
        f"<{number(speed)}" if unknown and speed else number(speed),
        UNKNOWN if cache is None else scaled(cache, "B") + doubt,
        found.decode_bound + doubt if found.decode_bound else UNKNOWN,
    )
    of_prefill = (
        milliseconds(found.first_token_ms, unknown),
        found.prefill_bound + doubt if found.prefill_bound else UNKNOWN,
    )
    tokens, size, decode = of_decode if found.decode else "---"
    first_token, prefill = of_prefill if found.prefill else "--"
    fits = f"yes{doubt}" if found.fits_in_memory else "no"
    return tokens, first_token, size, fits, prefill, decode


def expansion_notes(name: str, target: TargetData) -> Iterator[str]:
    """Yield what the compiler expands, and the cost. A decode step speaks for its prefill."""
    decode = target.decoding.decode if target.decoding else None
    is_alone = len({each.entry for each in target.expansions}) == 1 and not target.decoding
    for load_time in (True, False):
        alike = [each for each in target.expansions if each.load_time == load_time]
        for each in [each for each in alike if each.entry == decode] or alike:
            yield _expansion_note(each, "call" if is_alone else f"call of {each.entry}", name)


def _expansion_note(found: Expansion, call: str, target: str) -> str:
    when = "at load time" if found.load_time else "in each call"
    sizes = f"{scaled(found.stored_bytes, 'B')} to {scaled(found.expanded_bytes, 'B')}"
    copies = ", with a copy for each entry point" if found.own_copy else ""
    cost = (
        f"The simulated time that this costs on {target} is unknown."
        if found.extra_ms is None
        else f"Against reading them as stored, each {call} takes a simulated "
        f"{milliseconds(found.extra_ms)} more on {target}."
    )
    weights = counted(found.weights, "quantised weight")
    return f"The compiler expands {weights} {when}, from {sizes}{copies}. {cost}"
