import bz2
import gzip
import io
import lzma
import re
import zipfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmetrics import InputError
from opmetrics.tables.reader import read_raw_tables
from tests.support.data import simulated
from tests.support.reading import problems, typed

CLEAN = "id,label,score,site\n007,1,0.8,Zürich\n008,0,0.25,Köln Süd\n009,0,0.1,Zürich\n"
JSONL = "".join(
    f'{{"id": "{id_}", "label": {label}, "score": {score}, "site": "{site}"}}\n'
    for id_, label, score, site in (line.split(",") for line in CLEAN.splitlines()[1:])
)
GRID = [["id", "label", "score", "site"]] + [
    [id_, int(label), float(score), site]
    for id_, label, score, site in (line.split(",") for line in CLEAN.splitlines()[1:])
]
RIGHT = {
    "id": ["007", "008", "009"],
    "label": [True, False, False],
    "score": [0.8, 0.25, 0.1],
    "entity": ["Zürich", "Köln Süd", "Zürich"],
}
JUNK = [
    *rb"""' " "" , ; | [ ] { } : \ \ud800 1e999 NaN null [1] [0.5,0.5] {"a":1} Total""".split(),
    *(b"", b" ", b"\n", b"\r", b"\t", b"\0", b"\xff", b"\xc3", b"9" * 400, "\u2028".encode()),
]
SITE = {"columns": {"entity": "site"}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="t.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def zipped(content, *names):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names or ["t.csv"]:
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save("t.xlsx")
    return book


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}
SAVED = {
    **{e: CLEAN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    **{suffix: pack(CLEAN.encode()) for suffix, pack in PACKERS.items()},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"0\.(\d+)", r'"0,\1"', CLEAN),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titles": "Line 4; week 9; final\nExported,2026-03-04\n\n" + CLEAN,
    "group names": "part,model,,place\n" + CLEAN,
    "empty rows": CLEAN.replace("\n008", "\n\n  \n,,,\n008") + ",,,\n\n",
    "bare separators below": CLEAN + ",,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": re.sub(r",([^,\n]+)", r', "\1"', CLEAN),
    "capitals": CLEAN.replace("id,label,score", "ID,Label,SCORE"),
    "words": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",FALSE,"),
    "percentages": CLEAN.replace("0.8", "80%").replace("0.25", "25 %").replace("0.1", "10.0%"),
    "pandas index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "a delimiter after each row": CLEAN.replace("h\n", "h,\n").replace("d\n", "d,\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "a note of two lines": CLEAN.replace("\n", ',"a\nb"\n'),
    "a header of two lines": '"row\nnumber",' + CLEAN.replace("\n0", "\n1,0"),
    "json lines": JSONL,
    "json lines, spaced": "\ufeff" + JSONL.replace("\n", "\r\n \r\n"),
    "json array": f"[{JSONL.strip().replace(chr(10), ',')}]",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(way):
    assert typed(saved(SAVED[way], "t.txt"), **SITE).frame.to_dict("list") == RIGHT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv: is empty"),
        (CLEAN[:-12], "line 4: the table has 4 cells a row, but this has 2"),
        (CLEAN.replace("0.25", "0,25"), "line 3: the table has 4 cells a row, but this has 5"),
        (CLEAN.replace(".", ","), "line 2: the table has 4 cells"),
        (CLEAN.replace("Köln", '"Köln'), "line 3: a quote is not closed"),
        (CLEAN + '010,0,0.1,"Bas', "line 5: a quote is not closed"),
        (CLEAN + "Total,1,0.9,\n", 'line 5: "Total" looks like a row of totals'),
        ("Title\n" + CLEAN + "Sum:,1,0.9,\n", 'line 6: "Sum:" looks like a row of totals'),
        ("006,1,0.9,Basel\n" + CLEAN, "has a row of data above its header"),
        (CLEAN + "\0" * 50, "line 5: has a NUL byte"),
        (CLEAN.encode("utf-16")[:-1], "is cut short"),
        (CLEAN.encode() + "010,0,0.1,Zürich".encode("cp1252"), "neither UTF-8 nor cp1252"),
        (CLEAN.replace("site", "score"), 'two columns are called "score"'),
        ("Title\n\n" + CLEAN.replace("\n008,0,0.25", "\n\n008,0,"), "row 2 (line 6), column"),
        (CLEAN.replace("008,0,0.25", ",,"), 'row 2 (line 3), column "id": the cell is empty'),
        (JSONL[:-9], "line 3: is not JSON"),
        (SAVED["json array"][:-1], "line 1: is not JSON"),
        (SAVED["json array"] * 2, "line 1: is not JSON (Extra data)"),
        (JSONL.replace('"score": 0.25, ', ""), 'row 2 (line 2), column "score": the cell is empty'),
        (zipped(CLEAN, "a.csv", "b.csv"), "holds 2 files"),
        (b"\xd0\xcf\x11\xe0....", "Save it as plain xlsx"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and "\0" not in value else "",
)
def test_a_damaged_file_is_refused_and_never_read_as_a_shorter_one(content, message):
    assert message in problems(saved(content))[0]


@pytest.mark.parametrize("suffix", [*PACKERS, "parquet", "feather", "xlsx"])
@pytest.mark.parametrize("kept", [0.5, 0.99])
def test_a_truncated_file_is_refused(suffix, kept):
    rows, file = simulated(1, rows=300), io.BytesIO()
    if suffix in PACKERS:
        file.write(PACKERS[suffix](rows.to_csv().encode()))
    else:
        getattr(rows, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(file)
    assert len(typed(saved(file.getvalue(), f"t.{suffix}")).frame) == 300
    [problem] = problems(saved(file.getvalue()[: int(file.tell() * kept)], f"t.{suffix}"))
    assert re.search("is cut short or damaged|is not a whole", problem)


@given(
    st.sampled_from([CLEAN, JSONL, SAVED["json array"], SAVED["semicolons and decimal commas"]]),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 9), st.sampled_from(JUNK)), max_size=4),
)
@settings(max_examples=60)
def test_any_damage_to_text_is_read_or_refused(text, edits):
    content = text.encode()
    for at, length, junk in edits:
        content = content[:at] + junk + content[at + length :]
    with suppress(InputError):
        assert typed(saved(content), **SITE).frame["score"].between(0, 1).all()


def test_a_header_may_have_spaces_for_underscores():
    path = saved(CLEAN.replace("site", "Plant  Site"))
    assert typed(path, columns={"entity": "plant_site"}).frame.to_dict("list") == RIGHT


def test_json_lines_with_nothing_in_them():
    assert problems(saved("\n", "t.jsonl")) == (
        "t.jsonl: is empty. Write one object for each row.",
    )


def test_any_encoding_that_python_knows_can_be_named(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(
        "score,label,site\n0.5,1,Čakovec\n".encode("mac_croatian")
    )
    table = typed(path, reading={"encoding": "mac_croatian"}, **SITE)
    assert table.frame["entity"][0] == "Čakovec"


def test_another_script_needs_its_encoding_named():
    path = saved("label,score,site\n1,0.8,Москва\n".encode("cp1251"))
    assert "set reading.encoding" in problems(path, **SITE)[0]
    assert typed(path, reading={"encoding": "cp1251"}, **SITE).frame["entity"][0] == "Москва"


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.feather", "t.jsonl", "t.xlsx"])
def test_only_the_needed_columns_are_read(name):
    saved(CLEAN), saved(JSONL, "t.jsonl"), workbook(data=GRID)
    pd.read_csv("t.csv").to_parquet("t.parquet"), pd.read_csv("t.csv").to_feather("t.feather")
    [sheet] = read_raw_tables(name, ["SCORE", "absent"], "t")
    assert (list(sheet.frame), sheet.headers) == (["score"], ("id", "label", "score", "site"))


def test_a_workbook_with_notes_titles_and_formatted_ids():
    rows = [["Week 9"], [], *([None, *row] for row in GRID)]
    book = workbook(notes=[["Read me"], ["by", "QA"]], data=rows)
    for cell in book["data"]["B"][3:]:
        cell.value, cell.number_format = int(cell.value), "000"
    book["data"]["D5"] = "0,25"
    book.save("t.xlsx")
    assert typed("t.xlsx", **SITE).frame.to_dict("list") == RIGHT


def test_a_workbook_that_understates_its_size_is_read_whole():
    workbook(data=GRID)
    with zipfile.ZipFile("t.xlsx") as whole, zipfile.ZipFile("u.xlsx", "w") as understated:
        assert b"A1:D4" in whole.read("xl/worksheets/sheet1.xml")
        for name in whole.namelist():
            understated.writestr(name, whole.read(name).replace(b"A1:D4", b"A1:D2"))
    assert typed("u.xlsx", **SITE).frame.to_dict("list") == RIGHT


def test_of_two_sheets_that_fit_one_must_be_named():
    workbook(old=GRID[:2], new=GRID)
    assert "the sheets old, new could each be the table" in problems("t.xlsx")[0]
    assert typed("t.xlsx#New", **SITE).frame.to_dict("list") == RIGHT
    assert 'has no sheet "newer"' in problems("t.xlsx#newer")[0]


def test_a_formula_that_was_never_calculated_is_an_empty_cell():
    workbook(data=[*GRID, ["010", 1, "=C2/2", "Basel"]])
    assert 'row 4 (line 5), column "score": the cell is empty' in problems("t.xlsx")[0]


def test_dates_that_a_spreadsheet_converted_only_in_part_are_refused():
    rows = [["label", "score", "at"], [0, 0.1, datetime(2026, 12, 3)], [1, 0.9, "13/03/2026"]]
    workbook(data=rows)
    assert "swaps day and month" in problems("t.xlsx", columns={"time": "at"})[0]
