"""What the operator and the client agree on about the things that a cell displays."""

MAX_FIGURES = 20
MAX_RESULTS = 100
# The most MIME types of one result.
MAX_FORMATS = 8
PNG = "image/png"


def is_binary(mime_type: str) -> bool:
    return mime_type == "application/pdf" or (mime_type.startswith("image/") and mime_type != "image/svg+xml")


def display_hints(results_omitted: int, figures_too_large: int) -> list[str]:
    past_the_cap = (
        f"{results_omitted} more results were left out: a cell returns at most {MAX_RESULTS},"
        f" with at most {MAX_FIGURES} images."
    )
    too_large = f"{figures_too_large} of the images did not fit. Show fewer in one cell, or save them as files."
    return [hint for hint, count in ((past_the_cap, results_omitted), (too_large, figures_too_large)) if count]
