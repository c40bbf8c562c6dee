"""A console for text that users wrote, such as file names, which must not be able to steer a terminal."""

import re
from collections.abc import Iterable
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but the tab and the newline


def printable(text: str, encoding: str = "utf-8") -> str:
    r"""Control characters, and those that the encoding lacks, are written out: ESC becomes \x1b."""
    text = _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text.replace("\r\n", "\n"))
    return text.encode(encoding, "backslashreplace").decode(encoding)


class PlainConsole(Console):
    """It reads no markup, and whatever it prints is `printable`. Styles and live displays work as usual."""

    def __init__(self, **options: Any) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        # Strings are escaped before they are measured, so that columns stay aligned.
        return super().render_str(printable(text, self.encoding), **options)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        encoding = self.encoding
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(printable(segment.text, encoding), segment.style)


out = PlainConsole(soft_wrap=True)  # so that a path or a command is never broken over two lines
err = PlainConsole(stderr=True, soft_wrap=True)
