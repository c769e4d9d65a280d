"""The kernel cache is shared safely and stays bounded, and nothing that goes wrong with it costs more than time."""

import errno
import os
import subprocess
import time

import pytest
from calls import in_a_process
from checkers import python_calling

import manyfit as mf
from manyfit._backends import cache


def small_sum(largest_file=None):
    if largest_file is not None:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    print(mf.sum([1.0, 2.0], device="cpu"))


def test_processes_share_a_cold_cache(tmp_path):
    environment = os.environ | {"MANYFIT_CACHE": str(tmp_path)}
    command = python_calling(small_sum)
    children = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert [child.communicate()[0].strip() for child in children] == ["3.0"] * 4
    assert [path.suffix for path in tmp_path.iterdir()] == [".kernel"]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_call_works_with_a_full_cache_and_mends_a_damaged_one(tmp_path):
    environment = os.environ | {"MANYFIT_CACHE": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert in_a_process(small_sum, 100, env=environment) == "3.0"
    assert list(tmp_path.iterdir()) == []
    assert in_a_process(small_sum, env=environment) == "3.0"
    (path,) = tmp_path.iterdir()
    sound = path.read_bytes()
    path.write_bytes(sound[:100] + bytes(len(sound) - 100))
    assert in_a_process(small_sum, env=environment) == "3.0"
    assert path.read_bytes() == sound


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("MANYFIT_CACHE", str(tmp_path / "cache"))
    made = []

    def get(source="source", compiler="v1"):
        assert cache.cached(source, compiler, lambda: made.append(source) or b"code") == b"code"
        return len(made)

    return get


def test_the_cache_is_private_and_keyed_by_source_and_compiler(builds):
    assert [builds(), builds(), builds("other"), builds(compiler="v2")] == [1, 1, 2, 3]
    if os.name == "posix":
        assert all(path.stat().st_mode & 0o077 == 0 for path in [cache.folder(), *cache.folder().iterdir()])


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(b""),
        lambda path: path.chmod(0o666),
    ],
    ids=["cut", "empty", "writable-by-others"],
)
def test_a_damaged_entry_is_built_again_once(builds, damage):
    builds()
    damage(next(cache.folder().iterdir()))
    assert [builds(), builds()] == [2, 2]


def test_a_cache_that_cannot_be_written_costs_only_time(builds):
    cache.folder().write_text("a file is in the way")
    assert [builds(), builds()] == [1, 2]


def test_a_read_only_cache_is_still_read(builds, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")  # permissions would not stop root

    builds()
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(cache.tempfile, "mkstemp", refuse)
    assert [builds(), builds("new"), builds("new")] == [1, 2, 3]


def test_kernels_that_went_unused_longest_make_room_and_other_files_stay(builds, monkeypatch):
    builds("in use")
    (first,) = cache.folder().iterdir()
    monkeypatch.setattr(cache, "MOST_BYTES", 20 * first.stat().st_size)
    dead, theirs = (first.with_name(name) for name in (f"{first.stem}.a1_b.partial", "notes.kernel"))
    for path in dead, theirs:
        path.touch()
        os.utime(path, (0, 0))
    for number in range(300):
        builds(f"kernel {number}")
        for path in cache.folder().glob("*.kernel"):  # a clock that is coarse would show them all as of one age
            os.utime(path, (time.time(), path.stat().st_mtime - 1))
        assert builds("in use") == number + 2
    assert len(list(cache.folder().iterdir())) < 100
    assert (dead.exists(), theirs.exists()) == (False, True)
