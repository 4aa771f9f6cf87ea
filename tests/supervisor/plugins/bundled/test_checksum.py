import hashlib
import json

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError
from support.hookctl import hookctl as run_hookctl
from support.http import LoopbackServer

PLUGIN = "hookrun.checksum"
CONTENT = b"the real thing"
RIGHT = hashlib.sha256(CONTENT).hexdigest()
WRONG = hashlib.sha256(b"another").hexdigest()


@pytest.fixture
def hookctl(tmp_path):
    return lambda *args, **options: run_hookctl(tmp_path / "home", *args, **options)


@pytest.fixture
def download(tmp_path):
    (path := tmp_path / "a.part").write_bytes(CONTENT)
    return path


def test_it_records_and_compares_with_each_algorithm(hookrun_plugin):
    plugin = hookrun_plugin(PLUGIN)
    for algorithm in ("sha1", "sha512", "sha256"):
        digest = hashlib.new(algorithm, CONTENT).hexdigest()
        given = {"expected": digest.upper()}
        compared = plugin.before_finalize(content=CONTENT, metadata=given)
        assert compared.effects["metadata"] == {**given, algorithm: digest}
        plugin.configure({"algorithm": algorithm})
        assert plugin.before_finalize(content=CONTENT).effects == {"metadata": {algorithm: digest}}


def test_what_cannot_be_compared_does_not_pass(hookrun_plugin, tmp_path, download):
    plugin = hookrun_plugin(PLUGIN, check=False)

    def verdict(content, **metadata):
        error = plugin.before_finalize(content=content, metadata=metadata).error
        return error and error.guest_code

    assert verdict(tmp_path) is None
    assert verdict(tmp_path, expected=RIGHT) == "checksum.mismatch"
    assert verdict(CONTENT, expected=f" SHA-256={RIGHT}\n") is None
    for malformed in ("", None, RIGHT[1:], f"sha512:{RIGHT}"):
        assert verdict(CONTENT, expected=malformed) == "checksum.invalid"
    plugin.configure({"required": True})
    assert (verdict(CONTENT), verdict(CONTENT, expected=RIGHT)) == ("checksum.missing", None)


def test_a_run_of_mismatches_opens_no_breaker(tmp_path, download):
    with BlockingSupervisor(tmp_path / "home") as host:
        host.plugins.install(PLUGIN, approve=True)
        for task_id in "abcde":
            with pytest.raises(HookError, match="checksum mismatch"):
                host.finalize(
                    task_id, download, save_dir=tmp_path, metadata={PLUGIN: {"expected": WRONG}}
                )


def test_a_mismatch_fails_the_task_and_keeps_the_file(hookctl, tmp_path, download):
    hookctl("install", PLUGIN, "--yes")
    url, finalize = "https://example.com/a.bin", ["finalize", download, "--task", "t"]
    hookctl(
        "create",
        url,
        "--task",
        "t",
        "--save-dir",
        tmp_path,
        "--filename",
        "a.bin",
        "--checksum",
        WRONG,
    )
    assert f"expected sha256 {WRONG}, found {RIGHT}" in hookctl(*finalize, status=1).stderr
    assert json.loads(hookctl("tasks", "show", "t", "--json").stdout)["status"] == "error"
    assert download.read_bytes() == CONTENT

    others = ["--metadata", '{"acme.x": {"a": 1}}', "--json"]
    task = json.loads(hookctl(*finalize, "--checksum", f"SHA-256={RIGHT}", *others).stdout)
    assert (task["metadata"][PLUGIN]["sha256"], task["metadata"]["acme.x"]) == (RIGHT, {"a": 1})
    assert (tmp_path / "a.bin").read_bytes() == CONTENT


def test_get_compares_what_it_downloaded(hookctl, tmp_path):
    hookctl("install", PLUGIN, "--yes")
    with LoopbackServer() as server:
        get = ["get", server.route("/a.bin", CONTENT), "--save-dir", tmp_path, "--checksum"]
        assert "checksum mismatch" in hookctl(*get, WRONG, status=1).stderr
        assert not (tmp_path / "a.bin").exists()
        assert hookctl(*get, RIGHT).stdout == f"{tmp_path / 'a.bin'}\n"


def test_a_checksum_that_nothing_would_compare_is_refused(hookctl, tmp_path, download):
    finalize = ["finalize", download, "--save-dir", tmp_path, "--checksum"]
    for malformed in ("d41d8cd98f00b204e9800998ecf8427e", f"sha1:{RIGHT}", ""):
        assert "SHA-256" in hookctl(*finalize, malformed, status=2).stderr
    assert f"hookctl install {PLUGIN}" in hookctl(*finalize, WRONG, status=1).stderr
    hookctl("install", PLUGIN, "--yes")
    assert "an object" in hookctl(*finalize, RIGHT, "--metadata", "[1]", status=2).stderr
    hookctl("plugins", "revoke", PLUGIN, "metadata")
    assert "needs it to run" in hookctl(*finalize, WRONG, status=1).stderr
    assert hookctl("tasks", "list", "--json").stdout == "[]\n"
