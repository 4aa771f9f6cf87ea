"""The example's manifests, as a real API server judges them."""

import json
import shutil

import pytest

from support.kubernetes import EXAMPLE
from support.operating import eventually

DRY_RUN = "apply", "--dry-run=server", "--warnings-as-errors", "--kustomize"


@pytest.mark.parametrize("folder", ["base", "private-registry"])
def test_they_pass_a_dry_run_in_a_restricted_namespace(kube, folder):
    items = json.loads(kube.kubectl(*DRY_RUN, EXAMPLE / folder, "--output=json"))["items"]
    workloads = {it["metadata"]["name"]: it["spec"] for it in items if "spec" in it}
    assert set(workloads) == {"hookrun", "hookrun-migrate-unreleased", "hookrun-recover-unreleased"}
    for name, spec in workloads.items():
        pod = spec["template"]["spec"]
        (container,) = pod["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert set(container["resources"]["limits"]) == {"cpu", "memory"}
        if name != "hookrun":
            limits = spec["activeDeadlineSeconds"], spec["backoffLimit"], pod["restartPolicy"]
            assert limits == (600, 0, "Never")
        secrets = [volume["secret"] for volume in pod.get("volumes", []) if "secret" in volume]
        modes = {secret["secretName"]: secret["defaultMode"] for secret in secrets}
        may_log_in = (folder, name) == ("private-registry", "hookrun-recover-unreleased")
        assert modes.get("hookrun-registry") == (0o440 if may_log_in else None)


def test_the_dry_run_refuses_a_pod_that_may_be_root(kube, tmp_path):
    job = shutil.copytree(EXAMPLE / "base", tmp_path / "base") / "recover.yaml"
    job.write_text(job.read_text().replace("runAsNonRoot: true", "runAsNonRoot: false"))
    assert "would violate PodSecurity" in kube.kubectl(*DRY_RUN, job.parent, status=1)


def test_the_recovery_account_may_read_and_replace_one_config_map_and_nothing_else(kube):
    kube.secret("hookrun-registry", {"credentials.json": "[]"})
    other = {"metadata": {"name": "other"}}
    kube.api.post(f"{kube.path}/configmaps", json=other).raise_for_status()
    own, jobs = f"{kube.path}/configmaps/hookrun-packages", f"/apis/batch/v1/namespaces/{kube.name}"
    rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{kube.name}"
    refused = [
        ("GET", f"{kube.path}/secrets/hookrun-registry"),
        *(("GET", f"{kube.path}/{kind}") for kind in ("secrets", "configmaps", "pods")),
        ("GET", f"{kube.path}/configmaps?watch=true&fieldSelector=metadata.name=hookrun-packages"),
        ("GET", "/api/v1/namespaces"),
        ("GET", "/api/v1/namespaces/default/configmaps/hookrun-packages"),
        *((method, f"{kube.path}/configmaps/other") for method in ("GET", "PUT")),
        *((method, own) for method in ("PATCH", "DELETE")),
        *(("POST", f"{kube.path}/{kind}") for kind in ("secrets", "configmaps", "pods")),
        ("POST", f"{kube.path}/serviceaccounts/hookrun-recover/token"),
        ("POST", f"{jobs}/jobs"),
        ("PUT", f"{rbac}/roles/hookrun-recover"),
    ]
    with kube.client(kube.token("hookrun-recover")) as account:
        eventually(lambda: account.get(own).is_success)
        assert account.put(own, json=account.get(own).json() | {"data": {"a.b": "c"}}).is_success
        answers = {asked: account.request(*asked, json=other).status_code for asked in refused}
    assert answers == dict.fromkeys(refused, 403)
    with kube.client(kube.token("hookrun")) as node:
        assert node.get(own).status_code == 403
    kube.kubectl("apply", "--filename", EXAMPLE / "base/accounts.yaml")
    assert kube.pointers() == {"a.b": "c"}
