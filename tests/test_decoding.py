import pytest

from opmetrics.decoding import decode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize(
    ("word", "encoding", "stated"),
    [
        *((word, each, "cp1252") for word in ("✅", "ÅÄÖ", "दिल्ली") for each in UNICODE),
        *((word, "cp1252", "cp1252") for word in ("Zürich", "ÅÄÖ", "€")),
        ("Łódź", "utf-8", "cp1250"),
        ("Łódź", "cp1250", "Windows-1250"),
        ("Köln", "latin-1", "ISO-8859-1"),
        ("東京", "shift_jis", "sjis"),
    ],
)
def test_a_table_that_looks_nothing_like_prose_keeps_its_text(word, encoding, stated):
    text = "label;site\n" + f"1;{word}\n" * 60
    assert str(decode(text.encode(encoding), stated)) == text


def test_bytes_that_fit_no_encoding_give_nothing():
    assert decode(b"site\n\x81\n", "cp1252") is None
