"""What a model is shown of the things that a cell displayed."""

from sandboxrun import RunResult
from sandboxrun.mcp.outcomes import fit_results


def fitted(*results, value=None):
    return fit_results(RunResult("Completed", "", value=value, results=results), 1000)


def test_each_format_is_text_and_an_image_is_named_by_its_place():
    results = [
        {"image/png": b"a"},
        {"application/json": [1], "image/gif": b"b"},
        {"text/plain": "2", "image/png": b"c"},
    ]
    assert fitted(*results, value="2") == (
        [{"image/png": "image 1"}, {"application/json": "[1]"}, {"image/png": "image 2"}],
        False,
    )


def test_a_format_that_does_not_fit_is_marked():
    large = "x" * 2000
    (table,), is_cut = fitted({"text/plain": "a  b", "text/html": large})
    assert (table, is_cut) == ({"text/plain": "a  b", "text/html": "[left out: too large]"}, False)
    # Here the plain text says nothing, so the other format is all that there is.
    (page,), is_cut = fitted({"text/plain": "<Markdown object>", "text/markdown": large})
    assert ("[cut: 2000 bytes in all]" in page["text/markdown"], len(page["text/markdown"]) < 1000, is_cut) == (
        True,
    ) * 3
