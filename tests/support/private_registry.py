"""A registry that wants a login, and the settings with which a recovery job reads from it."""

import base64
import json
from contextlib import contextmanager

from support.http import Answer, LoopbackServer
from support.oci import USER, MockRegistry
from support.packages import Key, moext, release
from support.tls import self_signed


def credentials_for(authority):
    login = {"registry": authority, "type": "basic", "username": USER[0], "password": USER[1]}
    return json.dumps([login])


class PrivateRegistry(MockRegistry):
    def __init__(self, server, folder):
        super().__init__(server)
        self.folder, self.key, self.credentials = folder, Key(), folder / "credentials.json"
        self.credentials.write_text(credentials_for(self.authority))
        self.credentials.chmod(0o440)
        # Called with each request that has logged in, before it is answered.
        self.meanwhile = lambda seen: None
        self.settings = {
            "network": {"ca_file": str(folder / "ca.pem")},
            "packages": {
                "registries": [self.authority],
                "trusted_keys": [self.key.public],
                "credentials_file": str(self.credentials),
            },
        }

    def answer(self, path, *answer, **options):
        def guarded(seen):
            login = base64.b64encode(":".join(USER).encode()).decode()
            if seen.headers["authorization"] != f"Basic {login}":
                return Answer(status=401)
            self.meanwhile(seen)
            return Answer(*answer, **options)

        self.server.routes[f"/v2/acme/tool/{path}"] = guarded

    def release(self, version="1.0.0", *source, key=None, **manifest):
        """Returns its locator."""
        archive = moext(release(self.folder, version, *source, **manifest)).read_bytes()
        return self.locator(self.publish(archive, key or self.key, version))


@contextmanager
def private_registry(parent):
    (folder := parent / "registry").mkdir()
    with LoopbackServer(tls=self_signed(folder)[0]) as server:
        yield PrivateRegistry(server, folder)


def as_toml(settings):
    return "".join(
        f"{table}.{key} = {json.dumps(value)}\n"
        for table, values in settings.items()
        for key, value in values.items()
    )
