"""Formats rows of text as aligned columns."""

from orchestrator.views.formatting import sanitize_text


def format_table(rows: list[list[str]]) -> list[str]:
    """Return one line for each row. Control characters in a cell are escaped."""
    columns = [_pad_column(list(map(_escape_cell, column))) for column in zip(*rows, strict=True)]
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _escape_cell(cell: str) -> str:
    return cell if cell.isprintable() else sanitize_text(cell).replace("\n", "\\n")


def _pad_column(cells: list[str]) -> list[str]:
    widths = list(map(_measure_width, cells))
    column_width = max(widths)
    return [cell + " " * (column_width - width) for cell, width in zip(cells, widths, strict=True)]


def _measure_width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len  # Deferred: it is slow to import.

    return cell_len(cell)
