"""Real Chromium, for the report's tests, its benchmark and its screenshot."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.sax.saxutils import escape

from playwright.sync_api import Browser, sync_playwright

from bench.harness.programs import debian_root

_ON_PATH = ("chromium", "google-chrome", "chromium-browser")
_FONTS = ("fonts-inter", "fonts-sil-charis")
_UNHINTED = "--font-render-hinting=none"  # As on a screen of high density.
# No address resolves and no proxy is used, so the browser reaches nothing but the files that it is given.
_OFFLINE = ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server")
_FLAGS = ("--disable-gpu", "--disable-quic", *_OFFLINE)


@contextmanager
def chromium() -> Iterator[Browser]:
    """Use the one on PATH, or else unpack Debian's. With apt, it gets fonts of its own, so that pages look alike."""
    program, environment = next(filter(None, map(shutil.which, _ON_PATH)), ""), dict(os.environ)
    assert program or shutil.which("apt-get"), "put chromium or google-chrome on PATH"
    if shutil.which("apt-get"):
        root = debian_root("browser", *_FONTS, *([] if program else ["chromium-headless-shell"]), whole=False)
        environment["FONTCONFIG_FILE"] = str(_font_settings(root))
        if not program:
            program = str(root / "usr/lib/chromium/chromium-headless-shell")
            libraries = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("usr/lib/*-linux-gnu/pulseaudio")]
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_FLAGS, _UNHINTED], env={**environment})


def _font_settings(root: Path) -> Path:
    fonts, cache, settings = root / "usr/share/fonts", root / "font-cache", root / "fonts.conf"
    if not settings.exists():
        places = f"<dir>{escape(str(fonts))}</dir><cachedir>{escape(str(cache))}</cachedir>"
        settings.write_text(f"<fontconfig>{places}</fontconfig>")
    return settings
