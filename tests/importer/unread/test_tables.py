"""The list of noise gives its reasons, and the manual shows all of it."""

import re

from pytest_npucov.importer.unread.tables import noise_list


def test_the_manual_shows_each_entry_of_the_list_with_its_reason(repository):
    page = (repository / "docs/attributes.md").read_text(encoding="utf-8")
    rows = page.partition("| What | Ops | Attributes | Why |\n")[2].splitlines()[1:]
    shown = []
    for row in rows:
        what, ops, names, why = (cell.strip() for cell in row.strip("|").split("|"))
        shown.append((what, re.findall("`(.*?)`", ops), re.findall("`(.*?)`", names), why))
    listed = [
        (e.what, e.ops.split(), e.names.split(), " ".join(e.reason.split())) for e in noise_list()
    ]
    assert shown == listed
    assert all(entry.reason for entry in noise_list())
