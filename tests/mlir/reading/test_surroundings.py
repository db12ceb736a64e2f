from pathlib import Path

import pytest

IR = ["module {", "  func.func @f(%error: i1) {", "    a.b %error", "    return", "  }", "}"]
MESSAGES = {
    "a source line": "in put.mlir:3:9: warning: unused\n  %0 = arith.addi %a, %a : i32\n       ^",
    "no source line": "<unknown>:0: remark: tiled",
    "a tool": "iree-compile: warning: flag is deprecated",
    "capitals": "WARNING:absl:no GPU",
    "a location": 'loc("conv"("net.py":3:1)): warning: slow',
    "python": "lib/copyreg.py:105: FutureWarning: deprecated\n  return cls.__new__(cls, *args)",
    "a quoted op": 'm.mlir:2:7: note: see current operation: %0 = "a.b"() : () -> i1',
    "a quoted op with regions": 'm.mlir:2:7: note: see current operation: \n"a.b"() ({\n  "a.c"() : () -> ()\n}, {\n}) : () -> ()',
    "colours": "\x1b[1m<stdin>:3:2: \x1b[0m\x1b[0;1;30mnote: \x1b[0m\x1b[1mregion branch point\n\x1b[0m scf.yield %a }\n\x1b[0;1;32m ^\x1b[0m",
    "a page of prose": (Path(__file__).parent / "data/cpu_warning.txt").read_text().rstrip(),
}  # fmt: skip
MESSAGES["prose without a source line"] = MESSAGES["a page of prose"].rsplit("\n", 2)[0]


@pytest.mark.parametrize("at", [0, 2, len(IR)], ids=["before", "inside", "after"])
@pytest.mark.parametrize("message", MESSAGES.values(), ids=MESSAGES)
def test_messages_of_the_compiler_are_skipped(ops, message, at):
    text = "\n".join([*IR[:at], message, *IR[at:]])
    found = {op.name: op.line for op in ops(text)}
    assert list(found) == ["builtin.module", "func.func", "a.b", "func.return"]
    assert text.split("\n")[found["a.b"] - 1] == "    a.b %error"


@pytest.mark.parametrize(
    "line",
    [
        "a.b(%error: i1)",
        'a.b "m.mlir:1:1: error: x"',
        "a.b // m.mlir:1:1: note: x",
        "a.b @note: i1",
    ],
)
def test_an_op_that_mentions_an_error_is_no_message(names, line):
    assert names(f"{line}\na.c") == "a.b a.c"


def test_a_message_does_not_take_the_bare_op_after_it(names):
    assert names("n.f {\n  n.a %x\nwarning: slow\n  sync\n}") == "n.f n.a n.sync"


def test_one_dump_of_a_pass_is_read_but_a_log_is_sent_on(names, refusal):
    dump = "// -----// IR Dump After CSE (cse) //----- //\na.b\n"
    assert names(dump) == "a.b"
    assert "npucov passes m.mlir" in refusal(dump * 2).remedy
