"""A saved file comes back as it was, or is refused with the reason."""

import errno
import os
import pickle
import signal
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from calls import fit, trained_population, trained_rbm
from checkers import python_calling
from numpy.testing import assert_array_equal

import manyfit as mf
from manyfit import _store
from manyfit._store import Stored

SMALL = Stored("thing", {"n": 1}, {"a": np.arange(100.0)})
KINDS = {"fit": (fit, "params"), "population": (trained_population, "parameters"), "rbm": (trained_rbm, "weights")}
each_kind = pytest.mark.parametrize("kind", KINDS)


def saved(kind, path):
    """Returns the numbers that the file must give back."""
    make, name = KINDS[kind]
    (thing := make("cpu")).save(path)
    return getattr(thing, name)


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


def killed_while_saving(kind, path, moment):
    import resource

    thing = KINDS[kind][0]("cpu")
    pickle.dumps(thing)  # any kernel that saving needs goes to the cache now
    if moment == "writing":  # the system kills a process whose file outgrows the limit
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
    else:
        os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    thing.save(path)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("moment", ["writing", "renaming"])
@each_kind
def test_a_kill_during_a_save_leaves_the_old_file_whole(path, kind, moment):
    old, command = path.read_bytes(), python_calling(killed_while_saving, kind, str(path), moment)
    ended = subprocess.run(command, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}, timeout=300)
    assert -ended.returncode == (signal.SIGXFSZ if moment == "writing" else signal.SIGKILL)
    assert [each.suffix for each in path.parent.iterdir() if each != path] == [".partial"]
    assert path.read_bytes() == old
    expected = saved(kind, path)
    assert_array_equal(getattr(mf.load(path), KINDS[kind][1]), expected)


@each_kind
def test_a_file_cut_short_anywhere_is_refused(path, kind):
    saved(kind, path)
    content = path.read_bytes()
    for length in {*range(12), *range(0, len(content), 29), len(content) - 1}:
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"saved'.*(cut short|empty|not a safetensors file)"):
            mf.load(path)


@each_kind
def test_a_changed_byte_is_refused_or_does_no_harm(path, kind):
    """Every byte of the header, where the checksum does not reach, and some of the data."""
    expected = saved(kind, path)
    content, rng = path.read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(content[:8], "little")
    for place in [*range(header), *rng.integers(header, len(content), 20)]:
        path.write_bytes(content[:place] + bytes([content[place] ^ 1 << rng.integers(7)]) + content[place + 1 :])
        try:
            outcome = getattr(mf.load(path), KINDS[kind][1])
        except ValueError as error:
            outcome = str(error)
        assert "saved'" in outcome if isinstance(outcome, str) else np.array_equal(outcome, expected), place


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(SMALL.arrays), "not a safetensors file"),
        (b"x,y\n1,2\n", "not a safetensors file"),
        (safetensors.numpy.save(SMALL.arrays), "not saved by manyfit"),
        (safetensors.numpy.save(SMALL.arrays, {"format": "pt"}), "not saved by manyfit"),
        (b"\xff" * 8 + b"{}", "header is broken"),
    ],
    ids=["pickle", "table", "bare", "pytorch", "endless"],
)
def test_a_foreign_file_is_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"saved'.*{message}"):
        mf.load(path)


@each_kind
def test_a_newer_file_asks_for_an_upgrade(path, kind):
    saved(kind, path)
    stored = _store.read(path)
    for newer in stored._replace(version=_store.VERSION + 1), stored._replace(kind="forest"):
        _store.save(path, newer)
        with pytest.raises(ValueError, match=r"saved'.*Upgrade"):
            mf.load(path)


@each_kind
def test_a_file_that_lacks_a_piece_is_refused_or_needs_none(path, kind):
    expected = saved(kind, path)
    stored, refused = _store.read(path), 0
    for field in ("settings", "arrays"):
        for name in getattr(stored, field):
            _store.save(
                path, stored._replace(**{field: {k: v for k, v in getattr(stored, field).items() if k != name}})
            )
            try:
                assert_array_equal(getattr(mf.load(path), KINDS[kind][1]), expected)
            except ValueError as error:
                refused += "is damaged" in str(error) or pytest.fail(str(error))
    assert refused >= 5


def test_a_bad_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        _store.save(tmp_path / "nowhere" / "file", SMALL)
    with pytest.raises(FileNotFoundError, match="nothing"):
        _store.read(tmp_path / "nothing")
    with pytest.raises(ValueError, match="folder"):
        _store.save(tmp_path, SMALL)
    with pytest.raises(TypeError, match=r"^path"):
        _store.read(3)
