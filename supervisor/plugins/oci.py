"""The source that is an artifact in an OCI registry.

The locator's digest names the manifest, and the manifest's digests name everything else, so the
registry is trusted for nothing.
"""

import re
from collections.abc import AsyncIterator
from typing import Annotated, Final, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from hookrun.protocol.codes import HttpCode, InstallCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import KIB
from hookrun.protocol.text import well_formed
from hookrun.supervisor.net.route import Location
from hookrun.supervisor.plugins.archive import (
    ARCHIVE_BYTES,
    SIGNATURE_BYTES,
    Fetched,
    check_digest,
    too_large,
)
from hookrun.supervisor.plugins.credentials import authorization
from hookrun.supervisor.plugins.https import connect, refused
from hookrun.supervisor.plugins.oci_access import RegistryAccess
from hookrun.supervisor.settings.network import NetworkSettings
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.tools.threads import in_thread

MANIFEST_TYPE: Final = "application/vnd.oci.image.manifest.v1+json"
INDEX_TYPE: Final = "application/vnd.oci.image.index.v1+json"
CONFIG_TYPE: Final = "application/vnd.hookrun.plugin.config.v1+json"
PACKAGE_TYPE: Final = "application/vnd.hookrun.plugin.v1+zip"
SIGNATURE_TYPE: Final = "application/vnd.hookrun.plugin.signature.v1"

DOCUMENT_BYTES: Final = 256 * KIB
SIGNATURES: Final = 8
REFERRER_PAGES: Final = 64

_PART = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_LOCATOR: Final = re.compile(rf"oci://([^/@]+)/({_PART}(?:/{_PART})*)@(sha256:[0-9a-f]{{64}})")
_LINK: Final = re.compile(r"<([^<>]*)>([^<]*)")
_NEXT: Final = re.compile(r'\brel *= *"?next\b', re.IGNORECASE)

T = TypeVar("T")


class Descriptor(Struct, frozen=True, rename="camel"):
    media_type: str
    digest: Annotated[str, Meta(pattern=r"\A[a-z0-9]+:[0-9a-f]+\Z")]
    size: Annotated[int, Meta(ge=0)]
    artifact_type: str | None = None


class ImageManifest(Struct, frozen=True, rename="camel"):
    schema_version: Literal[2]
    config: Descriptor
    layers: tuple[Descriptor]
    subject: Descriptor | None = None


class Index(Struct, frozen=True):
    # Go writes an empty list as null.
    manifests: list[Descriptor] | None = None


class Config(Struct, frozen=True):
    id: str
    version: str


def parse_locator(locator: str) -> tuple[str, ...]:
    """Its registry, its name and its digest."""
    parts = _LOCATOR.fullmatch(locator) if len(locator) <= KIB else None
    if parts is None:
        raise _invalid("Write it as oci://REGISTRY/NAME@sha256:DIGEST; a tag can be moved")
    return parts.groups()


async def fetch_oci(locator: str, settings: PackageSettings, network: NetworkSettings) -> Fetched:
    registry, name, digest = parse_locator(locator)
    if registry not in settings.registries:
        raise _invalid(f"Add {registry!r} to `packages.registries` to install from it")
    header = await in_thread(authorization, registry, settings)
    async with connect(settings, network) as client:
        repository = _Repository(RegistryAccess(client, settings, registry, name, header))
        artifact = await repository.artifact(digest)
        config = _decode(
            await repository.blob(artifact.config, CONFIG_TYPE, DOCUMENT_BYTES), Config, "config"
        )
        return Fetched(
            archive=await repository.blob(artifact.layers[0], PACKAGE_TYPE, ARCHIVE_BYTES),
            source=locator,
            origin=f"oci://{registry}/{name}",
            signatures=await repository.signatures(digest),
            must_be_signed=True,
            announced=(config.id, config.version),
        )


class _Repository:
    def __init__(self, access: RegistryAccess) -> None:
        self._access = access

    async def artifact(self, digest: str) -> ImageManifest:
        data = await self._require(f"manifests/{digest}", MANIFEST_TYPE, DOCUMENT_BYTES)
        check_digest("The registry's manifest", data, digest.removeprefix("sha256:"))
        return _decode(data, ImageManifest, "manifest")

    async def blob(self, descriptor: Descriptor, media_type: str, limit: int) -> bytes:
        if descriptor.media_type != media_type:
            raise _invalid(f"It has {descriptor.media_type[:128]!r} where {media_type} belongs")
        if descriptor.size > limit:
            raise too_large(f"The registry's {media_type}", limit)
        data = await self._require(f"blobs/{descriptor.digest}", "*/*", descriptor.size)
        check_digest("A blob from the registry", data, descriptor.digest.removeprefix("sha256:"))
        if len(data) != descriptor.size:
            raise _invalid(f"Its {media_type} is not the size that its manifest declares")
        return data

    async def signatures(self, subject: str) -> tuple[bytes, ...]:
        ours = [it async for it in self._referrers(subject) if it.artifact_type == SIGNATURE_TYPE]
        found = [await self._signature(referrer, subject) for referrer in ours[-SIGNATURES:]]
        return tuple(filter(None, found))

    async def _referrers(self, subject: str) -> AsyncIterator[Descriptor]:
        at = self._access.location(f"referrers/{subject}?artifactType={SIGNATURE_TYPE}")
        page = await self._access.get(at, INDEX_TYPE, DOCUMENT_BYTES)
        if page.status == 404:
            # A registry without the referrers API keeps the same index under a tag.
            at = self._access.location(f"manifests/{subject.replace(':', '-')}")
            page = await self._access.get(at, INDEX_TYPE, DOCUMENT_BYTES)
        for _ in range(REFERRER_PAGES):
            for referrer in _decode(page.body or b"{}", Index, "index").manifests or []:
                yield referrer
            onward = [url for url, rest in _LINK.findall(page.links) if _NEXT.search(rest)]
            if not onward:
                return
            origin, at = at.origin, Location.parse(well_formed(onward[0]), at)
            if at.origin != origin:
                raise _invalid(f"Its referrers go on at another host, {at.authority}")
            page = await self._access.get(at, INDEX_TYPE, DOCUMENT_BYTES)
            if page.status == 404:
                raise refused(at, 404)
        raise _invalid(f"Its referrers fill more than {REFERRER_PAGES} pages")

    async def _signature(self, referrer: Descriptor, subject: str) -> bytes | None:
        try:
            artifact = await self.artifact(referrer.digest)
            if artifact.subject and artifact.subject.digest == subject:
                return await self.blob(artifact.layers[0], SIGNATURE_TYPE, SIGNATURE_BYTES)
        except HookError as error:
            # One stale or malformed referrer must not hide a good one. An outage is reported.
            if error.retryable or error.code == HttpCode.NETWORK:
                raise
        return None

    async def _require(self, path: str, accept: str, limit: int) -> bytes:
        at = self._access.location(path)
        response = await self._access.get(at, accept, limit)
        if response.status == 404:
            raise refused(at, 404)
        return response.body


def _decode(data: bytes, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"Its {what} is malformed: {error}") from None


def _invalid(advice: str) -> HookError:
    return HookError(InstallCode.SOURCE_INVALID, f"This OCI source cannot be used. {advice}.")
