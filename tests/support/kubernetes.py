"""A real Kubernetes control plane on loopback: etcd, the API server and the controllers.

`HOOKRUN_KUBERNETES` names the folder of their programs. Nothing here reads another kubeconfig.
"""

import base64
import json
import os
import secrets
import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from support.operating import eventually
from support.reference import ROOT
from support.tls import self_signed

EXAMPLE = ROOT / "docs/examples/kubernetes"
_CONTROLLERS = "job,deployment,replicaset,garbagecollector"


def programs():
    if not (folder := os.environ.get("HOOKRUN_KUBERNETES")):
        pytest.skip("HOOKRUN_KUBERNETES names no folder with etcd, kube-apiserver and kubectl")
    return Path(folder)


class Namespace:
    """A new one, which admits only `restricted` Pods. `api` and `kubectl` act as its admin."""

    def __init__(self, plane):
        self.name = f"test-{secrets.token_hex(4)}"
        self.ca_file = plane / "ca.pem"
        config = json.loads((plane / "kubeconfig").read_text())
        self.server = config["clusters"][0]["cluster"]["server"]
        self.api = self.client(config["users"][0]["user"]["token"])
        self.path = f"/api/v1/namespaces/{self.name}"
        self.options = [f"--kubeconfig={plane}/kubeconfig", f"--cache-dir={plane}/cache"]
        self.options.append(f"--namespace={self.name}")
        self.env = {"PATH": f"{programs()}:/usr/bin:/bin", "HOME": str(plane)}
        labels = {f"pod-security.kubernetes.io/{it}": "restricted" for it in ("enforce", "warn")}
        made = {"metadata": {"name": self.name, "labels": labels}}
        self.api.post("/api/v1/namespaces", json=made).raise_for_status()

    def client(self, token):
        return _client(self.server, self.ca_file, token)

    def kubectl(self, *words, status=0):
        done = subprocess.run(
            ["kubectl", *self.options, *map(str, words)],
            check=False,
            env=self.env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def get(self, what):
        return self.api.get(f"{self.path}/{what}").raise_for_status().json()

    def secret(self, name, values):
        raw = {key: it.encode() if isinstance(it, str) else it for key, it in values.items()}
        data = {key: base64.b64encode(it).decode() for key, it in raw.items()}
        made = {"metadata": {"name": name}, "data": data}
        self.api.post(f"{self.path}/secrets", json=made).raise_for_status()

    def token(self, account):
        answer = self.api.post(f"{self.path}/serviceaccounts/{account}/token", json={"spec": {}})
        return answer.raise_for_status().json()["status"]["token"]

    def account(self, name):
        """The files that a Pod of this service account is given."""
        authority = self.ca_file.read_text()
        return {"token": self.token(name), "namespace": self.name, "ca.crt": authority}

    def pointers(self):
        """What the example's ConfigMap holds, less the fence that every job renews."""
        data = self.get("configmaps/hookrun-packages").get("data", {})
        data.pop("fence", None)
        return {key: json.loads(it) if it[0] == "{" else it for key, it in data.items()}


def _client(server, ca_file, token):
    return httpx.Client(
        base_url=server,
        headers={"authorization": f"Bearer {token}"},
        verify=ssl.create_default_context(cafile=ca_file),
        trust_env=False,
        timeout=60,
    )


@contextmanager
def control_plane(folder):
    programs()
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        clients, peers, port = (probe.getsockname()[1] for probe in probes)
    etcd, peer = f"http://127.0.0.1:{clients}", f"http://127.0.0.1:{peers}"
    server, token = f"https://127.0.0.1:{port}", secrets.token_hex(16)
    _, ca_file = self_signed(folder)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {"server": server, "certificate-authority": str(ca_file)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))

    with ExitStack() as running, _client(server, ca_file, token) as api:
        started = {}

        def run(program, flags):
            # It dies with the tests, however they end.
            command = ["setpriv", "--pdeathsig=KILL", programs() / program, *flags.split()]
            with (folder / f"{program}.log").open("w") as log:
                options = {"cwd": folder, "env": {"PATH": os.defpath}, "stdout": log, "stderr": log}
                started[program] = running.enter_context(subprocess.Popen(command, **options))
            running.callback(started[program].kill)

        def answers(path):
            for program, process in started.items():
                assert process.poll() is None, (folder / f"{program}.log").read_text()[-2000:]
            with suppress(httpx.TransportError):
                return api.get(path).is_success

        run(
            "etcd",
            f"""--name=test --data-dir=etcd --initial-cluster=test={peer}
            --listen-client-urls={etcd} --advertise-client-urls={etcd}
            --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}""",
        )
        run(
            "kube-apiserver",
            f"""--etcd-servers={etcd} --secure-port={port}
            --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
            --tls-cert-file=ca.pem --tls-private-key-file=key.pem --token-auth-file=tokens.csv
            --authorization-mode=RBAC --anonymous-auth=false --service-account-issuer={server}
            --service-account-key-file=ca.pem --service-account-signing-key-file=key.pem
            --service-cluster-ip-range=10.96.0.0/24""",
        )
        eventually(lambda: answers("/readyz"), 100)
        run(
            "kube-controller-manager",
            f"""--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false
            --controllers={_CONTROLLERS} --flex-volume-plugin-dir=volumes""",
        )
        yield folder
