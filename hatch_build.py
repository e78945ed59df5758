"""Makes `pyre-compiler` depend on every distribution in this repository.

An install from a checkout finds them in their folders. Wheels for an index are built with
PYRE_RELEASE=1, and pin their versions instead.
"""

import os
import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class Members(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        root, release = Path(self.root).resolve(), os.environ.get("PYRE_RELEASE") == "1"
        metadata["dependencies"] = []
        for file in [root / "core/pyproject.toml", *sorted(root.glob("plugins/*/pyproject.toml"))]:
            project = tomllib.loads(file.read_text(encoding="utf-8"))["project"]
            where = f"=={project['version']}" if release else f" @ {file.parent.as_uri()}"
            metadata["dependencies"].append(project["name"] + where)
