import pytest

from roadrisk.datamodules.tabular.readers.table import Table
from tests.crash_tables import export, save


@pytest.fixture
def read(tmp_path):
    """Saves rows as a user's table, and reads it."""

    def read(rows=None, name="crashes.csv", **options):
        path = save(export() if rows is None else rows, tmp_path / name)
        return Table(root=path, **{"target": "severity"} | options).read()

    return read
