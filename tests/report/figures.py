"""Holding the figures that a page shows against rows from SQL."""

import re

import numpy as np

_FIGURE = re.compile(r"(?<![\w.,])\d[\d,]*(?:\.\d+)?")
_NO_FIGURE = re.compile(r"top-[15]|95% confidence", re.IGNORECASE)


def not_in(rows, text, rounding=0.5001):
    """The figures in `text` that no number in `rows` rounds to, as it is or in percent. Signs are ignored."""
    known = np.abs([cell for row in rows for cell in row if isinstance(cell, int | float)])
    return [
        figure
        for figure in _FIGURE.findall(_NO_FIGURE.sub("", text))
        if abs(np.append(known, 100 * known) - float(figure.replace(",", ""))).min()
        > rounding * 10 ** -len(figure.partition(".")[2])
    ]
