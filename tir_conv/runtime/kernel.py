"""`Kernel`: a compiled function that takes NumPy arrays and returns them."""

import os

import numpy as np

from tir_conv.notices import warn_no_gpu
from tir_conv.runtime import arrays, cuda, program
from tir_conv.runtime.plan import evaluate
from tir_conv.runtime.ptx import Counters, launch

INTERPRETER = "PTX interpreter"


class Kernel:
    """Runs on this machine's GPU if that can run it, and otherwise in the PTX interpreter."""

    def __init__(self, compiled: program.Program) -> None:
        self.program = compiled

    @property
    def source(self) -> str:
        """The device source text."""
        return self.program.source

    @property
    def ptx(self) -> str:
        return self.program.ptx

    @property
    def device(self) -> str:
        """What runs the kernel: the GPU's name, or `"PTX interpreter"`."""
        gpu = self._gpu()
        return INTERPRETER if isinstance(gpu, str) else gpu.name

    def __call__(self, *inputs: np.ndarray) -> np.ndarray | tuple[np.ndarray, ...]:
        """The output, or a tuple of them if the function has several."""
        call = arrays.bind(self.program.plan, inputs)
        gpu = self._gpu()
        if isinstance(gpu, str):
            warn_no_gpu(gpu, "kernels run in the PTX interpreter: their results are real, their speed is not")
            self._interpret(call)
        else:
            gpu.run(self.program, call)
        return _result(call)

    def interpret(self, *inputs: np.ndarray) -> tuple[np.ndarray | tuple[np.ndarray, ...], Counters]:
        """Run in the interpreter, GPU or not, for its fault checks. Returns the output and its counts."""
        call = arrays.bind(self.program.plan, inputs)
        counters = self._interpret(call)
        return _result(call), counters

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `tir_conv.load` reads, with no need for TVM."""
        program.save(self.program, path)

    def __repr__(self) -> str:
        names = ", ".join(tensor.name for tensor in self.program.plan.tensors if tensor.role == "input")
        return f"<Kernel({names}) for {self.program.arch} on the {self.device}>"

    def _gpu(self) -> cuda.Gpu | str:
        gpu = cuda.find_gpu()
        return gpu if isinstance(gpu, str) else gpu.why_not(self.program) or gpu

    def _interpret(self, call: arrays.Call) -> Counters:
        counters = Counters()
        for step in call.plan.launches:
            arguments = [
                call.arrays[each["tensor"]] if "tensor" in each else evaluate(each["size"], call.symbols)
                for each in step.arguments
            ]
            x, y, z = step.block
            grid = step.grid_at(call.symbols)
            counters += launch(self.ptx, step.name, grid, (x, y, z), step.shared_bytes, arguments)
        return counters


def load(path: str | os.PathLike[str]) -> Kernel:
    """The kernel that `Kernel.save` wrote to a folder."""
    return Kernel(program.load(path))


def _result(call: arrays.Call) -> np.ndarray | tuple[np.ndarray, ...]:
    return call.outputs[0] if len(call.outputs) == 1 else tuple(call.outputs)
