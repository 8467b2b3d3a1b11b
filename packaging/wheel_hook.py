"""Builds the programs with meson and puts them in the wheel, as esplane/libexec/."""

import subprocess
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProgramsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # a clone runs the programs in build/, which `make` builds
            return
        # It lasts as long as the hook does.
        self.scratch = tempfile.TemporaryDirectory(prefix="build-", dir=self.root)
        build = self.scratch.name
        setup = ["meson", "setup", build, "-Dtests=false", f"--prefix={build}/root"]
        subprocess.run(setup, cwd=self.root, check=True)
        subprocess.run(["meson", "install", "-C", build], check=True)
        build_data["force_include"][f"{build}/root/libexec/esplane"] = "esplane/libexec"
        build_data.update(pure_python=False, infer_tag=True)
