"""Stands in for a kubelet: it runs each Pod of a namespace as a process, and reports its state.

The process has the Pod's own command, environment, volumes and token. It has no container, so the
volumes lie in a folder of the test's, and every mention of a mount's path is changed to match.
In the same way, it listens on a free port of the loopback.
"""

import base64
import re
import subprocess
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from support.operating import BIN
from support.postgres import free_port


class Pod:
    def __init__(self, kube, described, parent):
        self.name, spec = described["metadata"]["name"], described["spec"]
        self.phase, self.root = "Pending", parent / self.name
        self._kube, self._account = kube, spec["serviceAccountName"]
        (self._container,) = spec["containers"]
        self._mounts = {
            it["name"]: it["mountPath"] for it in self._container.get("volumeMounts", [])
        }
        self.root.mkdir(parents=True)
        for volume in spec.get("volumes", []):
            self._mount(volume)
        self.env = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": str(self.root)}
        self.env |= {it["name"]: self._value(it) for it in self._container["env"]}
        command, self.addresses = self._container["command"], {}
        for port in self._container.get("ports", []):
            address = self.addresses[port["name"]] = f"127.0.0.1:{free_port()}"
            command = [it.replace(f"0.0.0.0:{port['containerPort']}", address) for it in command]
        assert "0.0.0.0" not in str(command), "it would listen on a port that it does not declare"
        if settings := self.env.get("HOOKRUN_SETTINGS_FILE"):
            server = tomllib.loads(Path(settings).read_text())["kubernetes"]["server"]
            assert server.startswith("https://127.0.0.1:"), "the test must name a server of its own"
        with (self.root / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.root, env=self.env, stdout=log, stderr=log
            )

    @property
    def log(self):
        return (self.root / "log").read_text()

    def exec(self, *command):
        return subprocess.run(
            command, check=False, cwd=self.root, env=self.env, capture_output=True, text=True
        )

    def observe(self):
        """Its status, if that has changed."""
        if (code := self.process.poll()) is not None:
            phase = "Failed" if code else "Succeeded"
        elif self.phase == "Running" or all(map(self._passes, ("readinessProbe", "livenessProbe"))):
            phase = "Running"
        else:
            phase = "Pending"
        if phase == self.phase:
            return None
        self.phase = phase
        return {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(phase == "Running")}],
        }

    def _passes(self, probe):
        if probe not in self._container:
            return True
        asked = self._container[probe]["httpGet"]
        url = f"http://{self.addresses[asked['port']]}{asked['path']}"
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False).status_code == 200

    def _moved(self, text):
        paths = "|".join(map(re.escape, self._mounts.values()))
        return re.sub(paths, lambda path: f"{self.root}{path[0]}", text) if paths else text

    def _value(self, variable):
        if "value" in variable:
            return self._moved(variable["value"])
        reference = variable["valueFrom"]["secretKeyRef"]
        return self._secret(reference["name"])[reference["key"]].decode()

    def _secret(self, name):
        data = self._kube.get(f"secrets/{name}")["data"]
        return {key: base64.b64decode(value) for key, value in data.items()}

    def _mount(self, volume):
        folder = Path(self._moved(self._mounts[volume.pop("name")]))
        folder.mkdir(parents=True)
        ((kind, source),) = volume.items()
        if kind == "emptyDir":
            folder.chmod(0o777)
            return
        # As on a real node, each file is a link into this folder.
        (folder / "..data").mkdir()
        for name, content in self._files(kind, source).items():
            (folder / "..data" / name).write_bytes(content)
            (folder / "..data" / name).chmod(source["defaultMode"])
            (folder / name).symlink_to(f"..data/{name}")

    def _files(self, kind, source):
        kube = self._kube
        if kind == "secret":
            return self._secret(source["secretName"])
        if kind == "configMap":
            texts = kube.get(f"configmaps/{source['name']}")["data"]
            return {name: self._moved(text).encode() for name, text in texts.items()}
        assert kind == "projected"
        return {name: text.encode() for name, text in kube.account(self._account).items()}


@contextmanager
def kubelet(kube, folder):
    """Yields the Pods that it has run, by name."""
    pods, deleted, leaving = {}, set(), threading.Event()

    def run():
        while not leaving.wait(0.2):
            wanted = {it["metadata"]["name"]: it for it in kube.get("pods")["items"]}
            for name in pods.keys() - wanted.keys() - deleted:
                deleted.add(name)
                pods[name].process.terminate()
            for name, described in wanted.items():
                if name not in pods:
                    pods[name] = Pod(kube, described, folder)
                if status := pods[name].observe():
                    answer = kube.api.patch(
                        f"{kube.path}/pods/{name}/status",
                        json={"status": status},
                        headers={"content-type": "application/merge-patch+json"},
                    )
                    assert answer.status_code in (200, 404), answer.text

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run)
        try:
            yield pods
        finally:
            leaving.set()
            running.exception()
            for pod in pods.values():
                pod.process.kill()
                pod.process.wait()
            running.result()
