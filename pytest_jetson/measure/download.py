"""Downloads into the cache: checked, retried, and never half written."""

from __future__ import annotations

import hashlib
import http.client
import time
import urllib.error
import urllib.request
from pathlib import Path

from ..errors import JetsonError
from ..machines.progress import Work
from ..machines.workspace import Workspace

ATTEMPTS = 3


def _fetch(workspace: Workspace, url: str, path: Path) -> str:
    digest = hashlib.sha256()
    received = 0
    with urllib.request.urlopen(url, timeout=60) as response, path.open("wb") as file:
        total = int(response.headers.get("Content-Length") or 0)
        while piece := response.read(1 << 20):
            file.write(piece)
            digest.update(piece)
            received += len(piece)
            workspace.progress.tick(f"{received >> 20} of {total >> 20 or '?'} MB")
    if received < total:
        raise ConnectionError(f"the connection closed after {received} of {total} bytes")
    return digest.hexdigest()


def download(workspace: Workspace, url: str, sha256: str) -> Path:
    name = url.split("?")[0].rsplit("/", 1)[-1]  # the rest of an address may hold a token

    def make(folder: Path) -> None:
        with workspace.progress.step(f"downloading {name}", Work.DOWNLOAD):
            for attempt in range(1, ATTEMPTS + 1):
                try:
                    found = _fetch(workspace, url, folder / "model.onnx")
                    break
                except (OSError, ValueError, http.client.HTTPException) as error:
                    final = isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code != 429
                    if final or attempt == ATTEMPTS:
                        raise JetsonError(f"{name} cannot be downloaded: {error}", ("model", "url")) from None
                    time.sleep(attempt)
        if found != sha256:
            raise JetsonError(f"the download of {name} has sha256 {found}, not {sha256}", ("model", "sha256"))

    return workspace.cache.entry("downloads", sha256, make) / "model.onnx"
