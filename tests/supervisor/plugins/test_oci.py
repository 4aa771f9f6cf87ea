import json
import os
import re
import shutil

import pytest

from hookrun.supervisor import HookError, Supervisor
from hookrun.supervisor.plugins.credentials import authorization
from hookrun.supervisor.settings.packages import PackageSettings
from support.http import Answer, LoopbackServer
from support.oci import (
    CONFIG,
    NAME,
    PACKAGE,
    USER,
    MockRegistry,
    TokenService,
    descriptor,
    docker_registry,
)
from support.packages import Key, moext, refusal, release, running
from support.tls import self_signed

INVALID, UNAVAILABLE = "host.package_source_invalid", "host.package_source_unavailable"
MISMATCH, UNSIGNED = "plugin.install.sha256_mismatch", "plugin.lifecycle.unsigned_not_allowed"


@pytest.fixture
def credentials(tmp_path):
    path = tmp_path / "credentials.json"
    path.write_text("[]")
    path.chmod(0o640)
    return path


@pytest.fixture
def archive(tmp_path):
    return moext(release(tmp_path)).read_bytes()


def settings(ca_file, key, credentials, *registries):
    packages = {"trusted_keys": [key.public], "credentials_file": credentials}
    return {"network": {"ca_file": ca_file}, "packages": packages | {"registries": registries}}


def basic(registry, username="me", password="hunter2"):
    return {"registry": registry, "type": "basic", "username": username, "password": password}


needs_registry = pytest.mark.skipif(
    not (shutil.which("docker-registry") and shutil.which("htpasswd")),
    reason="needs docker-registry and htpasswd",
)


@needs_registry
async def test_a_real_registry_serves_a_package_and_its_signature_by_the_fallback_tag(
    home, tmp_path, key, credentials, archive
):
    with docker_registry(tmp_path) as registry:
        artifact = registry.publish(archive, key)
        assert registry.client.get(f"referrers/{artifact['digest']}").status_code == 404
        locator, at = registry.locator(artifact), registry.authority
        unsigned = registry.push(moext(release(tmp_path, "2.0.0")).read_bytes(), "2.0.0")
        async with Supervisor(
            home, settings=settings(registry.ca_file, key, credentials, at)
        ) as host:
            for entries in [], [basic(at, USER[0])]:
                credentials.write_text(json.dumps(entries))
                error = await refusal(host.plugins.install(locator, approve=True))
                assert "401; check its entry in `packages.credentials_file`" in error.message
            credentials.write_text(json.dumps([basic(at, *USER)]))
            error = await refusal(host.plugins.install(registry.locator(unsigned), approve=True))
            assert error.code == UNSIGNED
            plugin = await host.plugins.install(locator, approve=True)
    assert (plugin.source, bool(plugin.signed_by)) == (locator, True)
    assert f"sha256:{plugin.digest}" == descriptor(PACKAGE, archive)["digest"]
    async with Supervisor(home) as host:
        assert await running(host) == "1.0.0"


@needs_registry
async def test_a_real_registry_behind_a_token_service_and_a_blob_host(
    home, tmp_path, key, credentials, archive
):
    context, ca_file = self_signed(tmp_path)
    with (
        LoopbackServer(tls=context) as auth,
        LoopbackServer(tls=context) as storage,
        docker_registry(tmp_path, TokenService(auth, tmp_path), storage) as registry,
    ):
        locator = registry.locator(registry.publish(archive, key))
        allowed = settings(ca_file, key, credentials, registry.authority)

        async def install():
            async with Supervisor(home, settings=allowed) as host:
                return await host.plugins.install(locator, approve=True)

        async def follow_the_advice():
            line = re.search("set `(.*)`", (await refusal(install())).message)[1]
            with (home / "hookrun.toml").open("a") as file:
                print(line, file=file)

        await follow_the_advice()
        assert auth.connections == []
        assert "/token answered 401; check its entry" in (await refusal(install())).message
        credentials.write_text(json.dumps([basic(registry.authority, *USER)]))
        await follow_the_advice()
        assert storage.connections == []
        auth.requests.clear()
        assert (await install()).signed_by
    assert len(auth.requests) == 1
    assert [seen.headers["authorization"] for seen in storage.requests] == [None] * 3


async def test_token_services_as_they_differ(home, server, key, credentials, archive):
    registry = MockRegistry(server)
    at, artifact = registry.authority, registry.publish(archive, key)
    realm, path = server.url("/token?a=1"), f"/v2/{NAME}/manifests/{artifact['digest']}"
    manifest = server.routes[path]
    challenge = f'Basic realm="x", bearer Service="a,b", realm="{realm}", Other realm="y"'
    denial = Answer(status=401, headers={"WWW-Authenticate": challenge})
    server.routes[path] = lambda s: manifest if s.headers["authorization"] == "Bearer t" else denial
    credentials.write_text(json.dumps([{"registry": at, "type": "bearer", "token": "stale"}]))
    allowed = settings(server.ca_file, key, credentials, at)
    allowed["packages"] |= {"token_services": {at: at}, "blob_hosts": {at: [at]}}
    async with Supervisor(home, settings=allowed) as host:
        for answer, words in [
            (Answer("<html>"), "without a token"),
            (Answer({"token": "t\r\nX: y"}), "without a token"),
            (Answer({"token": "wrong"}), "answered 401; check its entry"),
            (Answer(status=307, headers={"Location": "/elsewhere"}), "answered 307"),
        ]:
            server.routes["/token"] = answer
            error = await refusal(host.plugins.inspect(registry.locator(artifact)))
            assert words in error.message
        server.route("/token", {"access_token": "t"})
        await host.plugins.inspect(registry.locator(artifact))
    asked = [s for s in server.requests if not s.target.startswith("/v2/")]
    assert [(s.target, s.headers["authorization"]) for s in asked] == [
        ("/token?a=1&scope=repository%3Aacme%2Ftool%3Apull&service=a%2Cb", None)
    ] * 5


async def test_every_hop_of_a_redirect_must_be_listed_and_gets_no_credentials(
    home, server, key, credentials, archive
):
    registry = MockRegistry(server)
    at, locator = registry.authority, registry.locator(registry.publish(archive, key))
    blob = f"blobs/{descriptor(PACKAGE, archive)['digest']}"
    registry.answer(blob, status=307, headers={"Location": "/moved?signature=hunter2"})
    credentials.write_text(json.dumps([basic(at)]))
    allowed = settings(server.ca_file, key, credentials, at)
    allowed["packages"]["blob_hosts"] = {at: [f"*.0.0.1:{server.port}"]}
    with LoopbackServer() as other:
        async with Supervisor(home, settings=allowed) as host:
            for onward, words in [
                (other.url("/"), "not listed"),
                (f"http://{at}/", "not an HTTPS URL"),
                ("/moved", "redirected more than"),
                ("/absent", "answered 404"),
            ]:
                server.route("/moved", status=302, headers={"Location": onward})
                message = (await refusal(host.plugins.inspect(locator))).message
                assert (words in message, "hunter2" in message) == (True, False)
            server.route("/moved", archive)
            await host.plugins.inspect(locator)
    assert other.connections == []
    for seen in server.requests:
        assert ("authorization" in seen.headers) == seen.target.startswith("/v2/")


async def test_referrers_are_read_page_by_page_on_the_registry_alone(
    home, server, key, credentials, archive
):
    registry = MockRegistry(server)
    artifact = registry.push(archive)
    locator, first = registry.locator(artifact), f"referrers/{artifact['digest']}"
    server.route("/last", {"manifests": [registry.signature(artifact, key.sign(archive))]})
    server.route("/2", {"manifests": []}, headers={"Link": '</1>; rel=prev, </last>; rel="next"'})
    allowed = settings(server.ca_file, key, credentials, registry.authority)

    def goes_on_at(url):
        registry.answer(first, {"manifests": []}, headers={"Link": f"<{url}>; rel=next"})

    with LoopbackServer() as other:
        async with Supervisor(home, settings=allowed) as host:
            for url, words in [
                (other.url("/"), "another host"),
                ("?again", "more than 64 pages"),
                ("/absent", "answered 404"),
            ]:
                goes_on_at(url)
                assert words in (await refusal(host.plugins.inspect(locator))).message
            goes_on_at("/2")
            assert (await host.plugins.inspect(locator)).signed_by
    assert other.connections == []


async def test_the_referrers_api_is_searched_for_one_good_signature(
    home, server, key, credentials, archive
):
    registry = MockRegistry(server)
    artifact = registry.push(archive)
    good = registry.signature(artifact, key.sign(archive))
    foreign = registry.signature(artifact, Key().sign(archive))
    deleted = good | {"digest": "sha256:" + "0" * 64}
    bills = [descriptor("text/plain", b"") | {"artifactType": "application/spdx+json"}] * 20
    registry.refer(artifact, [deleted, foreign, good, *bills])
    bearer = {"registry": registry.authority, "type": "bearer", "token": "t0ken"}
    credentials.write_text(json.dumps([basic("other.test"), bearer]), "utf-8-sig")
    allowed = settings(server.ca_file, key, credentials, "other.test", registry.authority)
    async with Supervisor(home, settings=allowed) as host:
        assert (await host.plugins.install(registry.locator(artifact), approve=True)).signed_by
    assert {seen.headers["authorization"] for seen in server.requests} == {"Bearer t0ken"}
    assert not any("manifests/sha256-" in seen.target for seen in server.requests)
    assert not any(b"t0ken" in path.read_bytes() for path in home.rglob("*") if path.is_file())


async def test_a_registry_is_trusted_for_nothing(home, server, key, credentials, archive):
    registry = MockRegistry(server)
    layer = registry.blob(PACKAGE, archive)
    cases = {}

    def case(name, expected, version="1.0.0", **fields):
        artifact = registry.publish(archive, key, version, annotations={"case": name}, **fields)
        cases[name] = artifact, expected
        return artifact

    def spoilt(media_type, data):
        described = descriptor(media_type, data)
        registry.put_blob(described["digest"], data[::-1])
        return described

    sound = registry.publish(archive, key)
    case("another version in the config", INVALID, "2.0.0")
    case("a config that is not JSON", INVALID, config=registry.blob(CONFIG, b"{"))
    case("a container image", INVALID, layers=[layer | {"mediaType": "application/x-tar"}])
    case("two layers", INVALID, layers=[layer, layer])
    case("an overstated size", INVALID, layers=[layer | {"size": len(archive) + 1}])
    case("a digest that is a path", INVALID, layers=[layer | {"digest": "sha256:../../x"}])
    case("a huge layer", "plugin.manifest.bundle_too_large", layers=[layer | {"size": 1 << 40}])
    case("a swapped layer", MISMATCH, layers=[spoilt(PACKAGE, archive + b" ")])
    case("a swapped config", MISMATCH, config=spoilt(CONFIG, b"{}\n"))
    registry.answer(f"manifests/{case('a swapped manifest', MISMATCH)['digest']}", "{}")
    registry.refer(case("no referrers", UNSIGNED), None)
    registry.refer(
        case("another subject", UNSIGNED), [registry.signature(sound, key.sign(archive))]
    )
    forged = case("an untrusted key", "host.package_bad_signature")
    registry.refer(forged, [registry.signature(forged, Key().sign(archive))])
    registry.answer(f"referrers/{case('an outage', UNAVAILABLE)['digest']}", status=503)
    elsewhere = server.url("/elsewhere")
    moved = f"manifests/{case('a redirect', UNAVAILABLE)['digest']}"
    registry.answer(moved, status=307, headers={"Location": elsewhere})
    challenged = f"manifests/{case('a challenge', UNAVAILABLE)['digest']}"
    registry.answer(
        challenged, status=401, headers={"WWW-Authenticate": f'Bearer realm="{elsewhere}"'}
    )

    allowed = settings(server.ca_file, key, credentials, registry.authority)
    async with Supervisor(home, settings=allowed) as host:
        for name, (artifact, expected) in cases.items():
            error = await refusal(host.plugins.install(registry.locator(artifact), approve=True))
            assert error.code == expected, name
        assert await host.plugins.list() == []
        await host.plugins.inspect(registry.locator(sound))
    assert not [
        s for s in server.requests if s.target == "/elsewhere" or s.headers["authorization"]
    ]


async def test_nothing_is_read_or_sent_for_a_tag_or_an_unlisted_registry(
    home, server, key, credentials, archive
):
    registry = MockRegistry(server)
    locator = registry.locator(registry.publish(archive, key))
    credentials.write_text("reading this would be another error")
    allowed = settings(server.ca_file, key, credentials, f"localhost:{server.port}")
    async with Supervisor(home, settings=allowed) as host:
        for source in locator, f"oci://localhost:{server.port}/{NAME}:1.0.0":
            assert (await refusal(host.plugins.inspect(source))).code == INVALID
    assert server.connections == []


LISTED = tuple(f"r{number}.test" for number in range(33))
ENTRY = basic(LISTED[0])


def header(path):
    return authorization(LISTED[0], PackageSettings(registries=LISTED, credentials_file=str(path)))


def test_a_credentials_file_may_reach_its_limits(credentials):
    credentials.write_text(json.dumps([basic(each) for each in LISTED[:32]]).ljust(256 << 10))
    assert header(credentials) == "Basic bWU6aHVudGVyMg=="


@pytest.mark.parametrize(
    ("content", "mode", "fault"),
    [
        *(([ENTRY], mode, "chmod 600") for mode in (0o604, 0o602, 0o601, 0o620, 0o610)),
        ([ENTRY, ENTRY], 0o600, "repeats"),
        ([ENTRY, basic("unlisted.test")], 0o600, "not in `packages.registries`"),
        ([ENTRY | {"email": ""}], 0o600, "unknown field"),
        ([ENTRY | {"type": "digest"}], 0o600, "Invalid value"),
        ([{"registry": LISTED[0], "type": "bearer", "token": "hunter2\r\nX: y"}], 0o600, "token"),
        ([basic(each) for each in LISTED], 0o600, "32"),
        ([basic(LISTED[0], password=" " * (256 << 10))], 0o600, "larger"),
        (None, 0o600, "not a regular file"),
    ],
)
def test_a_credentials_file_that_breaks_a_rule_fails_whole(tmp_path, content, mode, fault):
    path = tmp_path / "file"
    if content:
        path.write_text(json.dumps(content))
    else:
        os.mkfifo(path)
    path.chmod(mode)
    with pytest.raises(HookError) as caught:
        header(path)
    assert fault in caught.value.message.partition(str(path))[2]
    assert "hunter2" not in caught.value.message
