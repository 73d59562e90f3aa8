import io

import pytest
import torch

from kitlib import passes, show
from kitlib.show import cells, picture


def texts(drawn):
    drawn.save(io.BytesIO())
    return [text.get_text() for axes in drawn.figure.axes for text in axes.texts]


def compared(expected, actual):
    return show.tensors({"expected": expected, "actual": actual}, reference="expected")


def test_wrong_values_are_marked_by_more_than_colour():
    drawn = compared([1.0, float("nan"), 3.0], [1.0, float("nan"), 4.0])
    assert drawn.caption == "actual: 1 of 3 values is wrong, at position 2."
    assert texts(drawn).count(picture.CROSS) == 1


@pytest.mark.parametrize(
    ("expected", "actual", "caption"),
    [
        (torch.ones(2), torch.ones(1, 2), "float32[1, 2] 1 1 instead of float32[2] 1 1."),
        (torch.ones(1), torch.ones(1).long(), "int64[1] 1 instead of float32[1] 1."),
        (torch.ones(0), torch.ones(0), "all 0 values are right."),
        (torch.ones(2, 0), torch.ones(0, 2), "float32[0, 2]  instead of float32[2, 0] ."),
        (torch.tensor(1), torch.tensor(2), "the value is wrong."),
        (torch.ones(2, 2, 2).bfloat16(), torch.ones(2, 2, 2).bfloat16(), "all 8 values are right."),
    ],
)
def test_any_shape_and_dtype_can_be_drawn(expected, actual, caption):
    drawn = compared(expected, actual)
    assert "actual" in texts(drawn)
    assert drawn.caption == f"actual: {caption}"


def test_a_huge_tensor_is_cut_to_its_first_wrong_value():
    expected = torch.zeros(2000, 2000)
    actual = expected.clone()
    actual[1500, 700] = 77
    drawn = compared(expected, actual)
    assert "77" in texts(drawn)
    assert len(texts(drawn)) < 2 * cells.MAX_ROWS * cells.MAX_COLUMNS + 5
    assert "Only a part is drawn, from row 1496 and column 688." in drawn.caption


def test_a_huge_graph_is_counted():
    def long(x):
        for _ in range(200):
            x = x.sin()
        return x

    drawn = show.graphs({"long": passes.trace(long, torch.ones(1))})
    assert texts(drawn) == []
    assert drawn.caption.startswith("long: 200 operators")


def test_a_graph_shows_its_pieces_in_the_order_that_they_are_read():
    graph = passes.trace(lambda x: torch.cat([x, *x.split([1, 1])[::-1]]), torch.ones(2))
    drawn = show.graphs({"g": graph}, mark=["cat"])
    across = {text.get_text(): text.get_position()[0] for text in drawn.figure.axes[0].texts}
    assert across["piece 1"] < across["piece 0"]
    assert f"{picture.CROSS} cat" in texts(drawn)


def test_a_timeline_marks_what_was_not_tested():
    drawn = show.timeline({"1": "ok", "3": "mismatch"}, ["1", "2", "3"])
    legend = [text.get_text() for text in drawn.figure.axes[0].get_legend().texts]
    assert (legend, drawn.caption) == (["ok", "mismatch", "untested"], "ok: 1\nmismatch: 3")


def test_users_text_stays_text():
    assert r"\$\frac\$" in texts(show.tensors({r"$\frac$": [1]}))
    html = show.Panels({"<i>": "<script>" + "x" * 10**6})._repr_html_()
    assert "<script>" not in html
    assert "<i>" not in html
    assert len(html) < 10_000
    assert "<b>" not in show.source("<b>", "text")._repr_html_()


def test_a_long_caption_breaks_between_words(capsys):
    drawn = show.timeline({f"1.{minor}.0": "ok" for minor in range(40)})
    drawn._ipython_display_()
    _, *lines = capsys.readouterr().out.splitlines()
    assert len(lines) > 1
    assert " ".join(lines) == drawn.caption


def test_a_table_of_nothing_is_refused():
    with pytest.raises(ValueError, match="no rows"):
        show.table({}, reference="wanted")


def test_the_drawing_of_a_split_and_a_cat_says_what_each_side_gives():
    caption = show.pieces([1, 2], [1, 0]).caption
    assert caption == "The graph gives [1, 2, 0]. After the rule, it gives [0, 1, 2]."


def test_the_drawing_of_a_storage_says_which_places_a_view_reads():
    x = 100 + torch.arange(6).view(2, 3)
    assert show.storage({"x.T[1:]": x.T[1:]}).caption.endswith("offset 1, reads [[1, 4], [2, 5]]")
    with pytest.raises(ValueError, match="too long to draw"):
        show.storage({"x": torch.ones(100)})


def test_a_byte_that_is_not_zero_is_a_nan_as_a_mask():
    assert show.lane(7).caption.endswith("Loaded as a mask, the byte 7 is the float NaN.")
    assert "NaN" not in show.lane(0).caption


def test_a_flow_chart_lists_its_paths():
    picture = show.flow({"a call": [["in", "left: a note", "out"], ["in", "out"]]}, mark=["left"])
    assert picture.caption == "a call:\n  in > left > out\n  in > out"
    assert picture.png()
