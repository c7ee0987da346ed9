"""Collects what a cell displays, as bundles of MIME types."""

from __future__ import annotations

import io

from sandboxrun_kernel import execution
from sandboxrun_kernel.imports import without_working_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Bundle = dict[str, Any]

MAX_RESULTS, MAX_FIGURES, MAX_FORMATS = 100, 20, 8
MAX_TEXT_CHARACTERS = 16_000
# No image is shrunk to fewer bytes, as it would be of no use.
LEAST_IMAGE_BYTES = 8192
TEXT, PNG, JPEG = "text/plain", "image/png", "image/jpeg"
BINARY_TYPES = (PNG, JPEG, "image/gif", "image/webp", "application/pdf")
METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "application/json": "_repr_json_",
    PNG: "_repr_png_",
    JPEG: "_repr_jpeg_",
}
# What the running cell has displayed. None outside a cell.
current: Collected | None = None


def _cut(text: str) -> str:
    if len(text) <= MAX_TEXT_CHARACTERS:
        return text
    return f"{text[:MAX_TEXT_CHARACTERS]}\n[cut: {len(text)} characters in all]"


def _formats_by_methods(value: object) -> Bundle:
    """Asks an object for its rich formats, as IPython does."""
    from sandboxrun_kernel import figures

    if figures.is_figure(value):
        return {PNG: figures.render(value)}
    bundle: Bundle = {}
    for mime_type, method in {"": "_repr_mimebundle_", **METHODS}.items():
        # Looking at the type leaves out classes, and objects that answer to any name.
        if mime_type in bundle or not hasattr(type(value), method):
            continue
        try:
            content = getattr(value, method)(**({} if mime_type else {"include": None, "exclude": None}))
        except NotImplementedError:
            continue
        except Exception as error:
            execution.report(error)
            continue
        content = content[0] if isinstance(content, tuple) else content
        bundle.update({mime_type: content} if mime_type else content or {})
    return bundle


# The shell replaces this with IPython's formatter.
rich_formats: Callable[[object], Bundle] = _formats_by_methods


def display(*values: Any, raw: bool = False, **_: object) -> None:
    """`display`, until IPython brings its own."""
    for value in values:
        publish(value if raw else {TEXT: repr(value), **(rich_formats(value) if current else {})})


def publish(bundle: Bundle, display_id: object = None, *, update: bool = False) -> None:
    if current:
        current.add(bundle, display_id, update=update)
    elif TEXT in bundle:
        print(bundle[TEXT])


def _as_bytes(mime_type: str, content: object) -> bytes:
    if isinstance(content, bytes):
        return content
    if not isinstance(content, str):
        with without_working_folder():
            import json
        return json.dumps(content, default=str).encode()
    if mime_type in BINARY_TYPES:
        import binascii

        return binascii.a2b_base64(content)
    return (_cut(content) if mime_type == TEXT else content).encode(errors="replace")


def _as_png(data: bytes, most_bytes: int | None = None) -> bytes | None:
    """Converts an image, with fewer colours and then fewer pixels until it fits. None if Pillow cannot."""
    try:
        with without_working_folder():
            from PIL import Image  # type: ignore[import-not-found,unused-ignore]

            original = Image.open(io.BytesIO(data)).convert("RGBA" if most_bytes else "RGB")
    except Exception:
        return None
    original.thumbnail((2000, 2000))
    image = original
    while True:
        (image.quantize() if most_bytes else image).save(saved := io.BytesIO(), "png")
        if not most_bytes or saved.tell() <= most_bytes or max(image.size) == 1:
            return saved.getvalue()
        scale = 0.9 * (most_bytes / saved.tell()) ** 0.5
        image = original.resize((max(1, int(image.width * scale)), max(1, int(image.height * scale))))


class Collected:
    def __init__(self) -> None:
        self._value = b""
        self._bundles: list[dict[str, bytes]] = []
        self._places: dict[object, int] = {}
        self.omitted, self._clears_next, self.is_detailed = 0, False, False

    @property
    def takes_images(self) -> bool:
        has_room = len(self._bundles) < MAX_RESULTS and sum(PNG in each for each in self._bundles) < MAX_FIGURES
        return has_room or self._clears_next

    def clear(self, *, wait: bool = False) -> None:
        """With `wait`, what is displayed stays until something takes its place."""
        self._clears_next = wait
        if not wait:
            self._bundles, self._places, self.omitted = [], {}, 0

    def show_value(self, value: object) -> None:
        from sandboxrun_kernel import figures

        text = repr(value)
        self._value = _cut(text).encode(errors="replace")
        if not figures.is_shown(value):
            self.add({TEXT: text, **self.details_of(value, is_value=True), **rich_formats(value)})

    def details_of(self, value: object, *, is_value: bool = False) -> dict[str, bytes]:
        if not self.is_detailed:
            return {}
        from sandboxrun_kernel import details

        mark = {details.VALUE: b"text" if isinstance(value, str) else b"other"} if is_value else {}
        return {**mark, **details.formats_of(value)}

    def put_first(self, bundle: dict[str, bytes]) -> None:
        self.omitted += len(self._bundles) == MAX_RESULTS
        self._bundles = [bundle, *self._bundles[: MAX_RESULTS - 1]]

    def add(self, bundle: Bundle, display_id: object = None, *, update: bool = False) -> None:
        if self._clears_next:
            self.clear()
        place = self._places.get(display_id) if update else None
        has_image = bundle.get(PNG) is not None or bundle.get(JPEG) is not None
        if place is None and not (self.takes_images if has_image else len(self._bundles) < MAX_RESULTS):
            self.omitted += 1
            return
        kept = {name: _as_bytes(name, content) for name, content in bundle.items() if content is not None}
        # Every image becomes a figure, which is a PNG.
        if JPEG in kept and (png := kept.get(PNG) or _as_png(kept[JPEG])):
            kept[PNG] = png
            del kept[JPEG]
        if place is not None:
            self._bundles[place] = kept
            return
        if display_id is not None:
            self._places[display_id] = len(self._bundles)
        self._bundles.append(kept)

    def shrink_images(self, room: int) -> None:
        """If the images do not all fit, the large ones share what the small ones leave. Some room stays for text."""
        left = room * 7 // 8
        images = sorted((each for each in self._bundles if PNG in each), key=lambda each: len(each[PNG]))
        for index, bundle in enumerate(images):
            share = left // (len(images) - index)
            if len(bundle[PNG]) > share >= LEAST_IMAGE_BYTES:
                bundle[PNG] = _as_png(bundle[PNG], share) or bundle[PNG]
            left -= len(bundle[PNG]) if len(bundle[PNG]) <= left else 0

    def encode(self, room: int) -> bytes:
        """The end of a reply, as ../reply.go reads it. Content that cannot fit is not sent."""
        parts = []
        for index, bundle in enumerate(self._bundles):
            for name, content in list(bundle.items())[:MAX_FORMATS]:
                sent = content if len(content) <= room else b""
                label = "".join(name.split())[:100].encode(errors="replace") or b"-"
                parts.append(b"%d %s %d %d\n" % (index, label, len(content), len(sent)) + sent)
        return b"".join([b"%d %d %d\n" % (self.omitted, len(self._value), len(parts)), self._value, *parts])
