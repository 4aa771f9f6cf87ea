"""A bad setting or argument is named by its place, with the rule in words."""

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('ingest.aria2.mode = "mv"', '`ingest.aria2.mode` must be one of: "move", "link", "copy"'),
        ('ingest.aria.mode = "move"', 'unknown key `ingest.aria`; it must be one of: "aria2", '),
        ("ingest.aria2.settle = -1", "must be a number, at least 0 and at most 3600"),
        ("timeouts.comand = 1", "unknown key `timeouts.comand`; did you mean `command`?"),
        ("logs.colour = true", "unknown key `logs.colour`; the keys are: level, max_bytes"),
        ('locale = "x"', "`locale` must be a language tag such as en-US"),
        ('ffmpeg.libraries = ["/a", "b"]', "`ffmpeg.libraries[1]` must be an absolute path"),
        ('packages.blob_hosts."a.test" = "b"', '`packages.blob_hosts."a.test"` must be a list'),
        ('plugins."a.b".timeouts = 3', '`plugins."a.b".timeouts` must be a table'),
        ('libraries.tv.path = "tv"', "`libraries.tv.path` must be an absolute path"),
        ('libraries.tv = {path = "/a", file_mode = 644}', 'must be an octal mode from "0600"'),
        ('libraries.tv = {path = "/a", file_mode = "2775"}', 'must be an octal mode from "0600"'),
        ('libraries.tv = {path = "/a", folder_mode = "0664"}', "with a 7 for the owner"),
        ('network.proxy = "socks5://me:hunter2@a"', "in `network`, `proxy` must have the form"),
    ],
)
def test_a_bad_setting(tmp_path, line, words):
    (tmp_path / "hookrun.toml").write_text(line)
    with pytest.raises(HookError) as caught, BlockingSupervisor(tmp_path):
        pass
    assert caught.value.code == "host.invalid_settings"
    assert words in caught.value.message
    assert "hunter2" not in caught.value.message


def test_a_bad_argument(tmp_path):
    with BlockingSupervisor(tmp_path / "home") as host:
        with pytest.raises(HookError, match="must be 1 to 128 characters, none of them a control"):
            host.finalize("a\nb", tmp_path / "file")
        with pytest.raises(HookError, match='`mode` must be one of: "move", "link"'):
            host.finalize("a", tmp_path / "file", mode="mv")
