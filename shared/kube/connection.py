"""Where the API server is, and how to prove who we are."""

from pathlib import Path
from ssl import SSLContext

from kubernetes import client, config


class Connection:
    def __init__(self, kubeconfig: Path | None) -> None:
        import ssl

        loaded = client.Configuration()
        config.load_kube_config(str(kubeconfig) if kubeconfig else None, client_configuration=loaded)
        self.server: str = loaded.host
        self.server_name: str | None = loaded.tls_server_name
        self.proxy: str | None = None
        self.namespace = "default"
        self.ssl: SSLContext = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
        if loaded.cert_file:
            self.ssl.load_cert_chain(loaded.cert_file, loaded.key_file)
        self._token = loaded.api_key.get("BearerToken")

    async def headers(self) -> list[tuple[str, str]]:
        return [("Authorization", self._token)] if self._token else []

    def invalidate(self) -> None:
        """Forget the credentials, because the server has refused them."""


async def connect(kubeconfig: Path | None = None) -> Connection:
    return Connection(kubeconfig)
