"""Makes matplotlib draw Chinese, Japanese and Korean text, whichever font the code chooses.

matplotlib falls back only along `font.family`, which every style and seaborn's themes replace. The image's Dockerfile
makes `matplotlib.font_manager` call this.
"""

import functools
from typing import Any

FONT = "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc"


def add_to(font_manager: Any) -> None:
    find_fonts = font_manager._find_fonts_by_props

    @functools.wraps(find_fonts)
    def with_fallback(self: object, prop: object, fontext: str = "ttf", *arguments: Any, **options: Any) -> list[str]:
        return [*find_fonts(self, prop, fontext, *arguments, **options), *([FONT] if fontext == "ttf" else [])]

    font_manager._find_fonts_by_props = with_fallback
