"""A snapshot is the work of hostile code: what the client checks before it keeps or pushes one."""

import io
import tarfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxrun import TransferError
from sandboxrun.client.snapshots import layers
from sandboxrun.client.snapshots.files import Description, Tally, examine, with_defaults
from sandboxrun.common.images import pinned

DESCRIPTION = Description({"privileges": "Root"}, "example.test/a:1", "example.test/a@sha256:1")


def sealed(archive):
    return archive + f"sandboxrun-snapshot 1 {len(archive)} {zlib.crc32(archive):08x}\n".encode().ljust(512, b"\0")


FILE = sealed(bytes(range(256)) * 8) + DESCRIPTION.encode()


@given(st.lists(st.integers(0, 2560)))
def test_the_seal_is_found_however_the_stream_is_cut_into_frames(cuts):
    stream, tally = FILE[:2560], Tally()
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        tally.add(stream[start:end])
    assert (tally.is_sealed, tally.length) == (True, 2048)


def test_a_whole_file_is_taken_unless_it_is_too_large():
    assert examine(io.BytesIO(FILE), "a", 2560) == (DESCRIPTION, 2560)
    with pytest.raises(TransferError, match="over 2559 bytes"):
        examine(io.BytesIO(FILE), "a", 2559)


@given(st.integers(0, len(FILE) - 1), st.integers(1, 255))
def test_any_cut_or_changed_byte_is_refused(place, change):
    changed = FILE[:place] + bytes([FILE[place] ^ change]) + FILE[place + 1 :]
    for damaged in (FILE[:place], FILE[place + 1 :], changed, FILE + b"\n"):
        with pytest.raises(TransferError):
            examine(io.BytesIO(damaged), "a", 10**6)


def entry(name, kind=tarfile.REGTYPE, **fields):
    made = tarfile.TarInfo(name)
    for key, value in (fields | {"type": kind}).items():
        setattr(made, key, value)
    return made


def check(folder, *entries, after=b""):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for each in entries:
            archive.addfile(each)
        end = archive.offset
    (path := folder / "layer.tar").write_bytes(data.getvalue()[:end] + after + bytes(1024))
    layers.check_layer(path)


FOLDER, LINK = entry("a", tarfile.DIRTYPE), entry("link", tarfile.SYMTYPE, linkname="/.sandboxrun")
FORGED = {
    "a parent step": [FOLDER, entry("a/..")],
    "an absolute name": [entry("/etc")],
    "a folder that never came": [entry("a/b")],
    "through a link": [LINK, entry("link/runner")],
    "a folder that becomes a link": [FOLDER, entry("a", tarfile.SYMTYPE, linkname="/"), entry("a/b")],
    "the runner": [entry(".sandboxrun", tarfile.DIRTYPE)],
    "the runner's deletion": [entry(".wh..sandboxrun")],
    "a hard link to the image": [entry("b", tarfile.LNKTYPE, linkname=".sandboxrun/runner")],
    "a hard link to a link": [LINK, entry("b", tarfile.LNKTYPE, linkname="link")],
    "a deletion of the parent": [FOLDER, entry("a/.wh...")],
    "a capability": [entry("b", pax_headers={"SCHILY.xattr.security.capability": "x"})],
    "a device": [entry("mem", tarfile.CHRTYPE)],
    "a huge header": [entry("b", pax_headers={"a": "x" * 2**21})],
}


def test_a_plain_layer_passes(tmp_path):
    check(tmp_path, FOLDER, LINK, entry("a/b"), entry("a/.wh.c"), entry("c", tarfile.LNKTYPE, linkname="a/b"))


@pytest.mark.parametrize("entries", FORGED.values(), ids=FORGED)
def test_a_forged_layer_is_not_pushed(tmp_path, entries):
    with pytest.raises(TransferError, match="refused"):
        check(tmp_path, *entries)


def test_nor_is_one_with_too_many_entries_or_with_some_behind_a_bad_header(tmp_path, monkeypatch):
    with pytest.raises(TransferError, match="no proper end"):
        check(tmp_path, FOLDER, after=b"?" * 512 + entry(".sandboxrun").tobuf())
    monkeypatch.setattr(layers, "MAX_ENTRIES", 2)
    with pytest.raises(TransferError, match="over 2 entries"):
        check(tmp_path, *map(entry, "abc"))


def test_a_copy_takes_over_what_its_maker_leaves_out():
    source = {"privileges": "Root", "resources": {"disk": "9Gi", "cpu": 2}}
    assert with_defaults({"resources": {"cpu": 1}}, source) == source | {"resources": {"disk": "9Gi", "cpu": 1}}
    assert with_defaults({"privileges": "None"}, source) == {"privileges": "None", "resources": {"cpu": 2}}
    assert with_defaults({"size": "small"}, source) == {"privileges": "Root", "size": "small"}


@pytest.mark.parametrize(
    ("name", "image_id", "reference"),
    [
        ("example.test:5/a:1", "example.test:5/a@sha256:1", "example.test:5/a@sha256:1"),
        ("example.test/a", "docker-pullable://example.test/a@sha256:1", "example.test/a@sha256:1"),
        ("example.test/a:1", "sha256:1", None),
        ("example.test/a:1", "example.test/import-2030@sha256:1", None),
        ("localhost/a:1", "localhost/a@sha256:1", None),
    ],
)
def test_only_a_pulled_image_can_be_pinned(name, image_id, reference):
    assert pinned(name, image_id) == reference
