import pytest

from cli.dev.options import parse_options


def test_uses_the_shipped_flag_values_on_loopback_and_no_cluster_of_the_users(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/home/user/production")
    settings = parse_options([]).settings
    assert settings.kubeconfig is None
    assert settings.rules.excluded_namespaces == {"kube-system", "kube-public", "hnc-system", "kube-node-lease"}
    assert settings.rules.nopropagation_labels == {("cattle.io/creator", "norman")}
    assert settings.enable_hrq
    assert settings.manage_certificates
    assert {settings.webhook_address.host, settings.metrics_address.host, settings.health_address.host} == {"127.0.0.1"}
    assert settings.metrics_address != settings.health_address


def test_given_flags_add_to_lists_and_replace_the_rest():
    flags = (
        "--excluded-namespace=x --namespace=own --enable-hrq=false -metrics-addr :9090 --health-probe-bind-address=0"
    )
    settings = parse_options(flags.split()).settings
    assert settings.rules.excluded_namespaces > {"kube-system", "x", "own"}
    assert not settings.enable_hrq
    assert settings.metrics_address == ("127.0.0.1", 9090)
    assert settings.health_address is None


def test_only_the_demo_manages_the_demos_label():
    assert parse_options([]).settings.rules.manages_label("acme.example/cost-center")
    assert not parse_options(["--empty"]).settings.rules.manages_label("acme.example/cost-center")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        pytest.param("--kubeconfig=k --webhook-host=https://kind:443", "give no scheme or port", id="url-as-host"),
        pytest.param("--webhook-host=kind", "needs --kubeconfig", id="host-for-own-control-plane"),
        pytest.param("--webhooks-only", "needs --empty", id="demo-without-controller"),
        pytest.param("--kubeconfig=", "names no file", id="empty-kubeconfig"),
        pytest.param("--emty", "--emty", id="unknown-flag"),
    ],
)
def test_refuses(flags, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_options(flags.split())
    assert cause in capsys.readouterr().err
