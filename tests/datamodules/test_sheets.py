import polars as pl
import pytest

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import read_rows


def test_a_workbook_gives_the_rows_of_the_same_csv(tmp_path):
    rows = pl.DataFrame({"Video": ["a.mp4", " b.mp4"], "Collision (s)": [2.5, None]})
    rows.write_csv(tmp_path / "clips.csv")
    rows.write_excel(tmp_path / "clips.xlsx", position="B3")
    text, book = (read_rows(tmp_path / name, ["video", "collision_s"]) for name in ("clips.csv", "clips.xlsx"))
    assert [row.cells for row in book] == [row.cells for row in text]
    assert (book[0]["collision_s"], book[1]["video"], book[1]["collision_s"]) == ("2.5", "b.mp4", "")
    assert book[1].where.endswith("clips.xlsx, row 5") and text[1].where.endswith("clips.csv, line 3")
    with pytest.raises(UserError, match=r"no header with the column fps\. Found: video, collision_s"):
        read_rows(tmp_path / "clips.xlsx", ["video", "fps"])


def test_one_column_below_a_title(tmp_path):
    (tmp_path / "clips.csv").write_text("Fleet clips\nvideo\na.mp4\n")
    assert [row.cells for row in read_rows(tmp_path / "clips.csv", ["video"])] == [{"video": "a.mp4"}]
