import pytest

from icl_noise import UserError
from icl_noise.store.files import read_json, remove_partial_files, write_atomically, write_json


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "value.json"
    write_json(path, 1)
    with pytest.raises(OSError, match="disk full"), write_atomically(path) as beside:
        beside.write_text("2")
        raise OSError("disk full")
    assert read_json(path) == 1
    assert list(tmp_path.iterdir()) == [path]


def test_what_a_killed_writer_left_is_cleared(tmp_path):
    write_json(tmp_path / "kept.json", 1)
    never_finished = write_atomically(tmp_path / "lost.json")
    never_finished.__enter__().write_text("half")
    remove_partial_files(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["kept.json"]


def test_a_truncated_file_is_named(tmp_path):
    (tmp_path / "cut.json").write_text('{"a": ')
    with pytest.raises(UserError, match=r"cannot read .*cut\.json"):
        read_json(tmp_path / "cut.json")
