"""Builds the programs with meson and puts them in the wheel, as esplane/libexec/."""

import shutil
import subprocess
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProgramsHook(BuildHookInterface):
    scratch = ""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # a clone runs the programs in build/, which `make` builds
            return
        self.scratch = tempfile.mkdtemp(prefix="build-", dir=self.root)
        setup = ["meson", "setup", self.scratch, "-Dtests=false", f"--prefix={self.scratch}/root"]
        subprocess.run(setup, cwd=self.root, check=True)
        subprocess.run(["meson", "install", "-C", self.scratch], check=True)
        build_data["force_include"][f"{self.scratch}/root/libexec/esplane"] = "esplane/libexec"
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.scratch:
            shutil.rmtree(self.scratch)
