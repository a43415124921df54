import io

import pytest

from highdraw.files import Column, FileError, Options, Table


def read(content, columns, /, max_rows=None, **options):
    """Each row as (line, value, value, ...), for the columns that the file has."""
    source = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return rows(Table(source, columns, Options(**options), max_rows=max_rows))


def rows(table):
    return [row for chunk in table for row in zip(chunk.lines, *chunk.values.values(), strict=True)]


def read_cells(kind, *cells, **options):
    content = "x\n" + "".join(f'"{cell}"\n' for cell in cells)
    return [value for _, value in read(content, [Column("x", kind)], **options)]


def refusal(reader, *args, **options):
    with pytest.raises(FileError) as caught:
        reader(*args, **options)
    return str(caught.value)
