"""Colours that read on a light page and on a dark one."""

from pytest_npucov.graph.kinds import GROUPS
from pytest_npucov.manifest.rows import HOST, LOAD_TIME, NPU
from pytest_npucov.npu.events import TRANSFER

BLUE, ORANGE, GREEN, RED, GREY = "#4479b8", "#f28e2b", "#3f9d6b", "#e15759", "#8b93a1"
_PALETTE = (
    *(BLUE, ORANGE, "#59a14f", RED, "#edc948", "#b07aa1"),
    *("#76b7b2", "#ff9da7", "#9c755f", "#a0cbe8", "#8cd17d", "#79706e"),
)
GROUP_COLOURS = dict(zip(GROUPS, _PALETTE, strict=True)) | {TRANSFER: GREY}
PLACE_COLOURS = {NPU: GREEN, HOST: RED, LOAD_TIME: "#b07aa1"}


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
