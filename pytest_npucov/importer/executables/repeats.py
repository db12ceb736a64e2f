"""Blanks out what a late dump repeats of `stream`, since that would take longest to parse."""

import re

_HOST_STARTS = re.compile(r'\n  "?util\.(?:func|initializer)\b[^\n]*\{(?=\n)')
_HOST_ENDS = re.compile(r"\n  \}[^\n]*")
# Each is a whole statement on one line, with a type of its own and no dictionary of attributes.
_BINDINGS = re.compile(
    r"\n ++(?:%\w++ = )?(?:hal\.interface\.binding\.subspan|util\.global private"
    r"|iree_codegen\.(?:load_from|store_to)_buffer) [^\n{]*+(?<=>)(?=\n)"
)


def without_repeats(text: str) -> str:
    """Return a dump without the host's functions, its globals and the bindings of dispatches.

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
    return _BINDINGS.sub("\n", "".join([*kept, text[at:]]))
