from hookrun.supervisor import Supervisor, connect
from support.packages import ID, moext, refusal, release, running

SCHEMAS = {"argsSchema": {"type": "object"}, "resultSchema": {"type": "string"}}
PUBLIC = {"id": "offer", "public": True, **SCHEMAS}
BASE = {
    "permissions": ["notify"],
    "optionalPermissions": ["storage"],
    "hostPermissions": ["https://a.example/*"],
    "commands": [PUBLIC],
}


async def test_inspecting_shows_the_package_and_neither_runs_nor_stores_it(home, tmp_path):
    hosts = ["https://a.example/*", "<all_urls>", "*://*/*", "http://*/*", "https://*/*"]
    folder = release(tmp_path, source="for (;;);", **BASE | {"hostPermissions": hosts})
    async with Supervisor(home) as host:
        review = await host.plugins.inspect(folder)
        error = await refusal(host.plugins.install(folder))
        assert await host.plugins.list() == []
    assert (review.permissions, review.optional_permissions) == (["notify"], ["storage"])
    assert (review.host_permissions, review.broad_hosts) == (hosts, hosts[1:])
    assert (review.needs_consent, review.installed_version) == (True, None)
    assert (error.code, error.details["review"]) == ("host.consent_required", review.to_dict())
    assert not (home / "packages").exists()


async def test_an_approval_holds_for_that_package_against_that_state_alone(home, tmp_path):
    stale = "plugin.install.changed_since_staging"
    folder = release(tmp_path)
    async with Supervisor(home, listen=True), connect(home) as host:
        review = await host.plugins.inspect(folder)
        release(tmp_path, source="// Swapped.")
        for approval in review, review.digest, "":
            assert (await refusal(host.plugins.install(folder, approve=approval))).code == stale
        pinned = host.plugins.install(folder, approve=True, sha256=review.digest)
        assert (await refusal(pinned)).code == "plugin.install.sha256_mismatch"
        release(tmp_path)
        assert (await host.plugins.install(folder, approve=review)).digest == review.digest

        newer = release(tmp_path, "2.0.0", permissions=["http"])
        review = await host.plugins.inspect(newer)
        await host.plugins.quarantine(ID)
        assert (await refusal(host.plugins.install(newer, approve=review))).code == stale
        assert (await host.plugins.install(newer, approve=review.digest)).granted == ["http"]


async def test_an_upgrade_needs_consent_only_for_what_it_adds(home, tmp_path):
    renamed = PUBLIC | {"id": "more"}
    reordered = dict(reversed(PUBLIC.items())) | {"title": "Another"}
    cases = [
        ({"permissions": ["notify", "storage"]}, [("permission", "storage", True)]),
        ({"optionalPermissions": ["http"]}, [("optional_permission", "http", True)]),
        ({"hostPermissions": ["https://a.example/b"]}, [("host", "https://a.example/b", True)]),
        ({"invokesCommands": ["a.b.c"]}, [("invoked_command", "a.b.c", True)]),
        ({"commands": [renamed]}, [("public_command", f"{ID}.more", True)]),
        ({"commands": [PUBLIC | {"argsSchema": {}}]}, [("public_command", f"{ID}.offer", True)]),
        ({"engines": {"motrix": ">=1.0.0"}}, [("engine_range", ">=1.0.0", True)]),
        ({"requestedHeapMB": 64}, [("heap_mb", "64", False)]),
        ({"commands": [reordered, "private"], "engines": {"motrix": "^2.1.0"}}, []),
        ({"permissions": [], "hostPermissions": [], "commands": []}, []),
    ]
    async with Supervisor(home) as host:
        await host.plugins.install(release(tmp_path, **BASE), approve=True)
        for edit, expected in cases:
            archive = moext(release(tmp_path, "0.9.0", **BASE | edit))
            review = await host.plugins.inspect(archive)
            assert [(c.kind, c.value, c.needs_consent) for c in review.changes] == expected
            assert review.needs_consent == any(needs for *_, needs in expected)
            if review.needs_consent:
                assert expected[0][1] in (await refusal(host.plugins.install(archive))).message
                assert await running(host) == "1.0.0"
        await host.plugins.install(archive)
        assert await running(host) == "0.9.0"


async def test_an_upgrade_grants_nothing_that_was_not_approved(home, tmp_path):
    asks = {"permissions": ["notify"], "optionalPermissions": ["storage", "http"]}
    async with Supervisor(home) as host:
        error = await refusal(host.plugins.install(release(tmp_path), approve=True, grants="http"))
        assert error.code == "plugin.grants.unknown_permission"
        await host.plugins.install(release(tmp_path, **asks), approve=True, grants="storage")
        await host.plugins.revoke(ID, "notify")
        assert (await host.plugins.install(release(tmp_path, "2.0.0", **asks))).granted == [
            "storage"
        ]
        approved = await host.plugins.install(release(tmp_path, "2.1.0", **asks), approve=True)
        assert approved.granted == ["storage"]
        # A permission that is dropped and asked for again starts out ungranted.
        await host.plugins.install(release(tmp_path, "3.0.0"))
        again = await host.plugins.install(release(tmp_path, "4.0.0", **asks), approve=True)
        assert again.granted == ["notify"]
