"""The authors' commands, for a plugin of an application's."""

import json
import subprocess
import sys

import pytest

from hookrun.supervisor import App
from support import small_shop
from support.hookctl import hookctl
from support.node import FIXTURES, needs_node, type_errors
from support.operating import BIN
from support.pages import examples, run_in_shell
from support.shop import PRELUDE

APP = ("--app", small_shop.NAME)
SOURCE = """
on("discount", async (cart) => {
  const discount = await api.orders.count(cart.total).catch((error) => reject(error.code));
  return { ...cart, discount };
});
on("order.created", (order, { delivery }) => log.info(`${order.orderId} on ${delivery.attempt}`));
"""


@pytest.fixture(autouse=True)
def path_is_restored(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])


def write(folder, source=SOURCE, **fields):
    manifest = {"id": "acme.sale", "main": "plugin.js", "permissions": ["orders.read"], **fields}
    (folder := folder / "sale").mkdir(exist_ok=True)
    (folder / "hookrun.json").write_text(json.dumps(manifest))
    (folder / "plugin.js").write_text(PRELUDE + source)
    return folder


def test_the_plugin_that_init_writes_passes_its_test_from_either_folder(tmp_path):
    (tmp_path / "shop.py").write_text(examples("tutorial-embedder.md", "py")[0])
    assert "1 passed" in run_in_shell("hookctl init sale --app shop:app; pytest -q sale", tmp_path)
    assert "1 passed" in run_in_shell("cd sale; pytest -q", tmp_path)


def test_the_manuals_plugin_rewards_the_order_after_the_hundredth(tmp_path, hookrun_plugin):
    (tmp_path / "plugin.js").write_text(examples("authoring.md", "js")[0])
    (tmp_path / "hookrun.json").write_text(examples("authoring.md", "json")[0])
    app, cart = App("shop"), {"total": 1, "discount": 0}
    discount = app.hook("checkout.discount", dict[str, int])
    created = app.event("order.created", dict[str, int])
    plugin = hookrun_plugin(tmp_path, app=app)
    assert plugin.run(discount, cart).value == cart
    for _ in range(100):
        plugin.emit(created, cart)
    assert plugin.run(discount, cart).value == cart | {"discount": 500}


@needs_node
@pytest.mark.parametrize("source", ["src/index.ts", "plugin.js"])
def test_a_new_plugin_builds_and_a_wrong_field_does_not(tmp_path, source):
    folder, typescript = tmp_path / "new", source.endswith(".ts")
    hookctl(tmp_path, "init", folder, *APP, *["--typescript"] * typescript)
    (folder / "node_modules").symlink_to(FIXTURES / "node_modules")
    command = ["npm", "run", "--silent", "build"] if typescript else ["node_modules/.bin/tsc"]

    def build():
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    assert (done := build()).returncode == 0, done.stdout
    assert hookctl(tmp_path, "check", folder, *APP, "--json").stdout == "[]\n"
    assert "Hello" in hookctl(tmp_path, "try", folder, "discount", *APP).stdout
    written = hookctl(tmp_path, "types", small_shop.NAME, "--plugin", folder).stdout
    assert written == (folder / "hookrun.d.ts").read_text()

    with open(folder / source, "a") as file:
        file.write('on("amend", (order, { config }) => ({ ...order, nite: config.greeting }));')
        file.write(
            '\nawait fetch(new URL("https://example.com"), { signal: AbortSignal.abort() });'
        )
    errors = [line for line in build().stdout.splitlines() if " error " in line]
    assert len(errors) == 1
    assert "nite" in errors[0]


@needs_node
def test_one_file_can_declare_the_globals_too(tmp_path):
    source = """import { on } from "hookrun";
        on("order.created", (order, { signal }) => fetch(order.note, { signal }));
        document.title;"""
    declared = hookctl(tmp_path, "types", small_shop.NAME, "--globals").stdout
    errors = type_errors(tmp_path, {"all.d.ts": declared, "plugin.ts": source}, "es2023")
    assert list(errors) == ["plugin.ts:3"]


def test_try_runs_a_hook_with_real_and_mocked_functions(tmp_path):
    def tried(*arguments, status=0):
        return hookctl(
            tmp_path, "try", write(tmp_path), "discount", *arguments, *APP, status=status
        )

    real = json.loads(tried('{"total": 5}', "--json").stdout)
    assert real["result"] == {"total": 5, "discount": 3}
    assert real["calls"] == [{"name": "orders.count", "args": [5], "mocked": False}]

    (tmp_path / "cart.json").write_bytes(b'\xef\xbb\xbf{"total": 6}\r\n')
    mocked = tried(f"@{tmp_path}/cart.json", "--mock", "orders.count", "9").stdout
    assert mocked == 'mock        api.orders.count(6)\nresult      {"total": 6, "discount": 9}\n'
    assert (
        "gone [plugin.hook.rejected]" in tried("--mock", "orders.count", "!gone", status=1).stderr
    )

    assert "`value.total`" in tried('{"total": "5"}', status=1).stderr
    assert "Expected `int`" in tried("--mock", "orders.count", '"9"', status=2).stderr
    assert "`orders.count`?" in tried("--mock", "order.count", "9", status=2).stderr


def test_try_runs_an_event_and_explains_what_it_cannot_run(tmp_path):
    def tried(*arguments, status):
        return hookctl(tmp_path, "try", folder, *arguments, status=status)

    folder = write(tmp_path)
    assert tried("order.created", *APP, status=0).stdout == "log.info    1 on 1\n"
    assert "did you mean `discount`" in tried("discont", *APP, status=2).stderr
    assert "It handles: discount, order.created" in tried("amend", *APP, status=2).stderr
    assert "`--app`" in tried("discount", status=1).stderr

    write(tmp_path, '\non("discount", (cart) => cart.a.b);\non("order.created", (it) => it.a.b);')
    assert "cart.a.b" in tried("discount", *APP, status=1).stderr
    assert "it.a.b" in tried("order.created", *APP, status=1).stderr


def test_check_finds_every_problem_in_one_pass(tmp_path):
    settings = {
        "cents": {"type": "integer", "default": "5", "format": "money"},
        "code": {"type": "string", "pattern": "("},
    }
    folder = write(
        tmp_path,
        'on("discont", () => {}); on("order.create", () => {});',
        version="one",
        permisions=[],
        permissions=["order.read", "storge", "http"],
        config={"type": "object", "properties": settings},
    )
    found = json.loads(hookctl(tmp_path, "check", folder, *APP, "--json", status=1).stdout)
    assert sorted((each["severity"], each["field"]) for each in found) == [
        ("error", "config.properties.code.pattern"),
        *[("error", "main")] * 2,
        ("error", "permisions"),
        *[("error", "permissions")] * 2,
        ("error", "version"),
        ("warning", "config.properties.cents.default"),
        ("warning", "config.properties.cents.format"),
        ("warning", "permissions[2]"),
    ]
    write(tmp_path, "const a = (;", version="one", permissions=["storge"])
    printed = hookctl(tmp_path, "check", folder, *APP, status=1).stdout
    assert all(word in printed for word in ("`version`", "parse_error", "did you mean `storage`"))
    assert "never calls on()" in hookctl(tmp_path, "check", write(tmp_path, "")).stdout


def test_pack_checks_against_the_application_and_its_archive_installs(tmp_path):
    folder, out = write(tmp_path, 'on("discont", () => {});'), tmp_path / "out"
    refused = hookctl(tmp_path, "pack", folder, "-o", out, *APP, status=1)
    assert "did you mean `discount`" in refused.stderr
    assert not out.exists()
    hookctl(tmp_path, "pack", write(tmp_path), "-o", out, *APP)
    [archive] = out.iterdir()
    assert "`--app`" in hookctl(tmp_path / "home", "install", archive, "-y", status=1).stderr
    asked = hookctl(tmp_path / "home", "install", archive, "-y", *APP).stderr
    assert "orders.read (call orders.count, orders.latest)" in asked
    assert "Motrix" not in asked


@pytest.mark.parametrize(
    ("name", "source", "status", "complaint"),
    [
        ("shop", "", 2, "MODULE:NAME"),
        ("./shop.py:app", "", 2, "MODULE:NAME"),
        ("shop.py:app", "", 1, "Leave out the `.py`"),
        ("shops:app", "", 1, "There is no module shops"),
        ("shop:app", "import absent", 1, "No module named 'absent' [host.app_not_loaded]\n    at"),
        ("shop:app", "raise SystemExit(0)", 1, "shop.py:2)"),
        ("shop:app", "app = {}; hooks = App('a')", 1, "App. Did you mean shop:hooks"),
        ("shop:app", "app = App('a'); app.hook('a b', int)", 1, "words joined by dots"),
    ],
)
def test_an_application_that_cannot_be_had_is_explained(tmp_path, name, source, status, complaint):
    (tmp_path / "shop.py").write_text(f"from hookrun.supervisor import App; print(1)\n{source}")
    (tmp_path / "kept.d.ts").write_text("kept")
    command = [BIN / "hookctl", "types", name, "--out", "kept.d.ts"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert complaint in done.stderr
    assert (tmp_path / "kept.d.ts").read_text() == "kept"


def test_a_file_that_the_application_left_open_is_flushed(tmp_path):
    (tmp_path / "shop.py").write_text(
        "from hookrun.supervisor import App\n"
        "app, audit = App('shop'), open('audit', 'w')\n"
        "def note(): audit.write('kept')\n"
        "note()"
    )
    run_in_shell("hookctl types shop:app", tmp_path)
    assert (tmp_path / "audit").read_text() == "kept"


def test_dev_tries_a_hook_after_each_save(tmp_path):
    folder = write(tmp_path)
    command = [BIN / "hookctl", "--home", tmp_path / "home", "dev", folder, "discount", *APP]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=FIXTURES.parent / "tests", **options) as dev:
        try:
            assert '"discount": 3' in next(line for line in dev.stdout if "result" in line)
            (tmp_path / "draft").write_text(f'{PRELUDE}on("discount", () => ({{ total: 77 }}));')
            (tmp_path / "draft").replace(folder / "plugin.js")
            assert '"total": 77' in next(line for line in dev.stdout if "result" in line)
        finally:
            dev.terminate()
            dev.communicate()
