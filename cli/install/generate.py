"""Write the generated manifests: `python -m cli.install.generate FOLDER`. With --check, only look for drift."""

import argparse
import sys
from pathlib import Path

from cli.install.feature_list import FILES
from cli.install.helm.chart import NOTICE, chart_files
from cli.install.helm.text import to_yaml
from cli.install.objects import crds, user_roles


def render() -> dict[str, str]:
    """Give the text of each file, by path."""
    plain = {"crds.yaml": crds(), "roles.yaml": user_roles()}
    return (
        dict(each() for each in FILES)
        | {name: f"# {NOTICE}\n{to_yaml(*objects)}" for name, objects in plain.items()}
        | {f"chart/{name}": text for name, text in chart_files().items()}
    )


def drifted(folder: Path) -> list[str]:
    """Name the files that are missing, changed or no longer generated."""
    patterns = "*.yaml", "*.json", "chart/**/*.yaml", "chart/*.json", "chart/templates/_values.tpl"
    paths = [path for pattern in patterns for path in folder.glob(pattern)]
    wanted, found = render(), {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in paths}
    return sorted(name for name in wanted | found if wanted.get(name) != found.get(name))


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args(arguments)
    if not options.check:
        for name, text in render().items():
            (options.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (options.folder / name).write_text(text, "utf-8")
    stale = drifted(options.folder)
    for name in stale:
        print(f"{options.folder / name} is not what `make generate` writes", file=sys.stderr)
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
