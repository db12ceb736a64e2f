"""Blanks out what a late dump repeats of `stream`, since that would take longest to parse."""

import re

_HOST_STARTS = re.compile(r'\n  "?util\.(?:func|initializer)\b[^\n]*\{(?=\n)')
_HOST_ENDS = re.compile(r"\n  \}[^\n]*")
# Each is a whole statement that ends with its type, and has no dictionary of attributes.
_BINDINGS = re.compile(
    r"\n ++(?:%[\w:]++ = )?(?:"
    r"(?:hal\.interface\.binding\.subspan|util\.global private|tensor\.empty"
    r"|memref\.assume_alignment|iree_codegen\.(?:load_from|store_to)_buffer)[ (][^\n{]*+(?<=>)"
    r"|(?:hal\.interface\.constant\.load|util\.assume\.int|arith\.index_castui) [^\n{]* : [\w ,]++"
    r"|util\.assume\.int (?>\n ++%[^\n{]*+)++\n ++: [\w ,]++"
    r")(?=\n)"
)


def without_repeats(text: str) -> str:
    """Return a dump without the host's functions, its globals and what dispatches are passed.

    Every other line stays in its place. What is not laid out as MLIR prints it is left as it is.
    """
    if "hal.executable.variant" not in text:  # a module with nothing else would seem empty
        return text
    kept, at = [], 0
    while start := _HOST_STARTS.search(text, at):
        end = _HOST_ENDS.search(text, start.end())
        if end is None or "hal.executable.variant" in text[start.end() : end.start()]:
            break
        kept += [text[at : start.start()], "\n" * text.count("\n", start.start(), end.end())]
        at = end.end()
    return _BINDINGS.sub(lambda found: "\n" * found[0].count("\n"), "".join([*kept, text[at:]]))
