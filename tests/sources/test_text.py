import gzip
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from dkmeans import InputError, KMeans, SettingsError
from dkmeans.fitting.opening import reading_of
from dkmeans.fitting.settings import Settings
from dkmeans.sources import open_source, read_pieces
from dkmeans.sources.tables import text

LINES = ["name,x,y", "Ann,1.5,-20", "Bo,1234.25,3e2", "Cy,0.1,7", "Di,4,8"]
CLEAN = "\n".join(LINES) + "\n"
VALUES = [[1.5, -20], [1234.25, 300], [0.1, 7], [4, 8]]
SEMICOLONS = CLEAN.replace(",", ";")


def read(folder, content, name="x.csv", **csv):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    source = open_source(folder / name, reading_of(Settings(csv=csv)))
    return source.feature_names, read_pieces(source.pieces(0, source.n_rows), source.dtype).tolist()


SAME = {
    "clean": CLEAN,
    "no last line end": CLEAN[:-1],
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "blanks": CLEAN.replace(",", " "),
    "a byte-order mark": "\ufeff" + "\n".join(line.partition(",")[2] for line in LINES),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "a comma and a line end in quotes": CLEAN.replace("Bo", '"Bo, or\nBob"'),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\nCy", "\n\n,,\n  \nCy") + ",,\n\n",
    "a title": "Sales report\n\n" + CLEAN,
    "a title, as a spreadsheet pads it": "Sales,,\nYear 2024,,\n,,\n" + CLEAN,
    "a title with a comma": "Sales, by town\n" + CLEAN,
    "a hint for Excel": "sep=;\n" + SEMICOLONS,
    "a separator at each end": CLEAN.replace("\n", ",\n"),
    "a separator after each row": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "a saved index": "\n".join(f"{i - 1 if i else ''},{line}" for i, line in enumerate(LINES)),
    "R's row names": CLEAN.removeprefix("name,"),
    "other signs": CLEAN.replace("-", "\u2212").replace("4,8", "+4,8."),
}


@pytest.mark.parametrize("variant", SAME)
def test_files_as_people_save_them(tmp_path, variant):
    assert read(tmp_path, SAME[variant]) == (("x", "y"), VALUES)


def test_no_header_and_headers_of_numbers(tmp_path):
    assert read(tmp_path, "\n".join(LINES[1:])) == (None, VALUES)
    assert read(tmp_path, CLEAN.replace("x,y", "0,1")) == (("0", "1"), VALUES)
    assert read(tmp_path, "5\n7\n") == (None, [[5], [7]])
    assert read(tmp_path, "x\n5\n") == (("x",), [[5]])


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (SEMICOLONS.replace(".", ","), "row 0 .*'1,5'.*--decimal", {"decimal": ","}),
        (
            CLEAN.replace("1234.25", '"1,234.25"'),
            "row 1 .*'1,234.25'.*--thousands",
            {"thousands": ","},
        ),
        (
            SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
            "--decimal",
            {"decimal": ",", "thousands": "."},
        ),
        (CLEAN.replace("Ann", "Zoë").encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("x,y", "x,2020"), "--header or --no-header", {"header": True}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path, content, message, options):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
    assert read(tmp_path, content, **options)[1] == VALUES


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace("0.1", "tbd"), {}, r"x\.csv, row 2 .*column 'x': 'tbd' is not a number"),
        (CLEAN + "Ed,1,2\n" * 200_000 + "Flo,?,2", {}, r"row 200004 .*'\?' is not a number"),
        (CLEAN.replace("Ann,1.5", "Ann,tbd").partition("\n")[2], {}, "may be a header"),
        (CLEAN.replace("Ann,1.5,", "Ann,"), {}, "has 2 values where others have 3"),
        (CLEAN + "Total,1239.85,295\n", {}, "is a total"),
        (CLEAN + "Total,1239.85\n", {}, "has 2 values where others have 3: 'Total"),
        (CLEAN.replace("0.1", '"0,1"'), {"thousands": ","}, "'0,1' is not a number"),
        (SEMICOLONS, {"decimal": ","}, "'1.5' is not a number"),
        ("x\n1,5\n2,25\n3,5\n", {}, "may have two columns"),
        ("name,x,y\n", {}, "no rows"),
        ("", {}, "no rows"),
        (
            "x,y,note\n" + "1,2,a\n" * 9 + '3,4,"big one\n' + "5,6,b\n" * 9,
            {},
            "row 9 .*quote is not closed",
        ),
        ("sample,400,410,420\n" + "s,0.1,0.2,0.3\n" * 9, {}, "may be a header"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_text_is_named(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, **options)


@pytest.mark.parametrize("suffix", ["zip", "xz", "bz2"])
def test_other_compressions(tmp_path, suffix):
    pd.DataFrame(VALUES, columns=["x", "y"]).to_csv(tmp_path / f"x.csv.{suffix}")
    assert (
        read(tmp_path, (tmp_path / f"x.csv.{suffix}").read_bytes(), f"x.csv.{suffix}")[1] == VALUES
    )


def test_gzip_whole_and_cut_short(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "x.csv.gz")[1] == VALUES
    long = gzip.compress("".join(f"{i}.5,{i % 7}\n" for i in range(300_000)).encode())
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path, long[:-999], "x.csv.gz")


def test_a_blank_cell_is_missing_and_its_row_keeps_its_place(tmp_path):
    (tmp_path / "x.csv").write_text(CLEAN.replace("0.1,7", ",NA"))
    with pytest.raises(InputError, match=r"row 2 of .*x\.csv, column 'x'.*missing"):
        KMeans(2).fit(tmp_path / "x.csv")
    labels = KMeans(2, missing="skip").fit(tmp_path / "x.csv").labels_
    np.testing.assert_array_equal(labels, [0, 1, -1, 0])


def test_it_is_parsed_once_and_not_at_all_for_a_finished_run(tmp_path):
    np.savetxt(tmp_path / "x.csv", np.random.default_rng(0).random((2000, 3)), delimiter=",")
    model = KMeans(9, init="random", random_state=0, checkpoint=tmp_path / "run.zarr")
    with mock.patch.object(text, "_parsed", wraps=text._parsed) as parse:
        assert model.fit(tmp_path / "x.csv").fit(tmp_path / "x.csv").n_iter_ > 2
    assert parse.call_count == 1


def test_bad_options():
    with pytest.raises(SettingsError, match="encoding should be the name of an encoding"):
        KMeans(csv={"encoding": "klingon"}).fit(VALUES)


def test_points_that_may_mark_thousands_are_not_guessed_at(tmp_path):
    content = "x;y\n2;1.400\n4;762\n"
    with pytest.raises(InputError, match=r"1\.400 in column 'y' may mark thousands"):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal=",", thousands=".")[1] == [[2, 1400], [4, 762]]
    assert read(tmp_path, content, thousands=",")[1] == [[2, 1.4], [4, 762]]
    assert read(tmp_path, content.replace("4;", "4.5;"))[1] == [[2, 1.4], [4.5, 762]]
