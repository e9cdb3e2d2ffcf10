"""The geometry of a convolution along one spatial axis."""

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Window:
    size: Any  # of the input: a number, a symbolic size's name, or its TIR variable
    kernel: int
    stride: int
    dilation: int
    before: int  # padding
    after: int
    extra: int  # output padding
    transposed: bool
    follows_size: bool = (
        False  # the padding is "same", and `before` and `after` are only the most that it gets
    )

    def simplest(self) -> "Window":
        """The same convolution, without a stride or dilation that never comes into play."""
        stride = self.stride
        if not (self.is_symbolic or self.transposed):
            stride = min(stride, self.padded_size)
        elif not self.is_symbolic and self.size == 1:
            stride = self.uncropped_size  # one tap at most reaches each output, so each is its own phase
        return replace(self, stride=stride, dilation=self.dilation if self.kernel > 1 else 1)

    @property
    def is_symbolic(self) -> bool:
        return not isinstance(self.size, int)

    @property
    def span(self) -> int:
        """How far the dilated kernel reaches."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded_size(self) -> Any:
        return self.size + (self.before + self.after)

    @property
    def uncropped_size(self) -> int:
        """A transposed convolution's output before its padding is cut off."""
        return (self.size - 1) * self.stride + self.span + self.extra

    @property
    def surplus(self) -> int:
        """The constant in the output's size: `(size + surplus) // stride`, or `size * stride + surplus`."""
        reach = self.span - self.stride - self.before - self.after
        return reach + self.extra if self.transposed else -reach

    @property
    def output_size(self) -> Any:
        """A value of the same kind as `size`. For a name, that is a formula's text."""
        if isinstance(self.size, str):
            return self._formula
        if self.transposed:
            return self.size * self.stride + self.surplus
        return (self.size + self.surplus) // self.stride

    @property
    def _formula(self) -> str:
        added = f" {'+' if self.surplus > 0 else '-'} {abs(self.surplus)}" if self.surplus else ""
        if self.stride == 1:
            return f"{self.size}{added}"
        if self.transposed:
            return f"{self.size} * {self.stride}{added}"
        return f"({self.size}{added}) // {self.stride}" if added else f"{self.size} // {self.stride}"

    @property
    def share_inside(self) -> float:
        """The fraction of the taps at stride 1 that meet the image and not its padding."""
        starts = [tap * self.dilation - self.before for tap in range(self.kernel)]
        inside = sum(max(0, min(self.size, start + self.output_size) - max(0, start)) for start in starts)
        return inside / (self.kernel * self.output_size)

    @property
    def same_padding(self) -> int:
        """The total padding of ONNX's SAME_UPPER, or the most where that `varies_when_same`.

        It is negative where a transposed output falls short.
        """
        if self.transposed:
            return self.span + self.extra - self.stride
        if self.is_symbolic:
            return self.span - 1
        return max(0, (self.size - 1) // self.stride * self.stride + self.span - self.size)

    @property
    def varies_when_same(self) -> bool:
        return self.is_symbolic and not self.transposed and self.stride > 1 and self.span > 1

    @property
    def lead(self) -> Any:
        """The padding before the image, as a number or in terms of a size that is a TIR variable."""
        if not self.follows_size:
            return self.before
        from tvm import tirx

        return tirx.max(self.span - 1 - (self.size - 1) % self.stride, 0) // 2
