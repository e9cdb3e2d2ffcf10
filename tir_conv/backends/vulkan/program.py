"""A compiled Vulkan function, and the files that hold it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from tir_conv.backends.vulkan.device import Matrix
from tir_conv.runtime.linking import Linked
from tir_conv.runtime.plan import Plan
from tir_conv.runtime.program import plan_file, read_facts


@dataclass(frozen=True)
class Shader:
    """One launch's shader, whose buffers are its tensors in order, and whose push constants are its sizes."""

    source: str
    spirv: bytes
    subgroup_size: int  # 0 if any will do


@dataclass(frozen=True)
class VulkanProgram:
    model: str
    shaders: Sequence[Shader]
    plan: Plan
    # What a device needs to run it, with the limits in the plan.
    features: frozenset[str]
    matrices: frozenset[Matrix]

    backend: ClassVar[str] = "vulkan"

    @property
    def source(self) -> str:
        return "\n".join(shader.source for shader in self.shaders)

    def files(self) -> dict[str, bytes]:
        facts = {
            "model": self.model,
            "features": sorted(self.features),
            "matrices": [str(matrix) for matrix in sorted(self.matrices)],
            "subgroup_sizes": [shader.subgroup_size for shader in self.shaders],
        }
        files = plan_file(self.plan, facts)
        for i, shader in enumerate(self.shaders):
            files |= {f"shader_{i}.comp": shader.source.encode(), f"shader_{i}.spv": shader.spirv}
        return files

    @classmethod
    def from_files(cls, read: Callable[[str], bytes]) -> Self:
        facts = read_facts(read)
        shaders = [
            Shader(read(f"shader_{i}.comp").decode(), read(f"shader_{i}.spv"), size)
            for i, size in enumerate(facts["subgroup_sizes"])
        ]
        matrices = frozenset(map(Matrix.parse, facts["matrices"]))
        return cls(facts["model"], shaders, facts["plan"], frozenset(facts["features"]), matrices)


def shaders_of(program: Linked[VulkanProgram]) -> list[Shader]:
    """The shader of each launch."""
    pairs = (pair for part in program.parts for pair in zip(part.plan.launches, part.shaders, strict=True))
    by_name = {launch.name: shader for launch, shader in pairs}
    return [by_name[launch.name] for launch in program.plan.launches]
