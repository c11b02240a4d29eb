"""A file as people save it gives the rows of a clean one, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

from icl_noise.data import Table, Text, files

HEADER, BODY = "a,b,label\n", "1,2.5,3\n2,0.5,1\n4,1.5,7\n3,4.5,9.5\n"
PLAIN = HEADER + BODY
FRAME = pd.DataFrame({"a": [1, 2, 4, 3], "b": [2.5, 0.5, 1.5, 4.5], "label": [3, 1, 7, 9.5]})
TEXTS = pd.DataFrame({"text": [f"note {i}" for i in range(8)], "label": [0, 1] * 4})


def with_column(cells, name="b"):
    return FRAME.assign(**{name: cells}).to_csv(sep=";", index=False)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffA; B ;Label\r\n\r\n1;2.5; 3 \r\n;;\r\n2;0.5;1\n  \r4;1.5;7.0\r\n3;4.5;9.5",
        'a\tb\tlabel\n"1"\t25e-1\t+3\n2\t.5\t1\n4\t1.5\t7\n3\t4.5\t9.5\n',
        "a;b;label\n1,0;2,5;3,0\n2,0;0,5;1,0\n4,0;1,5;7,0\n3,0;4,5;9,5\n",
        "a, m2, net;b, all;label\n" + BODY.replace(",", ";"),
        "sep=|\n" + PLAIN.replace(",", "|"),
        "My data, 2024\n\n" + PLAIN + "\nSource: a survey\n",
        "Label,,\n,,\n" + PLAIN,
        "Label, by town\n" + FRAME.to_csv(sep="\t"),
        "Target,label,,\n" + FRAME.to_csv(),
        PLAIN + HEADER + BODY,
        PLAIN + "10,9,20.5\n",
        PLAIN + "2.5,2.25,5.13\n10,9,20.5\n",
        PLAIN + "Total,9,20.5\n",
        PLAIN + ",,20.5\n",
        PLAIN + ",,5.1\n",
        with_column([1042, 7730, 90211, 90587], "CustomerID"),
        PLAIN + "9,9,NA\n8,8,\n7,7,.\n6,6,#NUM!\n",
        PLAIN + "7,7,20.5\n",
        PLAIN + "Min,0.5,1\nMean (n=4),2,5\nSD,2,4\n25%,1,2\nMax,4.5,9.5\n",
        HEADER + "Total,9,20.5\n" + BODY.replace("\n", "\nSubtotal,8,8\n", 2),
        with_column(["#1", "#2", "#3", "#4"], "order"),
        with_column([20240131, 20231201, 20240131, 20220704], "sale date"),
        FRAME[::-1].to_csv(),
        FRAME.assign(**{"Unnamed: 0": range(4), "Row ID": [9, 3, 50, 7], "same": 1}).to_csv(),
        with_column(["1 Jan 2020", "1 Jan 2020", "2.1.2020", "2.1.2020"], "day"),
        with_column(["=x", "long " * 500_000, "# x", "7"], "who"),
        with_column(["[1, 2]", "[]", "[]", "[1, 2]"], "tags"),
        with_column(["", "see the letter", "", "moved away"], "note"),
        with_column(["$2.50", "$0.50", "$ 1.50", "$4.50"]),
        with_column(["2,50 €", "0,50 €", "1,50\xa0€", "4,50 €"]),
        with_column(["250%", "50 %", "150%", "450.0%"]),
    ],
    ids=lambda content: content[:20],
)
def test_a_csv_as_people_save_it_is_the_same_table(saved, content):
    assert Table(path=saved(content, "b.csv")).as_json() == Table(path=saved(PLAIN)).as_json()


def save_workbook(frame, path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"about": ["nothing"]}).to_excel(book, sheet_name="cover")
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
        book.sheets["data"]["A1"] = "A title"


SAVERS = {
    "a.CSV.GZ": lambda frame, path: path.write_bytes(gzip.compress(frame.to_csv().encode())),
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.XLSX": save_workbook,
    "a.parquet": lambda frame, path: (
        frame.assign(tags=[[i] for i in frame.index], when=pd.Timestamp(0), key=frame.index * 1.5)
        .set_index("key")
        .to_parquet(path)
    ),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(
    ("task", "frame"),
    [
        (Table, FRAME),
        (Table, FRAME.assign(b=[True, False, True, True], label=[True, True, False, None])),
        (Text, TEXTS.assign(label=[0, 1, "NA", 1, 0, 0, 1, None]).replace("NA", np.nan)),
    ],
)
def test_every_format_and_a_data_frame_give_one_id(saved, tmp_path, name, task, frame):
    SAVERS[name](frame, tmp_path / name)
    expected = task(path=saved(frame)).as_json()
    assert task(path=tmp_path / name).as_json() == task(path=frame).as_json() == expected


def test_typed_numbers_are_never_read_as_text(saved):
    frame = FRAME.assign(b=np.float32([1.309, 855, 2.201, 960]))
    written = saved(with_column(["1.309", "855.0", "2.201", "960.0"]))
    assert Table(path=frame, decimal="comma").contents == Table(path=written).contents


@pytest.mark.parametrize("name", ["[ab]*.csv", "label=3/s3:/x?.csv"])
def test_a_path_is_no_pattern_and_no_url(saved, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    saved("other,label\n1,2\n", "a.csv")
    assert Table(path=saved(PLAIN, name)).contents == Table(path=FRAME).contents


@pytest.mark.parametrize(
    ("cells", "decimal"),
    [
        (["1,309", "-855", "2,201,000", "12"], None),
        (["1.309", "(855)", "2.201.000", "12"], None),
        (["1 309", "\u2212855", "2'201'000", "12"], None),
        (["1,309.00", "-855", "22,01,000", "12"], None),
        (["1.309", "-855", "2201000", "12"], "comma"),
        (["$1,309", "-$855", "$2201000", "$12"], "point"),
    ],
)
def test_thousands_marks_are_read_once_something_settles_them(saved, cells, decimal):
    whole = FRAME.assign(label=[3, 1, 7, 90])
    written = saved(whole.assign(b=cells).to_csv(sep=";"))
    expected = Table(path=whole.assign(b=[1309, -855, 2201000, 12]))
    assert Table(path=written, decimal=decimal).contents == expected.contents


@pytest.mark.parametrize(
    ("content", "options", "why"),
    [
        ("a;label\n1.309;3\n855;50\n", {}, "'1.309' in row 1 .* thousands or .* task.decimal="),
        ('a,label\n"1,309",3\n855,50\n', {}, "'1,309' in row 1 .* thousands or"),
        ('a,label\n"1,309",3\n855,50\n', {"decimal": "comma"}, "Set task.decimal=point"),
        ("a;label\n1.309;3.5\n85;50\n", {}, "'1.309' in row 1 .* thousands or"),
        ("a;label\n1.309;3\n855;50\n", {"decimal": "point"}, "Set task.decimal=comma"),
        ('"a","label"\n"x",1\n"y,2\n"x",3\n', {}, "quote never closes, in line 3"),
        ('a,label\n"x, y",1\n"y, z,2\n"x, y",3\n', {}, "quote never closes, in line 3"),
        ('a,label\n1.5,no\n2.5,"no\n3.5,yes\n', {}, "spelt in several ways"),
        (PLAIN, {"decimal": "comma"}, "'2.5' in row 1"),
        (with_column(["1.5", "2.5", "3,5", "4"]), {}, "'3,5' in row 3"),
        (with_column(["1%", "2%", "0.03", "0"]), {}, "'0.03' in row 3 .* percentages"),
        (with_column(["$1", "$2", "€3", "4"]), {}, "'€3' in row 3 .* another currency"),
        (PLAIN.replace("0.5", "inf"), {}, "'b' has 'inf' in row 2"),
        (
            PLAIN,
            {"label": "y"},
            "no column 'y'; set task.label. Its header names 'a', 'b', 'label'",
        ),
        (PLAIN, {"columns": ["a", "label"]}, "leave that out"),
        (PLAIN + "1,2,3,\n", {}, "no more separators in a row than in the header"),
        (PLAIN + "1,2,3,4\n", {}, "more cells in row 5"),
        (PLAIN + "1,2\n", {"label": "b"}, "fewer cells in row 5"),
        (PLAIN.encode("utf-16"), {}, "Save it again as UTF-8"),
        ((PLAIN + "é").encode("cp1252"), {}, "Save it again as UTF-8"),
        ("", {}, "no column 'label'"),
        (HEADER, {}, "no rows"),
        ("a,A,label\n1,2,3\n", {}, "two columns named 'a'"),
        ("a,label\nx,1\ny,2\n", {}, r"numbers or categories .* 'a' \(free text\)"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(saved, content, options, why):
    with pytest.raises(ValueError, match=why):
        Table(path=saved(content), **options)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("a.xlsx", "should be an Excel workbook"),
        ("a.parquet", "should be Parquet"),
        ("a.jsonl", "should be JSON Lines"),
        ("a.csv.gz", "Not a gzipped file"),
    ],
)
def test_a_file_that_is_not_what_its_name_says_is_refused(saved, name, why):
    with pytest.raises(ValueError, match=why):
        Table(path=saved(PLAIN, name))


def test_a_label_in_two_sheets_is_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="train")
        FRAME.to_excel(book, sheet_name="test")
    with pytest.raises(ValueError, match="several sheets, 'train', 'test'"):
        Table(path=tmp_path / "a.xlsx")


def test_a_file_past_the_size_limit_is_refused_also_if_it_is_packed(saved, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 500)
    content = (PLAIN * 20).encode()
    for path in (saved(content), saved(gzip.compress(content), "a.csv.gz")):
        with pytest.raises(ValueError, match="save a sample"):
            Table(path=path)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (['"never closed', "plain"], ['"never closed', "plain"]),
        (["'tis so", "the boys'"], ["'tis so", "the boys'"]),
        (['"a\t""b""\nc"', "# d"], ['a "b" c', "# d"]),
    ],
)
def test_no_quote_swallows_rows(saved, written, meant):
    texts = [*TEXTS.text[:3], written[0], *TEXTS.text[3:], written[1]]
    lines = "".join(f"{i % 2}\t{text}\n" for i, text in enumerate(texts))
    rows = Text(path=saved(f"label\ttext\n{lines}", "a.tsv")).data
    assert (len(rows.labels), list(rows.inputs[[3, -1], 0])) == (10, meant)


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("last", [3, 6])
def test_rows_between_two_stray_quotes_are_named(saved, separator, last):
    texts = TEXTS.text.replace({"note 2": '"never closed', f"note {last}": 'a disk of 5"'})
    lines = "".join(f"{text}{separator}{i % 2}\n" for i, text in enumerate(texts))
    with pytest.raises(ValueError, match=f"in row 3 .* join {last - 1} rows"):
        Text(path=saved(f"text{separator}label\n{lines}"))
    poem = TEXTS.replace("note 2", separator.join(["so", "much\ndepends", "upon\na", "barrow"]))
    poem.loc[5, "text"] = f"3 March{separator}2020\nA good day"
    assert Text(path=saved(poem.to_csv(sep=separator, index=False))).rows == 8


def test_a_quote_counts_however_late_it_comes(saved):
    lines = "".join(f"{i},{i % 2}\n" for i in range(21_000))
    assert Text(path=saved(f'text,label\n{lines}"x, y",1\n')).data.inputs[-1, 0] == "x, y"


@pytest.mark.parametrize(
    ("labels", "classes", "rows"),
    [
        (["neg", "NA", "pos", "n/a", "", "none"], ("neg", "none", "pos"), 3),
        (["1", "1.0", " 1", "10", "2", "-0.0"], ("0", "1", "2", "10"), 6),
        (["grade 10", "grade 2", "5", "grade 2"], ("5", "grade 2", "grade 10"), 4),
        (["TRUE", "False", "true"], ("false", "true"), 3),
        (["True", "1", "FALSE", "0.0"], ("0", "1"), 4),
        (["1", "True", "FALSE", "0.0"], ("0", "1"), 4),
    ],
)
def test_tables_and_texts_have_one_rule_for_classes(saved, labels, classes, rows):
    numbers = np.sqrt(np.arange(len(labels)))
    path = saved(pd.DataFrame({"text": [f"t{x}" for x in numbers], "x": numbers, "label": labels}))
    for task in (Text(path=path), Table(path=path, kind="classes")):
        assert (task.data.classes, task.rows) == (classes, rows)


def test_a_groups_total_is_left_out_and_a_name_with_that_word_is_not():
    shops = ["North", "Total", "Colgate Total", "North", "North Total", *["South", "Max"] * 6]
    values = np.random.default_rng(0).standard_normal((len(shops), 2))
    frame = pd.DataFrame(values, columns=["x", "label"]).assign(shop=shops)
    table = Table(path=frame)
    assert (table.rows, table.contents) == (16, Table(path=frame.drop(4)).contents)


def test_texts_lose_copies_and_a_last_row_of_totals(saved):
    messy = Text(path=saved(pd.concat([TEXTS, TEXTS[:3]]).to_csv(index=False) + "Total,5\n"))
    assert messy.describe()[-1] == "left out: 1 row of totals or averages; 3 rows repeating another"
    assert messy.as_json() == Text(path=TEXTS).as_json()
