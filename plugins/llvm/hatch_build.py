"""Asks for llvmlite only where it has a wheel, since building it needs LLVM's sources. Pyre then installs anywhere."""

import os
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags

_WHEELS = (
    "sys_platform == 'linux' and (platform_machine == 'x86_64' or platform_machine == 'aarch64')",
    "sys_platform == 'darwin' and platform_machine == 'arm64'",
    "sys_platform == 'win32' and (platform_machine == 'AMD64' or platform_machine == 'x86_64')",
    "sys_platform == 'win32' and platform_machine == 'ARM64' and python_version >= '3.12'",
)


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = [f"pyre-plugin-codegen=={metadata['version']}"]
        # No marker tells musl from glibc, so only an install from the sources can know.
        if os.environ.get("PYRE_RELEASE") == "1" or not any(tag.startswith("musllinux") for tag in platform_tags()):
            metadata["dependencies"] += [f"llvmlite>=0.50,<0.51; {' or '.join(_WHEELS)}"]
