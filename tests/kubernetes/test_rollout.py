"""The example's script, from an empty schema to two nodes, and on to their next release."""

import json
import os
import shutil
import subprocess

import httpx
import pytest

from hookrun.supervisor import BlockingSupervisor, read_home
from support.kubelet import kubelet
from support.kubernetes import EXAMPLE
from support.oci import docker_registry
from support.packages import ID, Key, moext, release
from support.private_registry import credentials_for
from support.roles import four_roles


def adapt(folder, kube, registry, key):
    """As an operator would: the servers' addresses, and whom to trust."""
    settings = folder / "private-registry/hookrun.toml"
    text = settings.read_text().replace("https://kubernetes.default.svc", kube.server)
    text = text.replace("plugins.example.com", registry.authority)
    text = text.replace("trusted_keys = []", f"trusted_keys = [{json.dumps(key.public)}]")
    settings.write_text(f'{text}\n[network]\nca_file = "{registry.ca_file}"\n')
    return settings.parent


@pytest.mark.skipif(not shutil.which("docker-registry"), reason="needs docker-registry")
@pytest.mark.timeout(240)
def test_a_rollout_waits_for_the_recovery_of_an_install_from_a_private_registry(
    kube, postgres, shared_key, tmp_path
):
    def roll_out(name, status):
        before = set(pods)
        command = [EXAMPLE / "roll-out.sh", overlay, name, *kube.options]
        done = subprocess.run(
            command, check=False, env=kube.env, capture_output=True, text=True, timeout=200
        )
        logs = "".join(pod.log for pod in pods.values())
        assert done.returncode == status, done.stderr + logs
        return done, [pod for name, pod in pods.items() if name not in before]

    def give_credentials(text):
        kube.kubectl("delete", "secret/hookrun-registry", "--ignore-not-found")
        kube.secret("hookrun-registry", {"credentials.json": text})

    def image():
        wanted = "--output=jsonpath={.spec.template.spec.containers[0].image}"
        return kube.kubectl("get", "deployment/hookrun", wanted).rpartition("/")[2]

    def live_pids():
        nodes = read_home(tmp_path / "admin", database=roles.runtime).status().nodes
        return {node.pid for node in nodes if node.live}

    key, token = Key(), "a-token-for-every-node"
    with (
        four_roles(postgres, "hookrun") as roles,
        docker_registry(tmp_path) as registry,
        kubelet(kube, tmp_path / "pods") as pods,
    ):
        overlay = adapt(shutil.copytree(EXAMPLE, tmp_path / "example"), kube, registry, key)
        locator = registry.locator(registry.publish(moext(release(tmp_path)).read_bytes(), key))
        kube.secret("hookrun-key", {"secret.key": shared_key.read_bytes()})
        urls = {kind: getattr(roles, kind) for kind in ("migration", "packages", "runtime")}
        kube.secret("hookrun-database", urls)
        kube.secret("hookrun-console", {"token": token})
        give_credentials("[]")

        _, (migration, _, *old) = roll_out("v1", 0)
        assert "Applied 001" in migration.log
        assert [pod.phase for pod in old] == ["Running"] * 2

        with BlockingSupervisor(tmp_path / "admin", database=roles.packages) as admin:
            admin.plugins.queue(ID, locator, approve=True)
        done, (_, recovery) = roll_out("v1.1", 1)
        assert "job/hookrun-recover-v1-1 did not succeed" in done.stderr
        assert "answered 401" in recovery.log
        assert (image(), kube.pointers()) == ("hookrun:v1", {})
        assert live_pids() == {pod.process.pid for pod in old}

        give_credentials(credentials_for(registry.authority))
        _, (_, recovery, *new) = roll_out("v1.1", 0)
        assert [pod.phase for pod in (recovery, *new)] == ["Succeeded", "Running", "Running"]
        assert (image(), kube.pointers()[ID]["version"]) == ("hookrun:v1.1", "1.0.0")
        assert [pod.process.wait(60) for pod in old] == [0, 0]
        assert live_pids() == {pod.process.pid for pod in new}
        for node in new:
            assert node.exec("hookctl", "call", f"{ID}.version").stdout.strip() == '"1.0.0"'
            assert not [*node.root.rglob("credentials.json"), *node.root.rglob("token")]
            url, login = f"http://{node.addresses['http']}/metrics", f"Bearer {token}"
            assert httpx.get(url, headers={"authorization": login}, trust_env=False).is_success


def test_the_script_refuses_a_release_that_cannot_name_a_job(tmp_path):
    command = ["/bin/bash", EXAMPLE / "roll-out.sh", tmp_path, "v1/;x"]
    done = subprocess.run(
        command, check=False, env={"PATH": os.devnull}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr[:6]) == (2, "Usage:")
