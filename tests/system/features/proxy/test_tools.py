"""Real Helm, OpenTofu and k9s as a tenant. HELM_ROUNDS says how many times each Helm installs."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from contextlib import suppress

import pytest

from bench.harness.programs import from_conda
from tests.support.kinds import ANCHOR, CONFIG_MAP, HNC, NAMESPACE, SECRET, pairs
from tests.support.policies import NAMESPACE_POLICY
from tests.support.tenant_proxy import as_tenant
from tests.support.waiting import eventually

ROUNDS = int(os.environ.get("HELM_ROUNDS", "3"))
TIER = "managed.test/tier"

TERRAFORM = """
terraform {
  required_providers {
    kubernetes = { source = "SOURCE" }
  }
}
provider "kubernetes" {}
variable "name" {}
variable "labels" { type = map(string) }

resource "kubernetes_namespace_v1" "app" {
  metadata {
    name   = var.name
    labels = var.labels
  }
}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name      = "settings"
    namespace = kubernetes_namespace_v1.app.id
  }
}
"""


@pytest.fixture
def p(cluster):
    p = cluster.namespace("p")
    cluster.set_hierarchy(p, labels={"managed.test/team": "payments"})
    cluster.create(SECRET, "inherited", p)
    return p


@pytest.mark.timeout(300 + 10 * ROUNDS)
@pytest.mark.parametrize("major", [3, 4])
def test_helm_creates_its_namespace_every_time_and_installs_there_again(cluster, p, tmp_path, major):
    program = from_conda(f"kubernetes-helm={major}", "helm")
    homes = {f"HELM_{part}_HOME": str(tmp_path / "helm") for part in ("CACHE", "CONFIG", "DATA")}
    (templates := tmp_path / "chart" / "templates").mkdir(parents=True)
    (templates.parent / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
    (templates / "map.yaml").write_text('apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "{{ .Release.Name }}"}')

    def install(caller, release, namespace):
        arguments = release, templates.parent, "--create-namespace", f"--namespace={namespace}"
        return caller.run(program, "upgrade", "--install", *arguments, **homes)

    names = [cluster.name(f"app{number}") for number in range(ROUNDS)]
    with as_tenant(cluster, p) as tenant:
        for name in names:
            assert install(tenant, "web", name).stderr == ""
            assert cluster.find(CONFIG_MAP, "web", name)
        assert "REVISION: 2" in install(tenant, "web", name).stdout
        install(tenant, "second", name)
        install(tenant, "in-a-full-namespace", p)

        cluster.create(NAMESPACE_POLICY, "policy", p, spec={"lifecycle": {"undoFor": "1h"}})
        tenant.delete(NAMESPACE, name)
        cluster.wait_until_gone(ANCHOR, name, p)
        assert "REVISION: 3" in install(tenant, "web", name).stdout
        assert f"{HNC}/set-aside" not in cluster.labels(name)
    with as_tenant(cluster, name, short="deployer") as deployer:  # This one may not even read the anchor.
        install(deployer, "third", name)
    assert cluster.names(ANCHOR, p) == sorted(names)
    assert "name" not in cluster.labels(name)


def test_terraform_applies_finds_no_difference_and_destroys(cluster, p, tmp_path):
    tofu = from_conda("opentofu=1.11", "tofu")
    plugins = from_conda("terraform-provider-kubernetes=3.1", "").parent / "plugins"
    (provider,) = plugins.glob("*/hashicorp/kubernetes")  # A mirror's folders spell the provider's source address.
    (tmp_path / "main.tf").write_text(TERRAFORM.replace("SOURCE", provider.relative_to(plugins).as_posix()))
    # With a mirror as the only source, it never asks a registry.
    (settings := tmp_path / "settings.tfrc").write_text(
        f'provider_installation {{\n  filesystem_mirror {{\n    path = "{plugins}"\n  }}\n}}\n'
    )
    name = cluster.name("app")
    variables = {"HOME": str(tmp_path), "TF_CLI_CONFIG_FILE": str(settings), "CHECKPOINT_DISABLE": "1"}
    with as_tenant(cluster, p) as tenant:

        def run(*arguments, labels="{}"):
            inputs = {"TF_VAR_name": name, "TF_VAR_labels": labels}
            return tenant.run(tofu, *arguments, "-no-color", cwd=tmp_path, **variables, **inputs).stdout

        run("init")
        assert "2 added" in run("apply", "-auto-approve")
        labels = f'{{"{TIER}" = "gold", name = "{name}"}}'
        assert "0 added, 1 changed" in run("apply", "-auto-approve", labels=labels)
        assert cluster.get(ANCHOR, name, p)["spec"] == {"labels": pairs({TIER: "gold"})}
        assert "No changes." in run("apply", "-auto-approve", labels=labels)
        assert "2 destroyed" in run("destroy", "-auto-approve", labels=labels)
        assert (cluster.find(NAMESPACE, name), cluster.names(ANCHOR, p)) == (None, [])

        cluster.create(NAMESPACE_POLICY, "policy", p, spec={"lifecycle": {"undoFor": "1h"}})
        assert "2 added" in run("apply", "-auto-approve")
        assert "2 destroyed" in run("destroy", "-auto-approve")
        assert f"{HNC}/set-aside" in cluster.labels(name)


def test_k9s_shows_the_tenants_namespaces_as_they_come(cluster, p, tmp_path):
    k9s = from_conda("k9s=0.50", "k9s")
    (tmp_path / "config.yaml").write_text("k9s:\n  skipLatestRevCheck: true\n")
    own, foreign, later = cluster.subnamespace("own", p), cluster.namespace("foreign"), cluster.name("zz")
    # It redraws only the cells that change, so `later` must come last, on an empty row.
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 160, 0, 0))
    drawn = bytearray()

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            with suppress(OSError):
                drawn.extend(os.read(screen, 1 << 16))
        assert text.encode() in drawn, drawn[-3000:].decode(errors="replace")
        return True

    with as_tenant(cluster, p) as tenant:
        places = dict.fromkeys(("HOME", "K9S_CONFIG_DIR", "K9S_LOGS_DIR"), str(tmp_path))
        command = ["setsid", "--ctty", k9s, "--splashless", "--headless", "--command=namespaces"]
        environment = tenant.environment | places | {"TERM": "xterm-256color"}
        process = subprocess.Popen(command, env=environment, stdin=terminal, stdout=terminal, stderr=terminal)
        try:
            eventually(lambda: shows(own), timeout=90)
            tenant.create(NAMESPACE, later)
            eventually(lambda: shows(later), timeout=90)
        finally:
            process.kill()
            process.wait()
            os.close(screen)
            os.close(terminal)
    assert foreign.encode() not in drawn
