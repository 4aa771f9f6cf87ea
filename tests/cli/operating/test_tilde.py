"""A `~` that no shell has expanded means the user's home, which here is `op.folder`."""

from hookrun.supervisor import read_home


def test_in_options(op):
    def hookctl(*arguments):
        return op.run("hookctl", "--home=~/other", *arguments, cwd=op.downloads).stdout

    hookctl("init", "~/plugin")
    hookctl("pack", "~/plugin", "--out=~/packed")
    hookctl("try", "~/plugin", "beforeFinalize", "--file=~/plugin/motrix-plugin.json")
    (op.folder / "settings.json").write_text('{"byKind": false}')
    hookctl("install", "hookrun.sort", "--yes")
    hookctl("plugins", "config", "hookrun.sort", "--file=~/settings.json")
    assert hookctl("finalize", op.write("a.bin"), "--save-dir=~/x") == f"{op.folder}/x/a.bin\n"
    hookctl("ingest", "yt-dlp", "--save-dir=~/x", op.write("b.bin"))
    assert f"--home {op.folder}/other" in hookctl("ingest", "setup", "yt-dlp")
    assert all((op.folder / name).exists() for name in ("other/hookrun.db", "packed", "x/b.bin"))
    assert list(op.downloads.iterdir()) == []


def test_in_settings(op, monkeypatch):
    monkeypatch.setenv("HOME", "/h")
    op.configure("""
        network.ca_file = "~/ca"
        ffmpeg.libraries = ["~/lib", "/a/~"]
        packages = { builtin_lock = "~/lock", credentials_file = "~/login" }
        [ingest.aria2]
        save_dir = "~"
        inbox = "~/in"
        path_map = { "/data" = "~/dl" }
        rpc_secret = "~/secret"
    """)
    shown = str(read_home(op.home).settings())
    paths = ["/h", "/h/ca", "/h/lib", "/a/~", "/h/lock", "/h/login", "/h/in", "/h/dl", "~/secret"]
    assert [path for path in paths if repr(path) not in shown] == []
