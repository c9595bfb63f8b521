"""Finds the lines that a report or an error should name."""

import inspect


def line_of(function, comment):
    """The file and number of the function's line that ends with this comment."""
    lines, first = inspect.getsourcelines(function)
    [offset] = [n for n, line in enumerate(lines) if line.endswith(f"# {comment}\n")]
    return f"{inspect.getfile(function)}:{first + offset}"
