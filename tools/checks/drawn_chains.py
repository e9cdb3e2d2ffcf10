"""Chains of two or three layers as a user would write them in TE, and a Hypothesis strategy for them."""

import dataclasses
from typing import NamedTuple

from hypothesis import strategies as st
from tvm import te, tirx

import tir_conv as tc
from tir_conv import targets, tir


class Link(NamedTuple):
    """One layer. It is depthwise if it has no filters of its own."""

    filters: int = 0
    kernel: tuple[int, int] = (1, 1)
    stride: int = 1
    dilation: int = 1
    is_padded: bool = True
    epilogue: str = "bias clip"  # any of those two, "residual" and "silu"
    is_output: bool = False  # as the last always is
    weights: str = "OHWI"


@dataclasses.dataclass(frozen=True)
class Chain:
    links: tuple[Link, ...]
    channels: int = 16
    size: tuple[int, int] = (9, 10)
    batch: int | str = 1
    dtype: str = "float16"
    layout: str = "NHWC"  # or "NCHW", or "NCHW4c" as textures
    is_gated: bool = False  # its input is multiplied by a number for each channel

    def prim_func(self):
        batch = te.var(self.batch, "int32") if isinstance(self.batch, str) else self.batch
        sizes, inputs, outputs = (batch, *self.size, self.channels), [], []
        x = self._input("x", sizes, inputs)
        if self.is_gated:
            inputs.append(gate := te.placeholder((self.channels,), self.dtype, "gate"))
            x = self._reader(self._image("gated", sizes, lambda *at, raw=x: raw(*at) * gate[at[3]]))
        for i, link in enumerate(self.links):
            total, sizes = self._convolved(i, link, x, sizes, inputs)
            y = self._image(f"y{i}", sizes, self._epilogue(i, link, total, sizes, inputs))
            outputs += [y] * (link.is_output or i == len(self.links) - 1)
            x = self._reader(y)
        func = te.create_prim_func([*inputs, *outputs])
        return tc.annotate(self._with_textures(func) if self.layout == "NCHW4c" else func)

    def _convolved(self, i, link, x, sizes, inputs):
        (batch, *size, channels), dtype = sizes, self.dtype
        reach = [(taps - 1) * link.dilation for taps in link.kernel]
        before = [each // 2 * link.is_padded for each in reach]
        after = [(each - each // 2) * link.is_padded for each in reach]
        padded = [n + a + b for n, a, b in zip(size, before, after, strict=True)]

        def or_zero(n, h, w, c):
            inside = tirx.all(
                h >= before[0], h < size[0] + before[0], w >= before[1], w < size[1] + before[1]
            )
            return tirx.if_then_else(inside, x(n, h - before[0], w - before[1], c), tirx.const(0, dtype))

        image = te.compute((batch, *padded, channels), or_zero, f"padded{i}") if padded != size else x
        filters, depth = (link.filters, channels) if link.filters else (channels, 1)
        extents = dict(zip("OHWI", (filters, *link.kernel, depth), strict=True))
        inputs.append(weight := te.placeholder([extents[axis] for axis in link.weights], dtype, f"w{i}"))
        r, s, k = (te.reduce_axis((0, extents[axis]), axis.lower()) for axis in "HWI")

        def total(n, h, w, o):
            at = dict(zip("OHWI", (o, r.var, s.var, k.var), strict=True))
            row, column = h * link.stride + r.var * link.dilation, w * link.stride + s.var * link.dilation
            pixel = image(n, row, column, k.var if link.filters else o)
            return te.sum(
                pixel.astype("float32") * weight(*map(at.get, link.weights)).astype("float32"), [r, s, k]
            )

        result = (
            batch,
            *((n - far - 1) // link.stride + 1 for n, far in zip(padded, reach, strict=True)),
            filters,
        )
        return te.compute(result, total, f"layer{i}"), result

    def _epilogue(self, i, link, total, sizes, inputs):
        if has_bias := "bias" in link.epilogue:
            inputs.append(bias := te.placeholder(sizes[3:], "float32", f"bias{i}"))
        residual = self._input(f"residual{i}", sizes, inputs) if "residual" in link.epilogue else None

        def value(*at):
            y = total(*at) + bias[at[3]] if has_bias else total(*at)
            y = y + residual(*at).astype("float32") if residual else y
            y = y * tirx.sigmoid(y) if "silu" in link.epilogue else y
            return (tirx.min(tirx.max(y, -7.0), 9.0) if "clip" in link.epilogue else y).astype(self.dtype)

        return value

    def _input(self, name, sizes, inputs):
        inputs.append(tensor := te.placeholder(self._stored(*sizes, is_shape=True), self.dtype, name))
        return self._reader(tensor)

    def _reader(self, tensor):
        return lambda *at: tensor(*self._stored(*at))

    def _image(self, name, sizes, value):
        def at_index(n, a, b, c, *lane):
            if self.layout == "NHWC":
                return value(n, a, b, c)
            return value(n, b, c, a * 4 + lane[0] if lane else a)

        return te.compute(self._stored(*sizes, is_shape=True), lambda *at: at_index(*at), name)

    def _stored(self, n, h, w, c, is_shape=False):
        if self.layout == "NCHW4c":
            return n, c // 4, h, w, 4 if is_shape else c % 4
        return (n, h, w, c) if self.layout == "NHWC" else (n, c, h, w)

    def _with_textures(self, func):
        images = [each for each in func.params if len(each.shape) == 5]
        textures = {x: tirx.decl_buffer(x.shape, x.dtype, x.name, scope="global.texture") for x in images}
        return tir.substitute(func, textures)


def bottleneck(channels=16, filters=40, **changes):
    return Chain((Link(channels, (3, 3)), Link(filters, epilogue="bias residual")), channels, **changes)


def mlp(channels=16, hidden=80, **changes):
    return Chain((Link(hidden), Link(channels, epilogue="bias residual")), channels, **changes)


def separable(channels=48, filters=24, **changes):
    return Chain((Link(kernel=(3, 3), weights="HWIO"), Link(filters)), channels, **changes)


def inverted_residual(channels=16, hidden=48, stride=1, projects=True, **changes):
    links = Link(hidden), Link(kernel=(3, 3), stride=stride, weights="HWIO"), Link(channels, epilogue="bias")
    return Chain(links[: 2 + projects], channels, **changes)


@st.composite
def chains(draw, target):
    """Small ones of every kind, with ragged sizes."""
    has_textures, has_bf16 = "adreno" in target, not targets.device_of(target).why_no_dtype("bfloat16")
    layout = draw(st.sampled_from(["NHWC"] * 5 + ["NCHW"] + ["NCHW4c"] * 8 * has_textures))
    counts = [8, 16, 24, 32, 40, 48, 72, 96, 136, 12, 20] + [3, 7, 18, 33] * (layout != "NCHW4c")
    channels = st.sampled_from(counts)

    def link(is_depthwise, has_window):
        window = {
            "kernel": draw(
                st.sampled_from([(3, 3), (3, 3), (5, 5), (1, 3), (2, 2), (3, 1), (7, 7)][: 6 + is_depthwise])
            ),
            "stride": draw(st.sampled_from([1, 1, 2, 3])),
            "dilation": draw(st.sampled_from([1, 1, 1, 2])),
            "is_padded": draw(st.sampled_from([True, True, False])),
        }
        epilogue = draw(st.sampled_from(["bias clip", "clip", "bias residual clip", "residual clip"]))
        weights = draw(st.sampled_from(["OHWI", "HWIO", "OIHW"]))
        found = Link(0 if is_depthwise else draw(channels), epilogue=epilogue, weights=weights)
        return found._replace(**window) if has_window else found

    # Pointwise, a dense convolution, or depthwise.
    kinds = draw(st.sampled_from(["pw", "wp", "pwp", "cwp", "pwp", *["pp", "cp", "cp"] * (not has_textures)]))
    links = [link(each == "w", each != "p") for each in kinds]
    if len(links) == 3 or kinds[1] == "p":  # a depthwise layer's blocks overlap, so its input is not stored
        links[-2] = links[-2]._replace(is_output=draw(st.sampled_from([False, False, True])))
    least = [2, 2]
    for each in reversed(links):
        reach = [(taps - 1) * each.dilation * (not each.is_padded) for taps in each.kernel]
        least = [(n - 1) * each.stride + 1 + far for n, far in zip(least, reach, strict=True)]
    return Chain(
        tuple(links),
        draw(channels),
        tuple(n + draw(st.integers(0, 14)) for n in least),
        draw(st.sampled_from([1, 1, 2, 3, "n"])),
        draw(st.sampled_from(["float16"] * 3 + ["bfloat16"] * has_bf16 + ["float32"] * ("w" in kinds))),
        layout,
        kinds[0] != "w" and draw(st.sampled_from([False] * 5 + [True])),
    )
