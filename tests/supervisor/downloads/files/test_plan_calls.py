import pytest

from hookrun.supervisor import HookError
from support.files import PLUGIN
from support.libraries import deciding, open_libraries, pack


async def test_files_are_listed_under_the_proposed_name_without_partial_ones(tmp_path):
    async with open_libraries(tmp_path) as desk:
        names = ["a.mkv", "b.mkv.part", "c.mkv.!qB", "d.mkv", "d.mkv.aria2", "Subs/a.srt"]
        source = pack(desk, dict.fromkeys(names, "abc"))
        listed = await desk.hook("beforeFinalize", "return plan.files()", source)
        assert [(each["path"], each["size"]) for each in listed] == [
            ("Pack/Subs/a.srt", 3),
            ("Pack/a.mkv", 3),
        ]
        finished = desk.download("e.mkv.part")
        listed = await desk.hook(
            "beforeFinalize", "return plan.files()", finished, filename="e.mkv"
        )
        assert listed == [{"id": 0, "path": "e.mkv", "size": 10}]


async def test_a_later_plugin_sees_what_stands_and_nothing_of_one_that_failed(tmp_path):
    async with open_libraries(tmp_path) as desk:
        await desk.add("acme.aa", role="enrich")
        await desk.add("acme.bb", role="enrich")
        desk.scripts["acme.aa", "beforeFinalize"] = deciding(
            {"Pack/a": "A", "Pack/b": {"rule": "r"}}
        )
        desk.scripts["acme.bb", "beforeFinalize"] = (
            deciding({"Pack/a": "X", "Pack/c": "X"}) + "throw 1"
        )
        script = deciding({"Pack/a": {"rule": "only a remark"}, "Pack/b": {"leave": True}})
        script += "return (await plan.files()).map(({decision}) => decision ?? null)"
        assert await desk.hook("beforeFinalize", script, pack(desk, dict.fromkeys("abc", ""))) == [
            {"file": 0, "library": "tv", "path": "A"},
            {"file": 1, "leave": True},
            None,
        ]


async def test_a_bad_decision_is_refused_with_those_beside_it(tmp_path):
    async with open_libraries(tmp_path) as desk:
        refusals = {
            "{file: 1, leave: true}": "plugin.capability.bad_args",
            "{file: 0, leave: true, path: 'a'}": "plugin.capability.bad_args",
            "{file: 0, destination: 'a'}": "plugin.capability.bad_args",
            "{file: 0, path:'a', replaces:'b'}": "plugin.capability.bad_args",
            "{file: 0, path: '../a'}": "plugin.fs.path_outside_sandbox",
            "{file: 0, path: '/a'}": "plugin.fs.path_outside_sandbox",
            "{file: 0, library:'tv', path:'a', replaces:'../b'}": "plugin.fs.path_outside_sandbox",
            "{file: 0, library: 'music', path: 'a'}": "plugin.fs.not_found",
            "{file: 0, library:'films', path:'a', replaces:'b'}": "plugin.hook.permission_denied",
        }
        calls = ",".join(
            f"codeOf(plan.decide([{{file: 0, path: 'b'}}, {bad}]))" for bad in refusals
        )
        script = f"return [await Promise.all([{calls}]), await plan.files()]"
        codes, (file,) = await desk.hook("beforeFinalize", script, desk.download())
        assert codes == list(refusals.values())
        assert "decision" not in file


async def test_a_library_is_a_permission(tmp_path):
    async with open_libraries(tmp_path) as desk:
        await desk.add("acme.tv", ["fs.task.write", "library.tv"])
        desk.scripts["acme.tv", "beforeFinalize"] = """return [
            await plan.libraries(),
            await codeOf(plan.folder("films")),
            await codeOf(plan.decide({file: 0, library: "films", path: "a"})),
            await codeOf(plan.decide({file: 0, library: "tv", path: "a"})),
        ]"""
        await desk.finalize(desk.download())
        denied = "plugin.hook.permission_denied"
        assert desk.results == [
            [[{"name": "tv", "allowReplace": True}], denied, denied, "no error"]
        ]


async def test_an_auditor_cannot_decide_and_no_one_can_outside_the_hook(tmp_path):
    async with open_libraries(tmp_path) as desk:
        await desk.add("acme.audit", role="audit")
        script = "return codeOf(plan.decide({file: 0, leave: true}))"
        desk.scripts["acme.audit", "beforeFinalize"] = script
        assert (await desk.finalize(desk.download())).status == "completed"
        assert desk.results == ["plugin.hook.permission_denied"]
        assert await desk.command(script, PLUGIN) == "plugin.fs.task.not_available_outside_hook"


async def test_a_folder_is_listed_whatever_its_case_and_never_through_a_link(tmp_path):
    async with open_libraries(tmp_path) as desk:
        (desk.tv / "Show/Extras").mkdir(parents=True)
        (desk.tv / "Show/a.mkv").write_text("abc")
        (desk.tv / "Show/.hidden").touch()
        (desk.tv / "Link").symlink_to(desk.downloads)
        script = "return Promise.all(['SHOW', 'None/x', 'Link'].map((at) => plan.folder('tv', at)))"
        assert await desk.hook("beforeFinalize", script, desk.download()) == [
            [
                {"name": "Extras", "size": 0, "isDirectory": True},
                {"name": "a.mkv", "size": 3, "isDirectory": False},
            ],
            [],
            [],
        ]


async def test_a_library_that_a_plugin_found_absent_is_waited_for(tmp_path):
    async with open_libraries(tmp_path) as desk:
        desk.tv.rmdir()
        with pytest.raises(HookError) as caught:
            await desk.finalize(desk.download(), "await codeOf(plan.folder('tv'))")
        assert (caught.value.code, caught.value.retryable) == ("host.library_unavailable", True)
        assert not desk.tv.exists()
