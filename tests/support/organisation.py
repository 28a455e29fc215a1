"""Files of an organisation, and the plugin's actions on them against the imitation of Kubernetes."""

from urllib.parse import unquote

import click
import orjson
import yaml

from cli.plugin.features.organisation import actions, file
from cli.plugin.runtime.session import Session
from shared.api.keys import ASK_SETTINGS
from shared.kube.client import Client, Reply
from shared.kube.errors import ApiError, Unreachable
from shared.preview.disclosure import REASON, Disclosure
from tests.support.imitation import rbac
from tests.support.imitation.store import StatusError

HEAD = "apiVersion: hedgerow.dev/v1alpha1\nkind: Organisation\n"


def text_of(namespaces, **top):
    return HEAD + yaml.safe_dump(top | {"namespaces": namespaces}, sort_keys=False)


def parsed(text):
    return file.read(text.encode(), "org.yaml")


class Plugin(Client):
    """It records its writes, and loses its connection once `writes_left` have been made."""

    def __init__(self, site, capsys, user=rbac.ADMIN):
        self._site, self._capsys, self._user = site, capsys, user
        self._slow_kinds = set()
        self.requests, self.writes, self.writes_left = 0, [], -1

    async def send(self, method, path, params, headers, body=None, **_):
        server, path, params = self._site._server, unquote(path), params or {}
        self.requests += 1
        if self.writes_left == 0:
            raise Unreachable("the connection was cut")
        if body and ASK_SETTINGS.encode() in body:  # The imitation drops a denial's details.
            told = Disclosure(self._site._settings.scope, True, [])
            raise ApiError({"code": 400, "details": {"causes": [{"reason": REASON, "message": str(told)}]}})
        try:
            if method == "GET":
                return Reply(200, {}, orjson.dumps(server.read(self._user, path, params)))
            answer = await server.write(self._user, method, path, params, orjson.loads(body))
        except StatusError as error:
            raise ApiError(error.status) from None
        if "dryRun" not in params:
            self.writes.append((method, path, orjson.loads(body).get("metadata", {}).get("name")))
            self.writes_left -= self.writes_left > 0
        return Reply(200, {}, orjson.dumps(answer))

    def _run(self, action, *arguments, **options):
        self._capsys.readouterr()
        self.code = 0
        try:
            self._site._loop.run_until_complete(action(Session(self, "default"), *arguments, **options))
        except click.exceptions.Exit as error:
            self.code = error.exit_code
        finally:
            self._site.sleep(2)
        return self._capsys.readouterr().out

    def export(self, root=None):
        return self._run(actions.export, root)

    def diff(self, text, output="", *, prune=False):
        return self._run(actions.diff, parsed(text), output, prune=prune)

    def apply(self, text, *, prune=False, asks=False):
        return self._run(actions.apply, parsed(text), prune=prune, asks=asks, timeout=60)
