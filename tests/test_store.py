"""A saved file comes back as it was, or is refused with the reason."""

import errno
import os
import pickle

import numpy as np
import pytest
import safetensors.numpy

from manyfit import _store
from manyfit._store import Stored

SMALL = Stored("thing", {"n": 1}, {"a": np.arange(100.0)})


@pytest.fixture
def path(tmp_path):
    _store.save(tmp_path / "saved", SMALL)
    return tmp_path / "saved"


def test_arrays_of_any_layout_and_any_text_come_back(path):
    grid = np.arange(24.0).reshape(4, 6)
    arrays = {"strided": grid.T[::-2], "swapped": grid.astype(">f4"), "lone": np.array(7), "none": np.zeros((0, 3))}
    settings = {"names": ['größe "x"\n'], "seed": 2**64 - 1, "clamp": None}
    _store.save(path, Stored("thing", settings, arrays))
    back = _store.read(path)
    assert (back.kind, back.settings, back.version) == ("thing", settings, _store.VERSION)
    assert {k: (a.shape, a.tolist()) for k, a in back.arrays.items()} == {
        k: (a.shape, a.tolist()) for k, a in arrays.items()
    }


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch, failure):
    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        _store.save(path, SMALL._replace(kind="other"))
    assert _store.read(path).kind == "thing"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_saving_again_keeps_links_and_permissions(path):
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    _store.save(link, SMALL._replace(kind="other"))
    assert link.is_symlink()
    assert (_store.read(path).kind, path.stat().st_mode & 0o777) == ("other", 0o640)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:30], "cut short"),
        (lambda content: b"", "empty"),
        (lambda content: content[:-1] + b"\1", "checksum"),
        (lambda content: content.replace(b": 1}", b": 2}"), "checksum"),
        (lambda content: pickle.dumps(SMALL.arrays), "not a safetensors file"),
        (lambda content: safetensors.numpy.save(SMALL.arrays), "not saved by manyfit"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(path, spoil, message):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"saved'.*{message}"):
        _store.read(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    _store.save(path, SMALL._replace(version=_store.VERSION + 1))
    with pytest.raises(ValueError, match="Upgrade"):
        _store.read(path)


def test_a_bad_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        _store.save(tmp_path / "nowhere" / "file", SMALL)
    with pytest.raises(FileNotFoundError, match="nothing"):
        _store.read(tmp_path / "nothing")
    with pytest.raises(ValueError, match="folder"):
        _store.save(tmp_path, SMALL)
    with pytest.raises(TypeError, match=r"^path"):
        _store.read(3)
