"""Operators that read an image at points, or in regions, that are data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import largest
from pyre_onnx.interpolation import Tap, as_floats, total
from pyre_onnx.operands import one_of, sizes
from pyre_onnx.rules import Node, rule
from pyre_onnx.windows import along, spatial
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    constant,
    corners,
    full_like,
    positions,
    repeat,
    require,
    scan,
    taps_at,
    where,
)

_MODES = {"nearest": "nearest", "linear": "linear", "cubic": "cubic", "bilinear": "linear", "bicubic": "cubic"}
_MOST_SAMPLES = 1 << 12  # along an edge of one bin


def _reflected(at: Tensor, size: Size, align_corners: int) -> Tensor:
    """Mirrored at the centers of the outer elements, or else at their edges."""
    if not at.type.is_float:
        period = largest(2 * size - 2 * align_corners, 1)
        return (at % period).minimum(period - (1 - align_corners) - at % period)
    edge, period = 0.5 - align_corners / 2, largest(2 * size - 2 * align_corners, 1)
    rest = abs(at + edge).fmod(period)
    return rest.minimum(period - rest) - edge


def _bordered(at: Tensor, size: Size, align_corners: int) -> Tensor:
    if not at.type.is_float:
        return at.clip(0, size - 1)
    edge = 0.5 - align_corners / 2
    return where((at + edge < 0) | (at - edge > size - 1), at.clip(0, size - 1), at)


_PADDINGS: dict[str, Callable[[Tensor, Size, int], Tensor]] = {
    "zeros": lambda at, *_: at,
    "border": _bordered,
    "reflection": _reflected,
}


@rule("AffineGrid")
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    """ONNX's body squeezes a batch of 1 away. An axis of one element has it in the middle, as in PyTorch."""
    batch, _, *image = sizes(size)
    rank = len(image)
    columns = theta.widened().reshape([batch, *[1] * rank, rank, rank + 1])
    grid = columns[..., rank]
    for axis, n in enumerate(image):
        places = (2 * arange(n, like=theta) + 1 - n).astype(grid.element) / (largest(n - 1, 1) if align_corners else n)
        grid += along(places, 1 + axis, grid.ndim) * columns[..., rank - 1 - axis]
    return grid.astype(theta.element)


@rule("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    image, mode, moved = spatial(x), one_of(_MODES, mode, "mode"), one_of(_PADDINGS, padding_mode, "padding_mode")
    if not image or grid.ndim != x.ndim:
        raise Error(f"cannot sample {x.type} at the points {grid.type}")
    values, aligned, taps = as_floats(x), int(bool(align_corners)), []
    grid = grid.astype(values.real.element).reshape([x.shape[0], *grid.shape[1:-1], len(image)])
    for axis, size in enumerate(image):
        point = ((grid[..., -1 - axis] + 1) * (size - aligned) - (1 - aligned)) / 2
        if mode == "nearest":
            near = [(moved(point.rint(), size, aligned).clip(-1, size).astype("i4"), full_like(point, 1))]
        else:
            near = taps_at(moved(point, size, aligned), size, mode)
        taps.append([(moved(at, size, aligned), weight.astype(values.element)) for at, weight in near])
    batch = along(arange(x.shape[0], like=x), 0, x.ndim - 1)
    return total(corners(values, [batch], taps)).moveaxis(0, 1).astype(x.element)


def _for_each_region(x: Tensor, boxes: Tensor, images: Tensor, pooled: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """`pooled` gets an image's number, and a box as rows of its start and its end, in each of which y is first."""
    if x.ndim != 4 or images.ndim != 1:
        raise Error(f"needs images of rank 4 and a list of regions, not {x.type} and {boxes.type}")
    boxes, images = boxes.reshape([images.size, 2, 2])[..., ::-1], positions(images, x.shape[0], negative=False)
    return scan(lambda _, region: ([], [pooled(*region).astype(x.element)]), [], [images, boxes])[1][0]


def _bins(shape: Sequence[int]) -> None:
    if len(shape) != 2 or min(shape) < 1:
        raise Error(f"needs a positive height and width for its result, not {list(shape)}")


@rule("RoiAlign")
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    node: Node,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    transformation = coordinate_transformation_mode or ("half_pixel" if node.version >= 16 else "output_half_pixel")
    shift = one_of({"half_pixel": 0.5, "output_half_pixel": 0.0}, transformation, "coordinate_transformation_mode")
    combine = one_of({"avg": Tensor.__add__, "max": Tensor.maximum}, mode, "mode")
    values, shape = x.widened(), (output_height, output_width)
    _bins(shape)

    def pooled(image: Tensor, box: Tensor) -> Tensor:
        steps = (box[1] - box[0] if shift else (box[1] - box[0]).maximum(1)) / shape
        samples = full_like(steps, sampling_ratio) if sampling_ratio > 0 else steps.ceil().maximum(0)
        require(samples <= max(_MOST_SAMPLES, sampling_ratio), "a region is too large, or is not a number")
        counts = samples.astype("i4")

        def taps(axis: int, k: Tensor) -> list[Tap]:
            bins, size = along(arange(shape[axis], like=x, dtype=box.element), axis, 2), x.shape[2 + axis]
            at = box[0, axis] + bins * steps[axis] + (k.astype(box.element) + 0.5) * steps[axis] / samples[axis]
            is_near = (at >= -1) & (at <= size)
            return [(where(is_near, place, -1), weight) for place, weight in taps_at(at.clip(0, size - 1), size)]

        def add_sample(k: Tensor, so_far: Tensor) -> list[Tensor]:
            terms = corners(values, [image], [taps(0, k / counts[1]), taps(1, k.fmod(counts[1]))])
            sample = functools.reduce(combine, terms)
            return [where(k == 0, sample, combine(so_far, sample))]

        (y,) = repeat(counts[0] * counts[1], add_sample, constant(x.build, 0, values.element, [x.shape[1], *shape]))
        return y / (samples[0] * samples[1]).maximum(1) if mode == "avg" else y

    return _for_each_region(x, rois.widened() * spatial_scale - shift, batch_indices, pooled)


@rule("MaxRoiPool")
def max_roi_pool(x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0) -> Tensor:
    _bins(pooled_shape)

    def pooled(image: Tensor, box: Tensor) -> Tensor:
        y, masks = x[image].widened(), []
        for axis, count in enumerate(pooled_shape):
            bins, step = (
                arange(count, like=x, dtype=box.element)[:, None],
                (box[1] - box[0] + 1).maximum(1)[axis] / count,
            )
            at = arange(x.shape[2 + axis], like=x, dtype=box.element) - box[0, axis]
            masks.append((at >= (bins * step).floor()) & (at < ((bins + 1) * step).ceil()))
            y = where(along(masks[-1], axis + 1, 4), y.unsqueeze(axis + 1), float("-inf")).max(axis + 2)
        return where(masks[0].any(1)[:, None] & masks[1].any(1), y, 0)

    if rois.ndim != 2:
        raise Error(f"needs a row for each region, not {rois.type}")
    scaled = rois[:, 1:].widened() * spatial_scale
    return _for_each_region(x, (abs(scaled) + 0.5).floor().copysign(scaled), rois[:, 0].astype("i4"), pooled)
