"""Small files that ask for much. docs/limits.md has the figures."""

import struct
import zipfile
import zlib

import pytest
import xlsxwriter

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.lotvs.annotations import read_sheet


def png(path, side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, rows = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0), zlib.compress(bytes((side // 8 + 1) * 8))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


def workbook(path, far_corner):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("speed", "severity"), (30, "slight"), (70, "fatal")]):
            sheet.write_row(number, 0, row)
        sheet.write(1_048_575, 16_383, far_corner, book.add_format({"bold": True}))
    return path


def test_a_stray_cell_in_a_workbook(cli, refused, tmp_path):
    table = ["data", "table", "--data.target=severity", "--data.root"]
    stray = workbook(tmp_path / "stray.xlsx", "x")
    assert "row 1,048,576 and column XFD" in refused(*table, stray)
    with pytest.raises(UserError, match="stray cells"):
        read_sheet(stray, 3)
    assert "1 slight, 1 fatal" in cli(*table, workbook(tmp_path / "formatted.xlsx", None))


def test_a_zip_is_refused_by_the_size_that_it_states(refused, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("accident.csv", "ST_CASE")
        archive.getinfo("accident.csv").file_size = 10**11
    assert "limit of 20 GB" in refused("data", "fars", "--data.root", tmp_path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("video", "side"), [("a", 9000), ("a", 12_000), ("a", 40_000), ("a/1.png", 9000)])
def test_huge_frames(refused, tmp_path, video, side):
    png(tmp_path / "a/1.png", side)
    (tmp_path / "manifest.csv").write_text(f"video,collision_s,fps\n{video},,10\n")
    assert "limit of 80 megapixels" in refused("data", "videos", "--data.root", tmp_path, "--prepare")


@pytest.mark.parametrize(
    ("columns", "lines", "message"),
    [
        (3000, 1, "2,000 columns"),
        (1000, 30_000, "20,000,000 cells"),
        (0, 1_000_001, "1,000,000 lines"),
        (0, 501, "500 events"),
    ],
)
def test_a_huge_manifest(refused, tmp_path, columns, lines, message):
    header = ",".join(["video,collision_s", *(f"c{n}" for n in range(columns))])
    (tmp_path / "manifest.csv").write_text(header + "".join(f"\na,{n + 1}" for n in range(lines)))
    assert message in refused("data", "videos", "--data.root", tmp_path)


@pytest.mark.parametrize(
    ("command", "files", "message"),
    [
        ("report", {"sweep.json": "[" * 100_000}, "damaged"),
        ("test", {"config.yaml": "architecture: mlp\ndataset: table\nfolds: 1000000000000"}, "not a run"),
        ("test", {"config.yaml": "architecture: mlp"}, "not a run"),
    ],
    ids=range(3),
)
def test_a_damaged_folder(refused, tmp_path, command, files, message):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert message in refused(command, tmp_path)
