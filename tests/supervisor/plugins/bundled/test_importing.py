"""Downloads go through hookrun.unpack, hookrun.library and hookrun.sort into real libraries."""

import random
import shutil
import tarfile
import unicodedata
import uuid

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError, drop_report
from support.archives import by_libarchive, rar4_parts, rar5_parts, tar_of, zip_of
from support.http import LoopbackServer

VIDEO = random.Random(1).randbytes(9000)
RELEASE = "Night.Watch.S01E02.720p.HDTV-GRP"
EPISODE = "tv/Night Watch/Season 01/Night Watch S01E02"
INSIDE = {"grp-a1b2.mkv": VIDEO, "grp.nfo": b"notes"}


class Shelves:
    """`dl` holds the downloads, and is the save folder. Only `tv` allows replacing."""

    def __init__(self, root, host):
        self.root, self.host = root, host

    def put(self, files):
        """Files that are given as a list each hold their own name."""
        for name in files:
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files[name] if isinstance(files, dict) else name.encode())

    def finalize(self, name, files=(), mode="link"):
        """`files` are those of a folder, or the bytes of a single file."""
        if isinstance(files, bytes):
            self.put({f"dl/{name}": files})
        else:
            given = files if isinstance(files, dict) else {each: each.encode() for each in files}
            self.put({f"dl/{name}/{each}": data for each, data in given.items()})
        save = self.root / "dl"
        task = self.host.finalize(uuid.uuid4().hex, save / name, save_dir=save, mode=mode)
        assert task.status == "completed"
        assert list((self.root.parent / "home").rglob("draft-*")) == []
        return task

    def import_all(self, mode="link"):
        for path in sorted((self.root / "dl").iterdir()):
            self.host.import_path(path, mode=mode)

    def held(self, *folders):
        found = (
            path for each in folders or ("tv", "films") for path in (self.root / each).rglob("*")
        )
        return {str(it.relative_to(self.root)): it.read_bytes() for it in found if it.is_file()}

    def rules(self, task):
        return {each.name.split("/", 1)[-1]: each.rule for each in self.host.tasks.files(task.id)}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    root = tmp_path_factory.mktemp("importing") / "media"
    libraries = {name: {"path": root / name} for name in ("tv", "films", "music")}
    libraries["tv"]["allow_replace"] = True
    settings = {"libraries": libraries, "ingest": {"transmission": {"save_dir": root / "dl"}}}
    with BlockingSupervisor(root.parent / "home", settings=settings) as host:
        for name in ("unpack", "library", "sort"):
            host.plugins.install(f"hookrun.{name}", approve=True)
        yield Shelves(root, host)


@pytest.fixture
def shelves(shared):
    for name in ("dl", "tv", "films", "music"):
        (shared.root / name).mkdir(parents=True)
    yield shared
    shutil.rmtree(shared.root)


@pytest.fixture
def configure(shelves):
    changed = []

    def configure(plugin, **values):
        changed.append((plugin, list(values)))
        shelves.host.plugins.configure(plugin, values)

    yield configure
    for plugin, keys in changed:
        shelves.host.plugins.configure(plugin, unset=keys)


def warned(task):
    return "\n".join(each.message for each in task.warnings)


def test_a_season_pack_is_linked_and_importing_it_again_changes_nothing(shelves):
    files = {
        "Night.Watch.S01E01.720p.mkv": b"a very short episode",
        "Night.Watch.S01E02E03.720p.mkv": b"two",
        "Night.Watch.S01E04.720p.mkv.part": b"unfinished",
        "Subs/Night.Watch.S01E02E03.720p/2_English.srt": b"words",
        "Night.Watch.S01E01.720p.sample.mkv": VIDEO,
        "grp.nfo": b"notes",
        "bloopers.mkv": b"odd",
    }
    task = shelves.finalize("Night.Watch.S01.720p-GRP", files)
    start = "tv/Night Watch/Season 01/Night Watch S01E0"
    filed = {f"{start}1.mkv": b"a very short episode", f"{start}2-E03.mkv": b"two"}
    assert shelves.held() == filed | {f"{start}2-E03.en.srt": b"words"}
    assert (shelves.root / f"{start}1.mkv").stat().st_nlink == 2
    assert len(shelves.held("dl")) == len(files)
    assert shelves.rules(task)["Night.Watch.S01E01.720p.sample.mkv"] == "sample"
    [warning] = task.warnings
    assert "bloopers.mkv: Not filed" in warning.message

    before = shelves.held("")
    shelves.finalize("Night.Watch.S01.720p-GRP")
    assert shelves.held("") == before


def test_a_moved_film_leaves_its_notes_and_comes_back_with_an_undo(shelves):
    name, film = "Low.Tide.2020.1080p.BluRay-GRP", "films/Low Tide (2020)/Low Tide (2020)"
    task = shelves.finalize(name, ["a1b2c3.mkv", "Subs/French.srt", "grp.nfo"], "move")
    assert set(shelves.held("")) == {f"{film}.mkv", f"{film}.fr.srt", f"dl/{name}/grp.nfo"}
    shelves.host.undo(task.id)
    assert (len(shelves.held("dl")), list((shelves.root / "films").iterdir())) == (3, [])


def test_a_proper_replaces_an_episode_and_its_subtitles_until_it_is_undone(shelves):
    shelves.finalize(RELEASE, {"a.mkv": b"faulty", "a.en.srt": b"late"})
    before = shelves.held()
    proper = RELEASE.replace("720p", "PROPER.720p")
    task = shelves.finalize(proper, {"b.mp4": b"mended", "b.en.srt": b"timely"})
    shown = {name: data for name, data in shelves.held().items() if "/." not in name}
    assert shown == {f"{EPISODE}.mp4": b"mended", f"{EPISODE}.en.srt": b"timely"}

    after = shelves.held()
    shelves.finalize(proper)
    assert "the library has another" in warned(shelves.finalize(RELEASE))
    assert shelves.held() == after
    shelves.host.undo(task.id)
    assert shelves.held() == before


@pytest.mark.parametrize(
    ("held", "name", "advice"),
    [
        (EPISODE, "Night.Watch.S01E02.2160p.mkv", ""),
        (EPISODE, "Night Watch - S01E02 - Proper Planning [720p].mkv", ""),
        (EPISODE, "Night.Watch.S01E02.Real.720p.WEB.mkv", ""),
        (
            "films/Ebb (2020)/Ebb (2020)",
            "Ebb.2020.PROPER.720p.mkv",
            "libraries.films.allow_replace",
        ),
    ],
)
def test_nothing_else_replaces_a_file(shelves, held, name, advice):
    shelves.put({f"{held}.mkv": b"first"})
    task = shelves.finalize(name, b"second")
    assert shelves.held() == {f"{held}.mkv": b"first"}
    assert "the library has another" in warned(task)
    assert advice in warned(task)


def test_another_file_of_the_very_same_size_is_kept_beside_it_with_a_warning(shelves):
    shelves.put({f"{EPISODE}.mkv": b"first"})
    [warning] = shelves.finalize(f"{RELEASE}.mkv", b"other").warnings
    assert shelves.held() == {f"{EPISODE}.mkv": b"first", f"{EPISODE} (1).mkv": b"other"}
    assert (warning.code, warning.plugin_id) == ("host.rename_ignored", "hookrun.library")
    assert "Night Watch S01E02 (1).mkv" in warning.message
    assert shelves.finalize(f"{RELEASE}.mkv").warnings == []


def test_the_webhook_tells_what_reached_a_library_from_what_did_not(shelves):
    plugins = shelves.host.plugins
    with LoopbackServer() as server:
        plugins.install("hookrun.webhook", approve=True)
        try:
            plugins.configure("hookrun.webhook", {"url": server.route("/"), "format": "text"})
            shelves.finalize("Pack", ["Night.Watch.S01E01.mkv", "Night.Watch.S01E02.mkv"])
            shelves.finalize("Holiday 2019.mp4", VIDEO)
            shelves.host.deliveries.drain()
        finally:
            plugins.uninstall("hookrun.webhook")
    assert [request.body.decode() for request in server.requests] == [
        f"Downloaded: Season 01, in {shelves.root}/tv/Night Watch",
        "Downloaded: Holiday 2019.mp4",
    ]


def test_a_folder_that_the_library_spells_in_its_own_way_is_used(shelves):
    show = unicodedata.normalize("NFD", "tv/Léa's Law & Order: Paris")
    shelves.put([f"{show}/Season 1/Léa's Law & Order: Paris S01E01.mkv", "tv/Go!/Season 01/a.mkv"])
    before = set(shelves.held())
    names = [f"leas.law.and.order.paris.s01e0{number}.mkv" for number in (1, 2)]
    task = shelves.finalize("Mixed", [*names, "Go!! S01E01.mkv"])
    assert set(shelves.held()) - before == {
        f"{show}/Season 1/Leas Law and Order Paris S01E02.mkv",
        "tv/Go!!/Season 01/Go!! S01E01.mkv",
    }
    assert shelves.rules(task)[names[0]] == "already in the library"


@pytest.mark.parametrize(
    ("name", "files", "warnings"),
    [
        ("Holiday 2019", {"beach.mp4": b"sand"}, 1),
        ("Low Tide (2020) [FLAC]", {"01.flac": VIDEO, "clip.mp4": b"song"}, 0),
        ("project", {"src/index.ts": b"export {};"}, 0),
    ],
)
def test_what_is_no_episode_or_film_stays(shelves, name, files, warnings):
    task = shelves.finalize(name, files, "move")
    assert shelves.held("") == {f"dl/{name}/{each}": data for each, data in files.items()}
    assert len(task.warnings) == warnings


def test_an_absent_library_is_not_made_and_the_download_can_follow_later(shelves):
    (shelves.root / "tv").rmdir()
    with pytest.raises(HookError, match=r"host\.library_unavailable"):
        shelves.finalize(f"{RELEASE}.mkv", VIDEO, "move")
    assert not (shelves.root / "tv").exists()
    (shelves.root / "tv").mkdir()
    shelves.finalize(f"{RELEASE}.mkv")
    assert shelves.held() == {f"{EPISODE}.mkv": VIDEO}


def test_a_layout_places_a_video_and_its_subtitles(shelves, configure):
    configure("hookrun.library", episodeLayout="{title}/{season}x{episode} [{resolution}]")
    shelves.finalize(RELEASE, ["a.mkv", "a.ger.forced.srt"])
    start = "tv/Night Watch/1x02 [720p]"
    assert set(shelves.held()) == {f"{start}.mkv", f"{start}.de.forced.srt"}


def test_sort_takes_an_unpacked_album_to_its_library_file_by_file(shelves, configure):
    rules = [
        {"perFile": True, "kinds": ["audio"], "library": "music", "folder": "{parent|words}"},
        {"perFile": True, "extensions": ["log", "zip"], "leave": True},
    ]
    configure("hookrun.sort", rules=rules)
    task = shelves.finalize("Low.Tide.zip", zip_of({"01.flac": b"song", "rip.log": b""}), "move")
    assert set(shelves.held("")) == {"music/Low Tide/01.flac", "dl/Low.Tide.zip"}
    assert shelves.rules(task)["01.flac"] == "rule 1"


def numbered(pattern, parts):
    return {pattern.format(number): part for number, part in enumerate(parts, 1)}


def old_style(parts):
    return dict(zip(["grp.rar", "grp.r00", "grp.r01"], parts, strict=True))


SEVEN_ZIP = by_libarchive(INSIDE, "7zip")
RAR4, RAR5 = rar4_parts("grp-a1b2.mkv", VIDEO, 3), rar5_parts("grp-a1b2.mkv", VIDEO, 11)
ARCHIVES = {
    "zip": {"grp.zip": zip_of(INSIDE)},
    "7z in parts": numbered("grp.7z.00{}", [SEVEN_ZIP[:999], SEVEN_ZIP[999:]]),
    "tar": {"grp.tar.gz": tar_of(INSIDE, "gz")},
    "rar 4": old_style(RAR4),
    "rar 4 with recovery": old_style(rar4_parts("grp-a1b2.mkv", VIDEO, 3, recovery=True)),
    "rar 5": numbered("grp.part{}.rar", RAR5),
    "rar in zips": numbered("grp{}.zip", [zip_of({k: v}) for k, v in old_style(RAR4).items()]),
}


@pytest.mark.parametrize("kind", ARCHIVES)
def test_an_archived_release_reaches_the_library_and_goes_on_seeding(shelves, kind):
    files = ARCHIVES[kind] | {"Subs/grp.subs.rar": rar4_parts("English.srt", b"words", 1)[0]}
    task = shelves.finalize(RELEASE, files)
    seeding = {f"dl/{RELEASE}/{name}": data for name, data in files.items()}
    assert shelves.held("") == seeding | {f"{EPISODE}.mkv": VIDEO, f"{EPISODE}.en.srt": b"words"}
    assert {shelves.rules(task)[name] for name in files} == {"an archive, unpacked"}
    assert task.warnings == []
    shelves.host.undo(task.id)
    assert shelves.held("") == seeding


BAD = [
    ("unsafe", {"grp.zip": zip_of(INSIDE | {"../../out.mkv": b"x"})}),
    ("unsafe", {"grp.tar": tar_of({"a.mkv": b""}, type=tarfile.SYMTYPE, linkname="../a")}),
    ("too_large", {"grp.zip": zip_of(INSIDE | {"zeros": bytes(65 << 20)})}),
    ("encrypted", {"grp.rar": rar5_parts("a.mkv", VIDEO, 1, record=1)[0]}),
    ("damaged", {"grp.rar": RAR4[0], "grp.r01": RAR4[2]}),
    ("damaged", old_style([RAR4[0], RAR4[1].replace(VIDEO[4000:4004], b"rust"), RAR4[2]])),
    ("unsupported", {"grp.z01": b"PK\x07\x08", "grp.zip": zip_of(INSIDE)[4:]}),
]


@pytest.mark.parametrize(("code", "files"), BAD, ids=[code for code, _ in BAD])
def test_a_bad_archive_is_named_leaves_nothing_and_holds_up_no_other(shelves, code, files):
    pack = {f"{RELEASE}/{name}": data for name, data in files.items()}
    pack["good.zip"] = zip_of({"Night.Watch.S01E03.mkv": VIDEO})
    task = shelves.finalize("Pack", pack)
    seeding = {f"dl/Pack/{name}": data for name, data in pack.items()}
    assert shelves.held("") == seeding | {f"{EPISODE[:-1]}3.mkv": VIDEO}
    [warning] = task.warnings
    assert warning.message.startswith(f"Pack/{RELEASE}/grp.")
    assert warning.message.endswith(f"[host.archive.{code}]")


def test_an_archived_episode_that_the_library_has_is_not_left_lying_about(shelves):
    shelves.put({f"{EPISODE}.mkv": b"first"})
    assert "the library has another" in warned(shelves.finalize(RELEASE, ARCHIVES["zip"]))
    assert set(shelves.held("")) == {f"{EPISODE}.mkv", f"dl/{RELEASE}/grp.zip"}


def test_any_other_archive_is_unpacked_beside_itself_once(shelves, configure):
    configure("hookrun.sort", byKind=False)
    members = {"a/b.txt": b"b", ".hidden": b"h", ".hookrun-1.stage": b"s"}
    shelves.finalize("notes.tar.gz", tar_of(members, "gz"))
    shelves.finalize("Papers", {"a.zip": zip_of({"a.pdf": b"a", "__MACOSX/._a.pdf": b""})})
    shelves.finalize("Papers")
    names = ["notes.tar.gz", "notes/a/b.txt", "notes/.hidden", "notes/hookrun-1.stage"]
    names += ["Papers/a.zip", "Papers/a.pdf"]
    assert set(shelves.held("")) == {f"dl/{name}" for name in names}


@pytest.mark.parametrize("mode", ["link", "move"])
@pytest.mark.parametrize("kind", ["rar 4", "rar in zips"])
def test_an_undo_needs_every_part_of_an_archive(shelves, kind, mode):
    task = shelves.finalize(RELEASE, ARCHIVES[kind], mode)
    (shelves.root / "dl" / RELEASE / list(ARCHIVES[kind])[-1]).unlink()
    with pytest.raises(HookError, match="is the only copy"):
        shelves.host.undo(task.id)
    assert shelves.held() == {f"{EPISODE}.mkv": VIDEO}


UNFILED = {
    "not recognised": {"Holiday 2019.mp4": VIDEO},
    "a folder": {"Holiday/beach.mp4": VIDEO, "Holiday/notes.txt": b"sand"},
    "a sample": {f"{RELEASE}.sample.mkv": VIDEO},
    "held": {f"{RELEASE}.mkv": VIDEO},
    "held and archived": {f"{RELEASE}/grp.zip": zip_of(INSIDE)},
    "damaged": {"papers.zip": b"PK\x03\x04"},
}


@pytest.mark.parametrize("kind", UNFILED)
@pytest.mark.parametrize("way", ["link", "move", "in the save folder", "seeding"])
def test_what_could_not_be_filed_stays_where_it_is_with_a_warning(shelves, kind, way):
    host, folder = shelves.host, "dl" if way == "in the save folder" else "elsewhere"
    shelves.put({f"{folder}/{name}": data for name, data in UNFILED[kind].items()})
    shelves.put({f"{EPISODE}.mkv": b"first"})
    before, [path] = shelves.held(""), (shelves.root / folder).iterdir()
    if way == "seeding":
        report = {"downloader": "transmission", "save_path": str(path.parent), "name": path.name}
        drop_report(shelves.root.parent / "home", report)
        host.inbox.drain()
        result = host.tasks.get(host.inbox.list()[-1].task_id)
        assert result.file_path == str(path)
    else:
        mode = "move" if way == "move" else "link"
        result = host.import_path(path, save_dir=shelves.root / "dl", mode=mode)
    assert (shelves.held(""), len(result.warnings)) == (before, 1)


def test_what_is_handed_over_or_has_a_rule_or_is_no_video_is_still_placed(shelves, configure):
    configure("hookrun.sort", rules=[{"match": "lecture", "folder": "Talks"}])
    save = shelves.root / "dl"
    shelves.put({"work/Album/1.flac": VIDEO, "work/Album/clip.mp4": b"song"})
    shelves.put(["work/Lecture 03.mp4", "work/a.mp4", "work/b.mp4"])
    for name in ("Album", "Lecture 03.mp4"):
        shelves.host.import_path(shelves.root / "work" / name, save_dir=save)
    shelves.host.finalize("handed-over", shelves.root / "work/a.mp4", save_dir=save)
    report = {"downloader": "yt-dlp", "path": f"{shelves.root}/work/b.mp4", "save_dir": str(save)}
    drop_report(shelves.root.parent / "home", report)
    shelves.host.inbox.drain()
    names = ["Album/1.flac", "Album/clip.mp4", "Talks/Lecture 03.mp4", "a.mp4", "b.mp4"]
    assert set(shelves.held("dl")) == {f"dl/{name}" for name in names}


@pytest.mark.parametrize("mode", ["link", "copy", "move"])
def test_importing_a_save_folder_again_changes_nothing(shelves, configure, mode):
    if mode != "move":
        rules = [{"extensions": ["pdf"], "rename": "Read {stem}"}]
        configure("hookrun.sort", rules=[*rules, {"kinds": ["folder"], "folder": "Folders"}])
    tags = ("720p", "PROPER.720p", "REAL.REPACK.720p")
    shelves.put([f"dl/Night.Watch.S01E02.{tag}.mkv" for tag in tags])
    shelves.put({"dl/a.pdf": b"a", "dl/papers.zip": zip_of({"b.txt": b"b"})})
    shelves.put(["dl/Album/1.flac", "dl/Album/2.flac"])
    shelves.import_all(mode)
    before = shelves.held("")
    assert b"REPACK" in before[f"{EPISODE}.mkv"]
    shelves.import_all(mode)
    assert shelves.held("") == before


@pytest.mark.parametrize("unfinished", [[], ["work/.ssh/c.part"]])
def test_a_download_with_a_hidden_name_joins_no_hidden_folder(shelves, unfinished):
    shelves.put(["dl/.ssh/config", "work/.ssh/a", "work/.ssh/b", *unfinished])
    for _ in range(2):
        shelves.host.import_path(shelves.root / "work/.ssh", save_dir=shelves.root / "dl")
    assert set(shelves.held("dl")) == {"dl/.ssh/config", "dl/ssh/a", "dl/ssh/b"}


@pytest.mark.parametrize("folder", ["films", "dl"])
def test_a_folder_of_the_settings_is_not_removed_by_the_move_that_empties_it(shelves, folder):
    shelves.put({f"{folder}/Misfiled/{RELEASE}.mkv": VIDEO})
    shelves.host.import_path(shelves.root / folder, mode="move")
    assert shelves.held("") == {f"{EPISODE}.mkv": VIDEO}
    assert list((shelves.root / folder).iterdir()) == []


def test_a_correction_that_was_replaced_stays_out_until_that_is_undone(shelves):
    first, second = (f"Far.Shore.S01E01.{tag}.720p.mkv" for tag in ("PROPER", "REAL.REPACK"))
    place = "tv/Far Shore/Season 01/Far Shore S01E01.mkv"
    shelves.finalize(first, b"proper")
    shelves.host.undo(shelves.finalize(second, b"mended again").id)
    (shelves.root / place).unlink()
    shelves.put({place: b"another"})
    shelves.finalize(first)
    assert shelves.held()[place] == b"proper"
    shelves.finalize(second)
    for kept in shelves.root.rglob("*.replaced"):
        kept.unlink()
    assert shelves.rules(shelves.finalize(first)) == {first: "a later file has replaced it"}
    assert shelves.held() == {place: b"mended again"}
