"""What a server loads at its start. Each library costs every replica megabytes, and every restart time."""

import subprocess
import sys

import pytest

from tests.support import ROOT

ANY_SERVER = "import cli.main, cli.serve.flags, cli.serve.process, shared.kube.transport, certs.serving.secret"
NEVER = {
    "aiohttp.web",
    "cli.dev",
    "cli.install",
    "cli.plugin",
    "google.protobuf",
    "grpc",
    "httpx",
    "kubernetes",
    "yaml",
}


def output_of(*lines):
    return subprocess.check_output([sys.executable, "-c", "\n".join(lines)], text=True, cwd=ROOT).split()


@pytest.mark.parametrize(
    ("part", "others"),
    [("controller.manager", {"fastapi", "starlette", "webhook.app"}), ("webhook.app", {"controller.manager"})],
)
def test_a_server_loads_only_its_own_part(part, others):
    loaded = set(output_of(ANY_SERVER, f"import sys, {part}", "print(*sys.modules)"))
    assert part in loaded
    assert not loaded & (NEVER | others)


def test_only_the_models_of_fastapi_are_left_unbuilt_and_the_collector_runs_again():
    assert output_of(
        "import gc, pydantic",
        "from cli.serve.imports import import_fastapi, lasting_objects",
        "with lasting_objects(): import_fastapi()",
        "from fastapi.openapi.models import OpenAPI",
        "class Own(pydantic.BaseModel): name: str",
        "print(OpenAPI.__pydantic_complete__, Own.__pydantic_complete__, gc.isenabled(), gc.get_freeze_count() > 0)",
    ) == ["False", "True", "True", "True"]
