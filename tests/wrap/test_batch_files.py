import pytest

from mcpsight.record.taps.stdio.batch_files import command_line


@pytest.mark.parametrize(
    ("argument", "written"),
    [("-y", "-y"), ("%PATH%", '""^%"PATH"^%""'), ('a\\"&b', '"a\\\\""&b"'), ("a,b=c", '"a,b=c"')],
)
def test_what_cmd_would_read_as_its_own_is_hidden_from_it(argument, written):
    assert command_line("npx.cmd", [argument]).endswith(f'/c "npx.cmd {written}"')


def test_a_line_break_is_refused_since_cmd_would_drop_the_rest():
    with pytest.raises(OSError, match="line break"):
        command_line("npx.cmd", ["a\nb"])
