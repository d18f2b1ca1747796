"""A path that the user gave, as the layouts look at it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hearabouts.data.formats.columns import Named
from hearabouts.data.formats.sheets import Sheet, read_sheet


@dataclass(frozen=True)
class Source:
    path: Path
    named: Named  # the columns that the user chose

    @cached_property
    def sheet(self) -> Sheet:
        """The file as a table."""
        return self.read(self.path)

    def read(self, table: Path) -> Sheet:
        return read_sheet(table, self.named.values())

    def table(self, *places: str, having: tuple[str, ...] = ()) -> Sheet | None:
        """The table itself, or the first at one of the `places` in a folder, if it has certain headings."""
        if self.path.is_dir():
            sheets = (self.read(self.path / place) for place in places if (self.path / place).is_file())
            return next((sheet for sheet in sheets if sheet.has(*having)), None)
        return self.sheet if self.sheet.has(*having) else None
