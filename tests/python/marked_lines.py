"""Finds the lines of a test's kernel that a report must name."""


def marked_line(source, mark):
    lines = source.read_text().splitlines()
    (number,) = (i for i, line in enumerate(lines, 1) if line.endswith(f"// Line: {mark}"))
    return f"{source.name}:{number}"
