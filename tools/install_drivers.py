"""Installs a software Vulkan driver and the shader tools from conda-forge into a folder."""

import asyncio
import json
import sys
from pathlib import Path

import rattler

PINS = Path(__file__).parent.parent / "constraints-drivers.txt"
PROGRAMS = ("glslang", "spirv-val", "spirv-dis")
# The driver and the layer need a newer C++ library than the one that Python would load first.
LIBRARIES = ("libvulkan.so.1", "libstdc++.so.6", "libgcc_s.so.1")


async def install(prefix: Path) -> None:
    specs = [line for line in PINS.read_text().splitlines() if line and not line.startswith("#")]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def expose(prefix: Path, folder: Path) -> None:
    """Only these go on the search paths, where the prefix's other files would shadow the system's."""
    for kind, names in (("bin", PROGRAMS), ("lib", LIBRARIES)):
        (folder / kind).mkdir(exist_ok=True)
        for name in names:
            (folder / kind / name).unlink(missing_ok=True)
            (folder / kind / name).symlink_to(prefix / kind / name)
    for kind, source, key in (("drivers", "icd.d", "ICD"), ("layers", "explicit_layer.d", "layer")):
        (folder / kind).mkdir(exist_ok=True)
        for path in (prefix / "share" / "vulkan" / source).glob("*.json"):
            manifest = json.loads(path.read_text())
            manifest[key]["library_path"] = str(prefix / "lib" / Path(manifest[key]["library_path"]).name)
            (folder / kind / path.name).write_text(json.dumps(manifest))


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    asyncio.run(install(folder / "vulkan"))
    expose(folder / "vulkan", folder)
