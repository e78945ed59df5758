"""Matrix products and Fourier transforms."""

from __future__ import annotations

import numpy as np

from pyre.ir import Array, Attr, Bool, Operand, Pure, Shape
from pyre.ir.sizes import is_symbolic
from pyre_tosa.ops.arithmetic import centred, wide
from pyre_tosa.ops.base import TensorOp, tosa
from pyre_tosa.ops.types import FLOAT, NUMBER, Single, Tensor, number


@tosa.op("matmul", Pure)
class Matmul(TensorOp):
    """The products of a batch of matrices, [N, H, C] by [N, C, W], each less its zero point."""

    a = Operand(Tensor(NUMBER, 3))
    b = Operand(Tensor(NUMBER, 3))
    a_zp = Operand(Single())
    b_zp = Operand(Single())
    alike, produces = ("a a_zp", "b b_zp"), Tensor(NUMBER)

    def verify(self) -> None:
        super().verify()
        source, other = number(self.a.type), number(self.b.type)
        if source is not other and not all(each.is_float and each.bits == 8 for each in (source, other)):
            raise self.error(f"needs 'a' and 'b' to have one element type, or two of fp8, not {source} and {other}")
        if source.is_float != self.element.is_float:
            raise self.error(f"cannot give {self.element} as the product of {source} matrices")
        self.check_zero_point("a_zp")
        self.check_zero_point("b_zp")

    def shape(self, *operands: Shape) -> Shape:
        a, b, _, _ = operands
        self.agree("the contracted dimension", a[2], b[1])
        return self.agree("the batch size", a[0], b[0]), a[1], b[2]

    def evaluate(self, a: Array, b: Array, a_zp: Array, b_zp: Array) -> Array:
        product = np.matmul(*centred((a, a_zp), (b, b_zp)))
        return self.convert(product if self.element.is_float else product.astype(np.int64))


class Fourier(TensorOp):
    """A transform of the last two axes of [N, H, W]. The results are its real and imaginary parts."""

    real = Operand(Tensor(FLOAT, 3))
    local_bound = Attr(Bool, default=False)
    result_count = 2

    def shape(self, *operands: Shape) -> Shape:
        shape = tuple(self.agree(f"dimension {axis}", *sizes) for axis, sizes in enumerate(zip(*operands)))
        for what, size in zip(("height", "width"), shape[1:]):
            if size and not is_symbolic(size) and size & size - 1:  # the lowering checks a symbolic one
                raise self.error(f"needs its {what} to be a power of two, not {size}")
        return shape

    def parts(self, spectrum: Array) -> tuple[Array, Array]:
        return self.convert(spectrum.real), self.convert(spectrum.imag)


@tosa.op("fft2d", Pure)
class Fft2d(Fourier):
    """The Fourier transform of complex images. The inverse is not normalized."""

    imag = Operand(Tensor(FLOAT, 3))
    inverse = Attr(Bool)
    alike = ("real imag result",)

    def evaluate(self, real: Array, imag: Array) -> tuple[Array, Array]:
        image = wide(real) + 1j * wide(imag)
        return self.parts(np.fft.ifft2(image, norm="forward") if self.inverse else np.fft.fft2(image))


@tosa.op("rfft2d", Pure)
class Rfft2d(Fourier):
    """The Fourier transform of real images, without the columns that mirror others."""

    alike = ("real result",)

    def shape(self, *operands: Shape) -> Shape:
        batch, height, width = super().shape(*operands)
        return batch, height, None if width is None else width // 2 + 1

    def evaluate(self, real: Array) -> tuple[Array, Array]:
        return self.parts(np.fft.rfft2(wide(real)))
