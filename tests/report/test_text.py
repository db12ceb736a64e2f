from pytest_npucov.report.text import outermost, table, wrapped


def test_a_figure_stays_on_one_line_with_its_unit():
    lead = "x" * 94
    assert wrapped(f"{lead} 14.3 kB and 2 Bytes") == [lead, "    14.3 kB and 2 Bytes"]
    assert wrapped(f"{lead} 14.3 Bytes") == [f"{lead} 14.3", "    Bytes"]


def test_a_layer_inside_a_listed_one_is_left_out_but_blocks_stay():
    listed = [
        "",
        "net",
        "net.norm",
        "net.blocks.{0,1}",
        "net.blocks.{0,1}.mlp",
        "net.blocks.{0..2}.ln",
    ]
    assert outermost(listed) == ["", "net", "net.blocks.{0,1}", "net.blocks.{0..2}.ln"]
    assert outermost(["b.1", "b.1.mlp", "b.1.mlp.up", "b.1.mlp.down"]) == ["b.1", "b.1.mlp"]


def test_a_table_that_wraps_loses_no_word():
    label = " ".join(f"word{number}" for number in range(30))
    lines = table(("what", "old"), [(label, 1)], "lr", wraps=True).splitlines()
    assert [word for line in lines[2:] for word in line.split() if word != "1"] == label.split()
    assert max(map(len, lines)) <= 100
