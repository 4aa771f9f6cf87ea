"""The sh adapter, and what a container that is not trusted can do with the inbox."""

import os
import shlex

import pytest

from hookrun.supervisor import HookError
from support.http import Answer
from support.operating import eventually
from support.plugins import write_plugin

DOWNLOADERS = ("aria2", "transmission", "qbittorrent", "yt-dlp")


@pytest.fixture
def shared(op, host):
    folder = op.folder / "shared"
    folder.mkdir()
    table = f'inbox = "{folder}"\nsettle = 0\npath_map = {{ "/data" = "{op.downloads}" }}\n'
    op.configure("".join(f"[ingest.{name}]\n{table}" for name in DOWNLOADERS))
    host.reload()
    return folder


def leave(folder, name="1", /, **fields):
    body = "".join(f"{key}={value}\0" for key, value in {"downloader": "yt-dlp", **fields}.items())
    (folder / f"{name}.report").write_bytes(os.fsencode(body))


def test_the_sh_adapter_serves_each_downloader(op, host, shared, settled):
    lines = {
        name: op.run("hookctl", "ingest", "setup", name, "--container").stdout
        for name in DOWNLOADERS
    }
    hooks = dict(line.split("=") for line in lines["aria2"].splitlines())
    bare = {"PATH": "/usr/bin:/bin"}
    for name in ("a %s\\n.bin", "T/a", "q.iso", "-v.mp4"):
        op.write(name)

    op.run(hooks["on-download-complete"], "a1", "1", "/data/a %s\\n.bin", **bare)
    op.run(hooks["on-download-error"], "a2", "1", "", **bare)
    op.run(shared / "transmission.sh", TR_TORRENT_DIR="/data", TR_TORRENT_NAME="T", **bare)
    filled = lines["qbittorrent"].replace("%F", "/data/q.iso").replace("%D", "/data")
    op.run(*shlex.split(filled.replace("%L", "").replace("%I", "-")), **bare)
    command = shlex.split(lines["yt-dlp"])[1].replace("%(filepath)q", "/data/-v.mp4")
    op.run("sh", "-c", command.replace("%(id)q", "v").replace("%(webpage_url)q", "''"), **bare)

    assert settled() == ["done"] * 5
    moved = ["Sorted/-v.mp4", "Sorted/T/a", "Sorted/a %s\\n.bin", "Sorted/q.iso"]
    assert op.files() == [*moved, "T/a", "q.iso"]
    assert all(path.suffix == ".sh" for path in shared.iterdir())


def test_the_shared_inbox_is_read_at_each_poll(op, host, clock, shared):
    host.inbox.drain()
    op.write("a.bin")
    leave(shared, path="/data/a.bin")
    clock.advance(2)
    assert op.site.arrivals.get(timeout=30).json()["filePath"].endswith("/Sorted/a.bin")


def test_a_shared_report_reaches_nothing_outside_its_folders(op, host, shared, settled):
    secret = op.folder / "private/secret"
    secret.parent.mkdir()
    secret.write_text("mine")
    (op.downloads / "door").symlink_to(secret.parent)
    (op.downloads / "link").symlink_to(secret)
    outside = [secret, "/data/../private/secret", "/data/door/secret", "/data", "/data/..", "/"]
    for number, path in enumerate(outside):
        leave(shared, f"a{number}", path=path)
    leave(shared, "b", path="secret", cwd=secret.parent)
    leave(shared, "c", downloader="transmission", save_path="/data", name="../private")
    leave(shared, "d", path="/data/link")
    op.write("a.bin")
    leave(shared, "e", path="/data/a.bin", save_dir=secret.parent)

    *refused, link, own = settled()
    assert refused == ["outside_folders"] * 8
    assert (link != "done", own) == (True, "done")
    assert list(secret.parent.iterdir()) == [secret]
    assert [task.file_path for task in host.tasks.list()] == [f"{op.downloads}/Sorted/a.bin"]


def test_a_folder_swapped_for_a_link_after_the_check_leads_nowhere(
    op, host, clock, shared, settled
):
    op.configure((op.home / "hookrun.toml").read_text().replace("settle = 0", "settle = 7"))
    host.reload()
    decoy, secret = op.write("box/a.bin"), op.folder / "private/a.bin"
    secret.parent.mkdir()
    os.link(decoy, secret)
    leave(shared, path="/data/box/a.bin")
    host.inbox.retry()
    eventually(lambda: any(due == clock.now + 7 for due, *_ in clock._timers))
    decoy.parent.rename(op.downloads / "old")
    decoy.parent.symlink_to(secret.parent)
    clock.advance(7)
    assert settled() != ["done"]
    assert list(secret.parent.iterdir()) == [secret]


def test_what_is_no_report_costs_nothing_and_stops_nothing(op, host, shared, settled, caplog):
    os.mkfifo(shared / "a.report")
    (shared / "b.report").symlink_to("/dev/zero")
    (shared / "c.report").mkdir()
    with (shared / "d.report").open("wb") as huge:
        huge.truncate(1 << 40)
    (shared / "e.report").write_bytes(b"downloader=aria2\0path=/data/cut")
    leave(shared, "f", downloader="wget", path="/data/a.bin")
    leave(shared, "g", downloader="aria2", files="many", path="/data/a.bin")
    leave(shared, "h", downloader="aria2", event="\udcff", path="/data/a.bin")
    leave(shared, "i", path="/data/" + "x" * 5000)
    op.write("a.bin")
    leave(shared, "j", path="/data/a.bin", from_the_future="yes")
    for _ in range(2):
        *malformed, overlong, last = settled()
    assert (malformed, overlong, last) == (["malformed_report"] * 5, "path_missing", "done")
    assert caplog.text.count("a.report cannot be read") == 1
    assert len(op.json("ingest", "list")) == 7


def test_an_inbox_speaks_only_for_the_downloader_that_has_it(op, host, shared, settled):
    op.configure(f'[ingest.aria2]\ninbox = "{shared}"\nsave_dir = "{op.downloads}/aria2"')
    host.reload()
    leave(shared, path=op.write("a.bin"))
    assert settled() == ["outside_folders"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[ingest.aria2]\ninbox = "/shared"', "needs `save_dir` or `path_map`"),
        ('[ingest.aria2]\nsave_dir = "dl"', "`save_dir` holds 'dl'"),
        ('[ingest.aria2]\npath_map = { "/a" = "b" }', "`path_map` holds 'b'"),
        ("[ingest.wget]", "wget"),
    ],
)
def test_settings_that_cannot_work_are_refused(op, host, text, named):
    op.configure(text)
    with pytest.raises(HookError, match=r"host\.invalid_settings") as refusal:
        host.reload()
    assert named in refusal.value.message


def test_a_save_dir_swapped_for_a_link_leads_nowhere(op, host, shared, settled):
    private, save_dir = op.folder / "private", op.downloads / "complete"
    private.mkdir()
    (private / "secret").write_text("mine")
    table = f'inbox = "{shared}"\npath_map = {{ "/data" = "{op.downloads}" }}'
    op.configure(f'[ingest.yt-dlp]\nsave_dir = "{save_dir}"\n{table}')
    host.reload()
    save_dir.symlink_to(private)
    op.write("a.bin")
    leave(shared, "a", path="/data/complete/secret")
    leave(shared, "b", path="/data/a.bin")
    assert settled() == ["outside_folders"] * 2
    assert os.listdir(private) == ["secret"]


def test_an_inbox_swapped_for_a_link_is_neither_read_nor_written(op, host, settled):
    private, inbox = op.folder / "private", op.downloads / ".hookrun"
    private.mkdir()
    leave(private, path="/data/a.bin")
    inbox.symlink_to(private)
    op.configure(f'[ingest.yt-dlp]\nsave_dir = "{op.downloads}"\ninbox = "{inbox}"')
    host.reload()
    assert settled() == []
    op.run("hookctl", "ingest", "setup", "yt-dlp", "--container", status=1)
    assert os.listdir(private) == ["1.report"]


def test_an_authors_scratch_home_leaves_the_shared_inbox_alone(op):
    op.configure(f'[ingest.yt-dlp]\nsave_dir = "{op.downloads}"\ninbox = "{op.folder}"')
    leave(op.folder, path=op.write("a.bin"))
    op.run("hookctl", "check", write_plugin(op.folder, "acme.draft", ""))
    assert (op.folder / "1.report").exists()


@pytest.mark.parametrize("event", ["complete", "error"])
def test_a_folder_swapped_for_a_link_before_a_post_hook_leads_nowhere(op, shared, event):
    source = """
    const attempt = (work) => work().then(() => "done", () => "refused");
    const look = async ({error}) => {
      await http.get(`${SITE}/swap`);
      const tries = [await attempt(() => fs.task.stat())];
      if (error) tries.push(await attempt(() => fs.task.rename("renamed")));
      await http.post(`${SITE}/hook`, {type: "json", data: {tries}});
    };
    hooks.afterComplete(look);
    hooks.onError(look);
    """
    plugin = write_plugin(
        op.folder,
        "acme.reader",
        f"const SITE = {op.site.url('')!r};{source}",
        hooks={"afterComplete": "post-process", "onError": "post-process"},
        permissions=["http", "fs.task.read", "fs.task.write"],
    )
    op.client.plugins.install(plugin, approve=True)
    op.client.plugins.disable("acme.webhook")
    box, secret = op.write("box/keep.key").parent, op.folder / "private/keep.key"
    secret.parent.mkdir()
    secret.write_text("mine")

    def swap(_):
        box.rename(op.downloads / "old")
        box.symlink_to(secret.parent)
        return Answer()

    op.site.routes["/swap"] = swap
    leave(shared, downloader="aria2", event=event, path="/data/box/keep.key")
    op.client.inbox.drain()
    op.client.deliveries.drain()
    assert [set(post["tries"]) for post in op.posts()] == [{"refused"}]
    assert list(secret.parent.iterdir()) == [secret]
