"""Reading the tables that people really have, and writing CSV that is safe to open.

>>> import io
>>> source = io.BytesIO(b"Orders\\r\\nE-mail;Total\\r\\nann@example.com;1.234,50\\r\\n")
>>> columns = [Column("visitor", "id"), Column("value", "number")]
>>> for chunk in Table(source, columns, Options(columns="visitor:E-mail,value:Total")):
...     print(chunk.lines, chunk["visitor"], chunk["value"])
[3] ['ann@example.com'] [1234.5]
"""

from .columns import OBSERVATION_COLUMNS, REWARD_COLUMNS, Column
from .errors import FileError
from .opening import open_as_csv, open_table
from .options import Options
from .table import Chunk, Table
from .times import Moment
from .writer import format_rows

__all__ = [
    "OBSERVATION_COLUMNS",
    "REWARD_COLUMNS",
    "Chunk",
    "Column",
    "FileError",
    "Moment",
    "Options",
    "Table",
    "format_rows",
    "open_as_csv",
    "open_table",
]
