import numpy as np
import pytest

from pointweave.errors import PointweaveError
from pointweave.io import read, write

pytestmark = pytest.mark.filterwarnings("error")

POINTS = [[1.5, 2, -3], [4, 5.25, 6], [7.5, 8, 9]]
ROWS = "1.5,2,-3\n4,5.25,6\n7.5,8,9\n"


@pytest.fixture
def table(tmp_path):
    def read_text(text, encoding="utf-8", name="a.txt", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read(tmp_path / name, **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        ROWS.replace(",", "|"),
        ROWS.replace(",", " \t "),
        ROWS.replace(",", " ").replace(".", ","),
        ROWS.replace(",", ";").replace(".", ","),
        ROWS.replace("\n", "\r"),
        ROWS.replace("\n", ",\n"),
        ROWS.replace("\n", "\n,,\n\n"),
        ROWS.replace("\n", "\n# a note\n"),
        ROWS.replace("-", "\u2212"),
        "3\n" + ROWS,
        "# x y z\n" + ROWS,
        "X (m) Y (m) Z (m)\n" + ROWS.replace(",", " "),
        "Easting [m],Northing [m],Elevation [m]\n" + ROWS,
        '"Points:0","Points:1","Points:2"\n' + ROWS,
        "z,name,x,y\n-3,a,1.5,2\n6,b c,4,5.25\n9,d,7.5,8\n",
        ",x,y,z\n0,1.5,2,-3\n1,4,5.25,6\n2,7.5,8,9\n",
        'x,y,z\n"1,5",2,-3\n4,"5,25",6\n"7,5",8,9\n',
        "1.5 2 -3\t1\t2\t3\n4 5.25 6\t4\t5\t6\n7.5 8 9\t7\t8\t9\n",
        'x,y,z,note\n1.5,2,-3,"two\nlines"\n4,5.25,6,12" pipe\n7.5,8,9,\n',
    ],
)
def test_ways_to_save_one_table(table, text):
    assert table(text).points.tolist() == POINTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(table, encoding):
    assert table("x;y;z;Part\n1;2;3;Tür\n4;5;6;façade\n", encoding).labels.tolist() == ["Tür", "façade"]


@pytest.mark.parametrize(
    ("text", "report"),
    [
        ("Site 4, March 2024\n\nx,y,z\n" + ROWS, "line 1 .*Site 4"),
        ("x,y,z\nm,m,m\n" + ROWS, "line 2"),
        ("x,y,z\n" + ROWS.replace("6\n", "6\nx,y,z\n"), "line 4"),
        (ROWS + "End of survey\n", "line 4"),
        (ROWS + "#0,0,0\n", "line 4"),
        ("0,1,2\n" + ROWS, "line 1"),
        ("id,x,y,z\n1,1.5,2,-3\n2,4,5.25,6\n3,7.5,8,9\nTotal,13,15.25,12\n", "line 5"),
        ("a,b,c\n" + ROWS, "taken from the columns a, b, c"),
        ("2\n" + ROWS, "declares 2 points"),
    ],
)
def test_what_is_skipped_or_assumed_is_reported(table, text, report):
    with pytest.warns(UserWarning, match=f"a.txt: .*{report}"):
        assert table(text).points.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.5,oops,3\n" + ROWS, "line 1 has 'oops' for y"),
        ("x,y,z\n#DIV/0!,2,3\n" + ROWS, "line 2 has '#DIV/0!' for x"),
        (ROWS + "1,2\n", "line 4 has 2 values"),
        (ROWS + "1,2,3,4\n", "line 4 has 4 values"),
        ("x;y;z\n1.5;2;3\n1,234;2;3\n1.5;2;3\n", "one decimal mark"),
        ("x,y,z\n1,5,2,5,3,5\n", "both separator and decimal mark"),
        ("x,y,intensity\n" + ROWS, "does not name all of x, y and z"),
        ("".join(f"{index},0.5,1.5,2.5\n" for index in range(9)), "first column counts the rows"),
        ('x,y,z,part\n1,2,3,"a\n4,5,6,b\n7,8,9,c\n', "line 2 has a quotation mark"),
        ("5\n" + ROWS, "declares 5 points but holds 3"),
        ("x,y,z\n", "holds no points"),
        ("\n\n", "holds no points"),
    ],
)
def test_what_is_ambiguous_is_refused(table, text, cause):
    with pytest.raises(PointweaveError, match=f"a.txt: .*{cause}"):
        table(text)


def test_a_gap_keeps_its_row(table):
    cloud = table("x,y,z,label\n,2,3,1\n4,nan,6,\n7,8,9,2.000000\n")
    np.testing.assert_array_equal(cloud.points, [[np.nan, 2, 3], [4, np.nan, 6], [7, 8, 9]])
    assert cloud.labels.tolist() == [1, -1, 2] and cloud.labels.dtype == np.int64


def test_unnamed_columns_may_be_normals_or_colour_but_not_labels(table):
    text = "0 0 0.5 0 0.6 0.8 255 0 51 4\n1 1 1.5 1 0 0 0 255 0 5\n"
    cloud = table(text)
    assert np.allclose(cloud.normals, [[0, 0.6, 0.8], [1, 0, 0]]) and np.allclose(cloud.colour[0], [1, 0, 0.2])
    assert cloud.labels is None and list(cloud.fields) == ["column10"]
    for label in (10, -1, "10", "column10"):
        assert table(text, label=label).labels.tolist() == [4, 5]


def test_pts_has_intensity_before_colour_and_a_count_for_each_scan(table):
    cloud = table("1\n0 0 0 9 255 0 0\n2\n1 1 1 8 0 255 0\n2 2 2 7 0 0 255\n", name="a.pts")
    assert cloud.intensity.tolist() == [9, 8, 7] and np.array_equal(cloud.colour, np.eye(3))


def test_rows_with_no_coordinates_at_all_keep_their_place(table):
    cloud = table("x,y,z,label\n,,,7\n1,2,3,1\n,,,8\nNA,NA,NA,9\n")
    assert np.isnan(cloud.points[:, 0]).tolist() == [True, False, True, True] and cloud.labels.tolist() == [7, 1, 8, 9]


def test_decimal_commas_beside_words(table):
    cloud = table("x;y;z;part\n1,5;2;3;St. 1,2\n;;;\n4;5,25;6;b\n")
    assert cloud.points.tolist() == [[1.5, 2, 3], [4, 5.25, 6]] and cloud.labels.tolist() == ["St. 1,2", "b"]


@pytest.mark.parametrize("between", ["# scan 2, 1.5 m up\n", ";;;\n", '"";"";""\n', "\n  // note\n"])
def test_lines_between_the_points_need_no_walk_through_the_table(table, between, monkeypatch):
    monkeypatch.delattr("pointweave.io.formats.text.reading._Reader.read_line_by_line")
    assert table(ROWS.replace(",", ";").replace(".", ",").replace("\n", f"\n{between}")).points.tolist() == POINTS


@pytest.mark.parametrize(
    "text", ["987;1,234;5\n12;2,500;7\n", 'x,y,z\n987,"1,234",5\n', "1 2 3\n" * 5000 + "1,234 2 3\n"]
)
def test_a_comma_that_may_group_thousands_is_refused_where_the_shape_depends_on_it(table, text):
    with pytest.raises(PointweaveError, match=r"line \d+ has '1,234', whose ',' may mark decimals or thousands"):
        table(text)


def test_a_comma_that_may_group_thousands_is_reported_where_only_the_unit_depends_on_it(table):
    with pytest.warns(UserWarning, match="line 1 has '1,234'.* read as a decimal mark"):
        assert table("1,234;12,500;0\n").points.tolist() == [[1.234, 12.5, 0]]


def test_a_point_that_may_group_thousands_is_reported_beside_whole_numbers(table):
    assert table("1.234;12.500;0\n").points.tolist() == [[1.234, 12.5, 0]]
    with pytest.warns(UserWarning, match="line 1 has '1.234'.* read as a decimal mark"):
        assert table("1.234;987;0\n").points.tolist() == [[1.234, 987, 0]]


@pytest.mark.parametrize("other", ["0,500", "2,5", "1000,250", "2,5001"])
def test_another_number_settles_what_a_comma_means(table, other):
    assert table(f"987;1,234;5\n1;2;{other}\n").points[0].tolist() == [987, 1.234, 5]


def scan_rows(separator=" "):
    """The numbers x y z r g b, and their lines."""
    random = np.random.default_rng(0)
    cells = np.c_[random.random((40, 3)).round(3), random.integers(2, 256, (40, 3))]
    return cells, [separator.join(f"{value:g}" for value in row) for row in cells]


@pytest.mark.parametrize("bad", ["4\x109", "#DIV/0!", "12x"])
@pytest.mark.parametrize(("header", "separator"), [("# a scan", " "), ("x;y;z;red;green;blue", ";")])
@pytest.mark.parametrize("between", ["", "# a note", ";;;;;"])
def test_a_bad_cell_costs_only_itself(table, bad, header, separator, between):
    cells, rows = scan_rows(separator)
    rows[30] = rows[30].rpartition(separator)[0] + separator + bad
    with pytest.warns(UserWarning, match="left a gap for what is not a number in line 33 "):
        cloud = table("\n".join([header, *rows[:5], between, *rows[5:]]))
    cells[30, 5] = 0
    np.testing.assert_allclose(cloud.colour * 255, cells[:, 3:], atol=1e-4)


@pytest.mark.parametrize("odd", ["NA", "2550", "-1", "7.5"])
def test_an_odd_number_does_not_decide_what_unnamed_columns_are(table, odd):
    cells, rows = scan_rows()
    np.testing.assert_allclose(table("\n".join([*rows, f"0 0 1 {odd} 9 9"])).colour[:40] * 255, cells[:, 3:], atol=1e-4)
    assert table("0.5 1 2 0 0.6 0.8\n" * 20 + f"0.5 1 2 0 0.6 {odd}").features == ["normals"]


@pytest.mark.parametrize(("bad", "place"), [("2o", "line 22"), ("#N/A!", "line 22"), ("2.5", "row 21")])
def test_a_bad_label_costs_only_itself(table, bad, place, tmp_path):
    labels = ["1.000000", "2.000000"] * 10 + [bad]
    with pytest.warns(UserWarning, match=place):
        cloud = table("x,y,z,label\n" + "".join(f"0.5,1,2,{label}\n" for label in labels))
    (tmp_path / "b.seg").write_text("\n".join(["", *labels]))
    with pytest.warns(UserWarning, match=place):
        beside = table("0.5 1 2\n" * 21, name="b.txt")
    assert cloud.labels.tolist() == beside.labels.tolist() == [1, 2] * 10 + [-1]


def test_words_among_numbers_that_are_meant(table):
    cloud = table("x,y,z,label,code,intensity\n" + "0.5,1,2,1,7,007\n" * 30 + "0.5,1,2,rim,8,12\n0.5,1,2,rim,TREE,3\n")
    assert set(cloud.labels) == {"1", "rim"} and cloud.fields["code"][-1] == "TREE" and cloud.intensity[0] == 7


def test_pts_with_no_count_line(table):
    cells, rows = scan_rows()
    cloud = table("".join(f"{row} 9{index}\n" for index, row in enumerate(rows[:10])), name="a.pts")
    assert np.array_equal(cloud.intensity, cells[:10, 3]) and np.allclose(cloud.colour[0, 2], 90 / 255)
    labelled = table("".join(f"{row} {index % 3}\n" for index, row in enumerate(rows)), name="a.pts", label=7)
    assert labelled.intensity is None and np.allclose(labelled.colour * 255, cells[:, 3:])
    assert table("0.5 1 2 0 0.6 0.8 3\n", name="a.pts").features == ["normals"]


@pytest.mark.parametrize(("count", "start"), [("3\n", "3\n//x y z label\n"), ("", "# x y z label\n")])
def test_pts_output_has_a_count_line_if_its_input_had(table, count, start, tmp_path):
    write(path := tmp_path / "b.pts", table(count + ROWS.replace(",", " "), name="a.pts"), np.arange(3))
    assert path.read_text().startswith(start)
    assert read(path).points.tolist() == POINTS and read(path).labels.tolist() == [0, 1, 2]
