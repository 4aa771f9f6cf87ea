"""Publishing a plugin to an OCI registry: Debian's real one, and a mock with the referrers API."""

import base64
import hashlib
import json
import re
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import httpx
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from support.http import Answer
from support.packages import ID
from support.tls import self_signed

# Spelt out, not imported: publishers rely on these strings.
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
CONFIG = "application/vnd.hookrun.plugin.config.v1+json"
PACKAGE = "application/vnd.hookrun.plugin.v1+zip"
SIGNATURE = "application/vnd.hookrun.plugin.signature.v1"
NAME = "acme/tool"
USER = "reader", "pässword:1"


def descriptor(media_type, data):
    digest = "sha256:" + hashlib.sha256(data).hexdigest()
    return {"mediaType": media_type, "digest": digest, "size": len(data)}


class Publisher:
    """Builds the documents. A subclass stores them."""

    def __init__(self, authority):
        self.authority = authority

    def locator(self, artifact):
        return f"oci://{self.authority}/{NAME}@{artifact['digest']}"

    def blob(self, media_type, data):
        described = descriptor(media_type, data)
        self.put_blob(described["digest"], data)
        return described

    def manifest(self, media_type, tag=None, **fields):
        data = json.dumps({"schemaVersion": 2, "mediaType": media_type, **fields}).encode()
        described = descriptor(media_type, data)
        self.put_manifest(tag or described["digest"], media_type, data)
        return described

    def push(self, archive, version="1.0.0", **fields):
        config = self.blob(CONFIG, json.dumps({"id": ID, "version": version}).encode())
        parts = {"config": config, "layers": [self.blob(PACKAGE, archive)]}
        return self.manifest(MANIFEST, **parts | fields)

    def signature(self, subject, signature):
        return {"artifactType": SIGNATURE} | self.manifest(
            MANIFEST,
            artifactType=SIGNATURE,
            config=self.blob("application/vnd.oci.empty.v1+json", b"{}"),
            layers=[self.blob(SIGNATURE, signature)],
            subject=subject,
        )

    def publish(self, archive, key, version="1.0.0", **fields):
        artifact = self.push(archive, version, **fields)
        self.refer(artifact, [self.signature(artifact, key.sign(archive))])
        return artifact


class MockRegistry(Publisher):
    def __init__(self, server):
        super().__init__(f"{server.address}:{server.port}")
        self.server = server

    def answer(self, path, *answer, **options):
        self.server.routes[f"/v2/{NAME}/{path}"] = Answer(*answer, **options)

    def put_blob(self, digest, data):
        self.answer(f"blobs/{digest}", data)

    def put_manifest(self, reference, media_type, data):
        self.answer(f"manifests/{reference}", data, headers={"Content-Type": media_type})

    def refer(self, subject, referrers):
        index = {"schemaVersion": 2, "mediaType": INDEX, "manifests": referrers}
        self.answer(f"referrers/{subject['digest']}", index)


class RealRegistry(Publisher):
    def __init__(self, authority, client, ca_file):
        super().__init__(authority)
        self.client, self.ca_file = client, ca_file

    def put_blob(self, digest, data):
        upload = self.client.post("blobs/uploads/").raise_for_status().headers["location"]
        self.client.put(f"{upload}&digest={digest}", content=data).raise_for_status()

    def put_manifest(self, reference, media_type, data):
        headers = {"content-type": media_type}
        self.client.put(f"manifests/{reference}", content=data, headers=headers).raise_for_status()

    def refer(self, subject, referrers):
        self.manifest(INDEX, subject["digest"].replace(":", "-"), manifests=referrers)


class TokenService:
    """Gives `USER` the signed tokens that docker-registry takes, with the key in `folder`."""

    def __init__(self, server, folder):
        self._key = serialization.load_pem_private_key((folder / "key.pem").read_bytes(), None)
        self._certificate = ssl.PEM_cert_to_DER_cert((folder / "ca.pem").read_text())
        self.url = server.url("/token")
        server.routes["/token"] = self._answer

    def _answer(self, seen):
        login = base64.b64encode(":".join(USER).encode()).decode()
        if seen.headers["authorization"] != f"Basic {login}":
            return Answer(status=401)
        query = parse_qs(urlsplit(seen.target).query)
        if query != {"service": ["test"], "scope": [f"repository:{NAME}:pull"]}:
            return Answer(status=400)
        return Answer({"token": self.issue("pull")})

    def issue(self, *actions):
        def encoded(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

        head = {"typ": "JWT", "alg": "ES256", "x5c": [base64.b64encode(self._certificate).decode()]}
        access = [{"type": "repository", "name": NAME, "actions": actions}]
        claims = {"iss": "test", "aud": "test", "exp": int(time.time()) + 600, "access": access}
        signed = ".".join(encoded(json.dumps(part).encode()) for part in (head, claims))
        halves = decode_dss_signature(self._key.sign(signed.encode(), ECDSA(hashes.SHA256())))
        return f"{signed}.{encoded(b''.join(half.to_bytes(32) for half in halves))}"


@contextmanager
def docker_registry(folder, tokens=None, storage=None):
    """On a free loopback port, with TLS and Basic authentication.

    With a `TokenService` it takes only that one's tokens, and uses the certificate that is already
    in `folder`. With a `storage` server it redirects there for every blob.
    """
    ca_file = folder / "ca.pem" if tokens else self_signed(folder)[1]
    users, config = folder / "htpasswd", folder / "config.yml"
    subprocess.run(["htpasswd", "-cbBC4", users, *USER], check=True, capture_output=True)
    tls = {"certificate": str(ca_file), "key": str(folder / "key.pem")}
    settings = {
        "version": "0.1",
        "log": {"level": "info", "accesslog": {"disabled": True}},
        "storage": {"inmemory": {}},
        "http": {"addr": "127.0.0.1:0", "secret": "test", "tls": tls},
        "auth": {"htpasswd": {"realm": "test", "path": str(users)}},
    }
    if tokens:
        trust = {"issuer": "test", "service": "test", "rootcertbundle": str(ca_file)}
        settings["auth"] = {"token": {"realm": tokens.url, **trust}}
    if storage:
        blobs = folder / "blobs"
        settings["storage"] = {"filesystem": {"rootdirectory": str(blobs)}}
        redirect = {"name": "redirect", "options": {"baseurl": storage.url("")}}
        settings["middleware"] = {"storage": [redirect]}
        storage.fallback = lambda seen: Answer((blobs / seen.target.lstrip("/")).read_bytes())
    config.write_text(json.dumps(settings))
    command = ["docker-registry", "serve", config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            announced = (re.search(r"listening on ([\d.:]+)", line) for line in process.stderr)
            authority = next(filter(None, announced))[1]
            # Its log would fill the pipe.
            threading.Thread(target=process.stderr.read, daemon=True).start()
            with httpx.Client(
                base_url=f"https://{authority}/v2/{NAME}/",
                auth=None if tokens else USER,
                headers={"authorization": f"Bearer {tokens.issue('pull', 'push')}"}
                if tokens
                else {},
                verify=ssl.create_default_context(cafile=ca_file),
                trust_env=False,
                timeout=60,
            ) as client:
                yield RealRegistry(authority, client, ca_file)
        finally:
            process.kill()
