"""Reports that are misspelt, held up, repeated or failed, and who hears of them."""

import os

import pytest

from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from support.operating import eventually

HASH = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture
def report(op, settled):
    """Leave a report, and return what became of it."""

    def leave(downloader, **fields):
        fields = {key: str(value) for key, value in fields.items()}
        inbox.drop(op.home / "inbox", {"downloader": downloader, "cwd": "/", **fields}, Effects())
        return settled()[-1]

    return leave


def configure(op, host, text):
    op.configure(text)
    host.reload()


@pytest.mark.parametrize(
    ("version", "name", "on_disk"),
    [
        ("3.00", " AC/DC: Live? .", "AC_DC_ Live_"),
        ("3.00", "con.air", "con_.air"),
        ("4.0.6", "con.air", "_con.air"),
        ("4.0.6", "AC/DC: Live.", "AC/DC_ Live"),
        ("4.1.0", "Dune:\tTwo.", "Dune:_Two."),
        ("3.00", "Renamed: by hand", "Renamed: by hand"),
        ("", "Dune: Two", "Dune_ Two"),
    ],
)
def test_each_transmission_spells_a_name_its_own_way(op, report, version, name, on_disk):
    path = op.write(on_disk)
    assert report("transmission", save_path=op.downloads, name=name, version=version) == "done"
    assert path.samefile(op.downloads / "Sorted" / path.name)


@pytest.mark.parametrize(("version", "taken"), [("3.00", "Inc"), ("4.1.0", "Inc.")])
def test_transmissions_version_decides_between_namesakes(op, settled, version, taken):
    op.write("Inc"), op.write("Inc.")
    env = {"TR_TORRENT_DIR": op.downloads, "TR_TORRENT_NAME": "Inc.", "TR_APP_VERSION": version}
    op.run("hookctl-transmission", **env)
    assert (settled(), os.listdir(op.downloads / "Sorted")) == (["done"], [taken])


def test_a_file_of_qbittorrent_takes_its_folder_along_only_if_it_is_alone(op, host, report):
    configure(op, host, "[ingest.qbittorrent]\nsettle = 0")
    names = ["Film/disc/film.mkv", "Show/e1.mkv", "Show/e2.mkv"]
    for path in list(map(op.write, names))[:2]:
        assert report("qbittorrent", path=path, save_path=op.downloads) == "done"
    assert op.files() == [*names, "Sorted/Film/disc/film.mkv", "Sorted/e1.mkv"]


def test_a_shared_report_cannot_widen_its_save_folder(op, host, settled):
    (shared := op.folder / "shared").mkdir()
    table = f'inbox = "{shared}"\nsettle = 0\npath_map = {{ "/data" = "{op.downloads}" }}'
    configure(op, host, f"[ingest.qbittorrent]\n{table}")
    fields = {"path": str(op.write("a.iso")), "save_path": str(op.folder)}
    inbox.drop(shared, {"downloader": "qbittorrent", **fields}, Effects())
    assert (settled(), op.files()) == (["done"], ["Sorted/a.iso", "a.iso"])


def test_a_folder_that_qbittorrent_is_still_moving_is_found(op, host, clock, settled):
    incomplete = op.write("incomplete/Film/film.mkv")
    fields = {"path": str(incomplete), "save_path": f"{op.downloads}/done"}
    inbox.drop(op.home / "inbox", {"downloader": "qbittorrent", **fields}, Effects())
    for moves in (True, False):
        eventually(lambda: any(due == clock.now + 2 for due, *_ in clock._timers))
        if moves:
            os.renames(incomplete, op.downloads / "done/Film/film.mkv")
        clock.advance(2)
    assert settled() == ["done"]
    assert op.files() == ["done/Film/film.mkv", "done/Sorted/Film/film.mkv"]


def test_a_report_waits_for_a_save_dir_that_is_absent(op, host, clock, report, settled):
    save_dir = op.folder / "disk/downloads"
    configure(op, host, f'[ingest.yt-dlp]\nsave_dir = "{save_dir}"')
    assert report("yt-dlp", path=op.write("a.bin")) == "waiting"
    for _ in range(12):
        clock.advance(86_400)
        assert settled() == ["waiting"]
    assert f"{save_dir} does not exist" in host.inbox.list()[0].reason.message
    assert "held up: 1" in op.run("hookctl", "status", "--check", status=1).stderr
    assert (save_dir.parent.exists(), op.posts()) == (False, [])
    save_dir.mkdir(parents=True)
    clock.advance(30)
    assert (settled(), os.listdir(save_dir / "Sorted")) == (["done"], ["a.bin"])
    op.run("hookctl", "status", "--check")


def test_a_report_that_fails_is_told_to_plugins_and_can_be_retried(op, host, report, settled):
    op.write("a.bin")
    configure(op, host, f'[ingest.aria2]\npath_map = {{ "/data" = "{op.folder}/wrong" }}')
    assert report("aria2", id="a1", path="/data/a.bin") == "path_missing"
    (post,) = op.posts()
    assert (post["task"]["name"], post["task"]["filePath"]) == ("a.bin", "")
    assert post["error"]["code"] == "host.ingest.path_missing"
    assert '"failed": 1' in op.run("hookctl", "status", "--check", "--json", status=1).stdout

    configure(op, host, f'[ingest.aria2]\npath_map = {{ "/data" = "{op.downloads}" }}')
    host.inbox.retry()
    assert (settled(), op.files()) == (["done"], ["Sorted/a.bin"])
    assert [task.id for task in host.tasks.list()] == ["aria2-a1"]
    op.run("hookctl", "status", "--check")


@pytest.mark.parametrize(
    "fields",
    [
        {"downloader": "wget"},
        {"downloader": "yt-dlp", "path": "/.a\\b\n\udcff", "url": "http://[", "category": "\udcff"},
        {"downloader": "transmission", "name": "x" * 30_000, "category": "y" * 30_000},
    ],
)
def test_whatever_a_report_holds_its_failure_is_told(op, host, report, fields):
    report(**fields)
    assert (len(host.inbox.list(state="failed")), len(op.posts())) == (1, 1)


def test_downloads_that_share_an_id_are_not_repeats(op, report):
    def written(name):
        os.utime(path := op.write(name, "same"), (1, 1))
        return path

    for name in ("keep1", "keep2"):
        assert report("yt-dlp", id="video", path=written(name), url="http://a.test/") == "done"
        assert report("aria2", id="1", event="error", path=written(f"{name}.part")) == "done"
    again = {"id": "video", "path": op.downloads / "keep1"}
    assert report("yt-dlp", **again, url="http://a.test/") == "duplicate"
    assert report("yt-dlp", **again, url="http://b.test/") == "done"

    assert report("aria2", id="2", event="seeding", path=written("keep3")) == "done"
    assert report("aria2", id="2", path=written("keep4")) == "done"
    assert report("aria2", id="3", event="seeding", path=written("keep5")) == "done"
    assert report("aria2", id="3", path=op.write("keep5", "newer")) == "done"


def test_a_torrent_that_has_been_moved_is_a_repeat(op, report):
    path = op.write("a/keep")
    assert report("transmission", save_path=path.parent, name="keep", hash=HASH) == "done"
    moved = path.parent.rename(op.downloads / "b")
    assert report("transmission", save_path=moved, name="keep", hash=HASH) == "duplicate"


@pytest.mark.sqlite_only("its commands are given no database")
def test_reports_that_are_not_yet_imported_are_counted(op):
    with op.owner():
        (shared := op.folder / "shared").mkdir()
    op.configure(f'[ingest.yt-dlp]\ninbox = "{shared}"\nsave_dir = "{op.downloads}"')
    for folder in (shared, op.home / "inbox"):
        inbox.drop(folder, {"downloader": "yt-dlp", "path": str(op.write(folder.name))}, Effects())
    assert "Not yet imported: 2" in op.run("hookctl", "ingest", "list").stderr
    assert op.json("status")["inbox"] == {"waiting": 2, "failed": 0}
    op.run("hookctl", "status", "--check", status=1)
    op.run("hookctl", "ingest", "drain")
    op.run("hookctl", "status", "--check")
    shared.rmdir()
    assert f"{shared} cannot be read" in op.run("hookctl", "status", "--check", status=1).stderr


def test_on_error_is_told_how_much_arrived(op, host, report):
    def told():
        host.deliveries.drain()
        task = op.posts()[-1]["task"]
        return [task[key] for key in ("downloadedBytes", "totalBytes", "uploadedBytes", "progress")]

    partial = op.write("a.part", "x" * 5000)
    report("aria2", event="error", path=partial)
    assert told() == [5000, 5000, 0, 0]
    report("aria2", path=op.write("bad.bin", "refused"))
    assert told() == [7, 7, 0, 0]
    fail = ["hookctl", "fail", "--save-dir", op.downloads, "--path", partial]
    op.run(*fail, "--total-bytes=20000", "--uploaded-bytes=9")
    assert told() == [5000, 20_000, 9, 25]
    task = host.fail("t", save_dir=op.downloads, path=partial, downloaded_bytes=10)
    assert (told(), host.tasks.get("t")) == ([10, 10, 0, 0], task)
