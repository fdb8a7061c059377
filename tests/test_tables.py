import pytest

from berru import InputError
from berru._tables import read_table

CLEAN = "name,value,std\nfirst,1.002,0.005\nsecond,0.9990,3e-3\n"
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        table = read_table(tmp_path / "table.csv", ["name", "value", "std"])
        return table.names("name"), table.numbers("value"), table.numbers("std")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CONTINENTAL,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CONTINENTAL.replace(";", "\t"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "Benchmarks, 2024,\n\n" + CLEAN,
        "sep=;\n" + CONTINENTAL,
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("name,value,std", "Name,VALUE,Std"),
        CLEAN.replace(",", " ,\u00a0").replace("\n", " \n "),
        'name,value,std\n"first", "1,002","0,005"\n"second","0,9990","3E-03"\n',
        ',std,note,name,value\n0,.005,"two,\nlines",first,+1.002\n1,0.003,,second,0.999\n',
    ],
)
def test_tables_as_people_save_them(read, text):
    assert read(text) == (["first", "second"], [1.002, 0.999], [0.005, 0.003])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.9990", ""), "row 3, column 'value': the cell is empty"),
        (CLEAN.replace(",3e-3", ""), "row 3, column 'std': the cell is empty"),
        ("Title\n\n" + CLEAN.replace("0.005", "n/a"), "row 4, column 'std': 'n/a' is not"),
        (CLEAN.replace("0.005", "0.5%"), "row 2, column 'std': '0.5%' is not"),
        (CLEAN.replace("0.005", "nan"), "row 2, column 'std': 'nan' is not"),
        (CLEAN.replace("0.005", "1e999"), "row 2, column 'std': '1e999' is not"),
        (CLEAN.replace("second", "first"), "row 3, column 'name': 'first' is already in row 2"),
        (CLEAN.replace("1.002", '"1,002"'), "row 2, column 'value': '1,002' is ambiguous"),
        (CONTINENTAL.replace("1,002", "1.002"), "row 2, column 'value': '1.002' is ambiguous"),
        ("name;value;std\nfirst;1,002;5\n", "row 2, column 'value': .* Write 1,0020 or 1002"),
        (CLEAN.replace(".", ","), "row 2, column 5: '005' has no heading"),
        (CLEAN + "Checked in May\n", "row 4, column 'value': the cell is empty"),
        (CLEAN + CLEAN.splitlines()[0], "row 4, column 'value': 'value' is not"),
        ("zeroth,1.0,0.1\n" + CLEAN, "row 1: data above the header"),
        ('name,value,std,note\na,1,1,"open\nb,1,1,\n', "row 2: a quote is left open"),
        (CLEAN.replace("std", "std,Std"), "row 1: two columns are named 'std'"),
        (CLEAN.replace("std", "sigma"), "Row 1 lacks 'std'"),
        ("name,value,std\n", "no rows below its header"),
        ("", "needs a header"),
    ],
)
def test_refusal_names_file_row_column_and_cause(read, text, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read(text)


def test_other_encodings_are_refused_with_the_remedy(read):
    with pytest.raises(InputError, match=r"line 3: .*Save the file as UTF-8"):
        read(CLEAN.replace("second", "sphère"), "cp1252")
