"""Does at install what every first call would otherwise have to.

It compiles letrec's runtime. It also gives an editable install the bytecode that pip writes for
any other: where Python may not write its own, each process would first compile the compiler.
"""

import compileall
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Prebuilt(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = Path(self.root, "src")
        if version == "editable":
            compileall.compile_dir(source, quiet=1)
        # A failure, as on a platform that letrec lacks, is for the first call to report.
        command = sys.executable, "-m", "letrec.driver.prebuilding"
        # With a safe path, Python would look for letrec anywhere but in this source.
        subprocess.call(command, cwd=source, env=os.environ | {"PYTHONSAFEPATH": ""})
        build_data["artifacts"].append("/src/letrec/native/jit/prebuilt/")
