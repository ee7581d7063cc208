import csv
import json

import pytest
import xlsxwriter

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.readers.videos import Videos, read_manifest
from roadrisk.datamodules.video.records import Event, Part
from tests.footage import numbered, save, save_paused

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
        CLEAN.replace("video,collision_s,onset_s", "Filename,Crash time (sec),Onset"),
        CLEAN.replace("_s", " (ms)").replace("2.5", "2500").replace("1.25", "1250"),
        CLEAN + "Total,2.5,1.25,,\n",
        CLEAN + ",2.5,,TOTAL (2 clips),\n",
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


@pytest.mark.parametrize("time", ["1,200.5", "1.200,5", "1\xa0200,5", "20:00.5"])
def test_a_late_time(tmp_path, time):
    assert read(tmp_path, f"video;collision_s\na.mp4;{time}\n")[0]["events"] == (Event(1200.5),)


def test_a_row_per_event(tmp_path):
    (record,) = read(tmp_path, "video,collision_s,group\na.mp4,1:10,trip\n./a.mp4,12,\n")
    assert (record["events"], record["group"]) == ((Event(12), Event(70)), "trip")


@pytest.mark.parametrize(
    "labels", [("accident", "normal"), ("1", "0"), ("Unfall", "kein Unfall"), ("crash", "no crash")]
)
def test_labels_that_agree_with_the_times_are_tags(tmp_path, labels):
    records = read(tmp_path, "video,collision_s,label\na.mp4,2,{}\nb.mp4,,{}\n".format(*labels))
    assert [record["tags"] for record in records] == [{"label": label.lower()} for label in labels]


def test_frame_numbers_are_timed_by_the_file_or_named_by_the_folder(tmp_path):
    save(tmp_path / "a.mp4", numbered(60), 25)
    save_paused(tmp_path / "b.ts", numbered(60), 20, 100_000)
    save(tmp_path / "c", numbered(60), first=101)
    rows = "a.mp4,50,10,54,\nb.ts,50,,,\nc,151,,,20\ngone.mp4,5,,,\n"
    a, b, c, gone = read(tmp_path, f"video,collision_frame,start_frame,end_frame,fps\n{rows}")
    assert a["parts"] == (Part(0.4, 2.2, (Event(2),)),) and gone["problem"] == "absent"
    assert (b["events"], b["parts"], c["events"]) == ((Event(105),), (), (Event(2.5),))
    assert "not among its frames 0 to 59" in read(tmp_path, "video,collision_frame\na.mp4,70\n")[0]["problem"]


def test_a_workbook_of_any_name_is_the_root_or_is_found_in_it(tmp_path):
    (tmp_path / "March.csv").write_text(CLEAN)
    (tmp_path / "costs.csv").write_text("van,cost\n3,100\n")
    clean = Videos(root=tmp_path).read(0)
    with xlsxwriter.Workbook(tmp_path / "clips.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate(csv.reader(["Fleet", "", *CLEAN.splitlines(), "Total,2.5"])):
            sheet.write_row(number, 0, cells)
    assert len(clean.records) == 2 and Videos(root=tmp_path / "clips.xlsx").read(0) == clean
    with pytest.raises(UserError, match="Give one of them as"):
        Videos(root=tmp_path).read(0)


@pytest.mark.parametrize(("out", "drafted"), [("new", "new/manifest.csv"), ("card/list.csv", "card/list.csv")])
def test_a_folder_without_a_manifest_gets_a_draft(cli, refused, tmp_path, out, drafted):
    paths = [save(tmp_path / "card" / name, numbered(2)) for name in ("=1, é.mp4", "day 2/b.mov")]
    command = ["data", "videos", "--data.root", tmp_path / "card"]
    assert "--out" in refused(*command)
    assert json.loads(cli(*command, "--json", "--out", tmp_path / out))["videos"] == 2
    assert [record.path for record in read_manifest(tmp_path / drafted, None)] == paths
    assert '"=' not in (tmp_path / drafted).read_text() and "already" in refused(*command, "--out", tmp_path / out)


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
        ("video,collision_s,label\na.mp4,,accident\n", "line 2: label is 'accident', but collision_s is empty"),
        ("video,collision_s,Art\na.mp4,,Crash\n", "line 2: art is 'Crash'"),
        ("video,collision_s,crash\na.mp4,,0\nb.mp4,,1\n", "line 3: crash is '1'"),
        ("video,collision_s,label\na.mp4,2,Unfall\nb.mp4,,Unfall\n", "line 3: label is 'Unfall'"),
        ("video,collision_s,label\na.mp4,,normal\nb.mp4,,rear-end\n", "line 3: label is 'rear-end'"),
        ("video,collision_s,label\na.mp4,2,normal\n", "but collision_s is given"),
        ("video,collision_s,collision2_s\na.mp4,2,9\n", "a row of its own"),
        ("video,collision_s,start_s,duration_s\na.mp4,2,1,5\n", "as end_s"),
        ("video,collision_s,start_s,end_s\na.mp4,2,10,20\n", "not between start_s and end_s"),
        ("video,collision_s,start_s,end_s\na.mp4,,10,5\n", "end_s 5 is not after start_s 10"),
        ("video,collision_s,end_s\na.mp4,2,3\na.mp4,,9\n", "both with and without"),
        ('video,collision_s\na.mp4,2.5\nb.mp4,"1,200"\n', "line 3: collision_s is '1,200', but other times"),
        ('video,collision_frame\na.mp4,"1,000"\n', "not a whole number"),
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
