import pytest

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.readers.videos import read_manifest
from roadrisk.datamodules.video.records import Event

CLEAN = "video,collision_s,onset_s,text,split\nclips/a.mp4,2.5,1.25,a café on the left,train\nclips/b.mp4,,,,test\n"


def read(folder, content):
    (folder / "manifest.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return [vars(record) | {"onsets": [e.onset_s for e in record.events]} for record in read_manifest(folder, None)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("2.5", "2,5").replace("1.25", "1,25"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Fleet clips, March\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("video,collision_s,onset_s", "Video,Collision (s),ONSET_S").replace("train", "Training"),
        CLEAN.replace("2.5", "00:00:02.5").replace("1.25", "1.25 s"),
        CLEAN.replace(",,,,", ",NA,NaN,,"),
        CLEAN.replace("clips/", ".\\clips\\"),
        CLEAN + CLEAN,
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    clean = read(tmp_path, CLEAN)
    assert (clean[0]["events"], clean[0]["onsets"], clean[0]["text"]) == ((Event(2.5),), [1.25], "a café on the left")
    assert read(tmp_path, content) == clean


def test_an_accent_as_a_mac_spells_it_names_the_same_file_and_group(tmp_path):
    (tmp_path / "e\u0301.mp4").touch()
    first, second = read(tmp_path, "video,collision_s,group\né.mp4,1,Café 2\nb.mp4,,cafe\u0301\xa02\n")
    assert second["path"].exists() and first["group"] == second["group"]


def test_a_row_per_event(tmp_path):
    (record,) = read(tmp_path, "video,collision_s,group\na.mp4,1:10,trip\n./a.mp4,12,\n")
    assert (record["events"], record["group"]) == ((Event(12), Event(70)), "trip")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("video,crash\na.mp4,1\n", "no header with the column collision_s. Found: video, crash"),
        ("video,collision_s\n", "lists no videos"),
        ("video,collision_s\na.mp4,soon\n", "line 2: collision_s is 'soon'"),
        ("video,collision_s\na.mp4,-1\n", "line 2: collision_s is '-1'"),
        ("video,collision_s\na.mp4,0\n", "Leave it empty"),
        ("video,collision_s\na.mp4,2,5\n", "more cells than the header"),
        ('video,collision_s,text\na.mp4,1,"open\nb.mp4,2,x\n', "quotation marks"),
        ("video,collision_s,onset_s\na.mp4,1,2\n", "onset_s 2 is after collision_s 1"),
        ("video,collision_s,onset\na.mp4,2,1\n", "Name it onset_s"),
        ("video,collision_s\na.mp4,1\na.mp4,\n", "line 3: a.mp4 is listed both with and without"),
        ("video,collision_s,split\na.mp4,1,train\na.mp4,9,test\n", "another split"),
        ("video,collision_s,split\na.mp4,1,train\nb.mp4,1,\n", "line 3: split is empty"),
        ("video,collision_s,split\na.mp4,1,tset\n", "split is 'tset'"),
        ("video,collision_s,Video\na.mp4,1,b.mp4\n", "two columns are called video"),
    ],
)
def test_mistakes_are_named(tmp_path, content, message):
    with pytest.raises(UserError, match=r"manifest\.csv") as error:
        read(tmp_path, content)
    assert message in str(error.value)
