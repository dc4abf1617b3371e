import io
import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from forestay.api.limits import Limits
from forestay.delivery.failures import Stalled
from forestay.delivery.sources.archives import unpack_layers
from forestay.delivery.sources.paths import resolve

NAMES = st.sampled_from(["a", "b", "d/a", "d/b"])
PATHS = st.lists(st.sampled_from(["a", "b", "d", "..", ".", "", "root"]), min_size=1, max_size=5).map(
    "/".join
)
RELATIVE = PATHS.filter(lambda path: path[:1] not in "/")
QUICK = settings(derandomize=True, database=None, max_examples=300, deadline=None)


@QUICK
@given(st.dictionaries(NAMES, PATHS.filter(bool)), PATHS)
@example({"d/a": "..", "b": "d/a/.."}, "b")
def test_a_resolved_path_is_inside_and_is_where_the_kernel_would_go(links, path):
    with tempfile.TemporaryDirectory() as outer:
        root = Path(outer).resolve() / "root"
        (root / "d").mkdir(parents=True)
        for name, target in links.items():
            (root / name).symlink_to(target)
        with suppress(Stalled):
            real = root / resolve(root, path)
            assert real.resolve() == real == Path(os.path.realpath(root / path))
            assert real.is_relative_to(root)


def test_links_that_stay_inside_are_followed(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/up").symlink_to("..")
    assert resolve(tmp_path, "d/up/d/./file") == "d/file"
    for path in ("d/up/..", f"../{tmp_path.name}/d", str(tmp_path)):
        with pytest.raises(Stalled, match="leads out"):
            resolve(tmp_path, path)


def archive(file, entries, kind=tarfile.SYMTYPE, mode="w:gz"):
    """Each entry is a name, and either a file's bytes or a link's target."""
    with tarfile.open(file, mode) as tar:
        for name, content in entries:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = kind, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return [(file, None)]


@QUICK
@given(st.lists(st.tuples(RELATIVE, st.just(b"x") | RELATIVE), max_size=4))
@example([("a", ".."), ("a/b", b"x")])
@example([("a", "../b"), ("a", b"x")])
def test_no_archive_writes_outside_its_folder(entries):
    with tempfile.TemporaryDirectory() as outer:
        root = Path(outer, *"12345", "root")
        root.mkdir(parents=True)
        layers = archive(Path(outer, "tar"), entries)
        with suppress(Stalled):
            unpack_layers(layers, root, "test", Limits())
        outside = {path.name for path in Path(outer).rglob("*") if not path.is_relative_to(root)}
        assert outside == {*"12345", "tar"}


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.FIFOTYPE])
def test_only_files_folders_and_symbolic_links_are_unpacked(tmp_path, kind):
    with pytest.raises(Stalled, match="is not a file"):
        unpack_layers(archive(tmp_path / "tar", [("a", "b")], kind), tmp_path, "test", Limits())


def test_an_archive_may_not_grow_past_the_limit(tmp_path):
    layers = archive(tmp_path / "tar", [("a", bytes(200_000))])
    with pytest.raises(Stalled, match="checkout-bytes=100000"):
        unpack_layers(layers, tmp_path, "test", Limits(checkout_bytes=100_000))


def test_a_damaged_archive_is_not_taken_for_a_shorter_one(tmp_path):
    layers = archive(tmp_path / "tar", [("a", b"x"), ("b", b"y")], mode="w")
    data = bytearray((tmp_path / "tar").read_bytes())
    data[1024] ^= 1
    (tmp_path / "tar").write_bytes(data)
    with pytest.raises(Stalled, match="not a whole"):
        unpack_layers(layers, tmp_path, "test", Limits())


def test_whiteouts_remove_only_what_earlier_layers_hold(tmp_path):
    lower = [(name, b"x") for name in ("kept", "file", "folder/a", "opaque/old")] + [("link", "kept")]
    upper = ["opaque/new", "opaque/.wh..wh..opq", ".wh.file", "./.wh.folder", ".wh.link", "no/.wh.such"]
    layers = archive(tmp_path / "1", lower) + archive(tmp_path / "2", [(name, b"") for name in upper])
    (root := tmp_path / "root").mkdir()
    unpack_layers(layers, root, "test", Limits())
    assert {str(path.relative_to(root)) for path in root.rglob("*")} == {"kept", "opaque", "opaque/new"}


@pytest.mark.parametrize("name", [".wh...", ".wh..", ".wh.", "up/.wh.1", "up/.wh..wh..opq"])
def test_no_whiteout_removes_anything_outside_its_folder(tmp_path, name):
    layers = archive(tmp_path / "1", [("up", "..")]) + archive(tmp_path / "2", [(name, b"")])
    (tmp_path / "root").mkdir()
    with pytest.raises(Stalled):
        unpack_layers(layers, tmp_path / "root", "test", Limits())
    assert {path.name for path in tmp_path.iterdir()} == {"1", "2", "root"}
