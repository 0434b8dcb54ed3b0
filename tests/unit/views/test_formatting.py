import pytest

from orchestrator.views.formatting import format_duration, format_sparkline, sanitize_text


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0, "0s"), (89, "89s"), (90, "2m"), (3599, "1h00m"), (20_000, "5h33m"), (180_000, "2d02h")],
)
def test_format_duration(seconds, expected):
    assert format_duration(seconds) == expected


@pytest.mark.parametrize(
    ("values", "expected"), [([], ""), ([5, 5], "▁▁"), ([0, 1], "▁█"), ([0, 2, 7, 9], "▁█")]
)
def test_format_sparkline(values, expected):
    assert format_sparkline(values, width=2) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\x1b[31mred\x1b[0m", "red"),
        ("a\r\nb\rc\td", "a\nb\nc    d"),
        ("\x1b]0;title\x07", "\\x1b]0;title\\x07"),
        ("\u202e\udc80 é", "\\u202e\\udc80 é"),
    ],
)
def test_sanitize_text(text, expected):
    assert sanitize_text(text) == expected
