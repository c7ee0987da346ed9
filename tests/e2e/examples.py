import re

from dev.paths import ROOT


def example(page, language="python", index=0):
    """A code block of a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.M | re.S)[index]
