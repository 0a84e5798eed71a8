"""Convolution and pooling. As in Torch7, arguments give the width before the height."""

from math import inf

from nncompat.reference.layout import describe
from nncompat.reference.nn import init
from nncompat.reference.nn.module import Module
from nncompat.reference.storage import LONG
from nncompat.reference.tensors import Tensor


class _Windowed(Module):
    """Slides a window over each plane of a CxHxW sample, or of a batch of them."""

    ceil_mode = False
    kernel: tuple[int, int]  # These three are (height, width).
    stride: tuple[int, int]
    padding: tuple[int, int]

    def _counts(self, images: Tensor) -> list[int]:
        """How many windows fit down and across."""
        counts = []
        sides = zip(images.shape[2:], self.kernel, self.stride, self.padding, strict=True)
        for size, kernel, stride, padding in sides:
            room = size + 2 * padding - kernel
            count = (-(-room // stride) if self.ceil_mode else room // stride) + 1
            if self.ceil_mode and any(self.padding) and (count - 1) * stride >= size + padding:
                count -= 1  # The last window must start inside the image.
            if count < 1:
                raise ValueError(f"{describe(images.shape[2:])} planes are smaller than the window")
            counts.append(count)
        return counts

    def _canvas(self, input: Tensor, fill: float) -> tuple[Tensor, Tensor]:
        """A padded batch full of `fill`, as its interior and as NxCxOHxOWxKHxKW windows."""
        if input.ndim not in (3, 4):
            raise ValueError(f"expected CxHxW or NxCxHxW values, not {describe(input.shape)}")
        images = input if input.ndim == 4 else input.unsqueeze(0)
        counts, (batch, planes, height, width) = self._counts(images), images.shape
        sides = zip((height, width), counts, self.kernel, self.stride, self.padding, strict=True)
        padded = [max(size + pad, (n - 1) * step + k) for size, n, k, step, pad in sides]
        canvas = images.new_empty(batch, planes, *padded).fill_(fill)
        interior = canvas.narrow(2, self.padding[0], height).narrow(3, self.padding[1], width)
        steps = (self.stride[0] * padded[1], self.stride[1])
        strides = (*canvas.strides[:2], *steps, *canvas.strides[2:])
        return interior, canvas.as_strided((batch, planes, *counts, *self.kernel), strides)

    def _unfold(self, input: Tensor, fill: float) -> Tensor:
        interior, windows = self._canvas(input, fill)
        interior.copy_(input)
        return windows

    def _fold(self, input: Tensor, grad_windows: Tensor) -> Tensor:
        """Sum the windows' gradients back onto the planes that they were cut from."""
        interior, windows = self._canvas(input, 0)
        for row in range(self.kernel[0]):
            for column in range(self.kernel[1]):
                grad = grad_windows.select(5, column).select(4, row)
                windows.select(5, column).select(4, row).add_(grad)
        return interior.reshape(*input.shape)


class SpatialConvolution(_Windowed):
    def __init__(
        self,
        input_planes: int,
        output_planes: int,
        kw: int,
        kh: int,
        dw: int = 1,
        dh: int = 1,
        pad_w: int = 0,
        pad_h: int | None = None,
        bias: bool = True,
    ) -> None:
        fan_in = input_planes * kh * kw
        self.weight = init.uniform(output_planes, input_planes, kh, kw, fan_in=fan_in)
        self.bias = init.uniform(output_planes, fan_in=fan_in) if bias else None
        self.kernel, self.stride = (kh, kw), (dh, dw)
        self.padding = (pad_w if pad_h is None else pad_h, pad_w)

    def _filters(self) -> Tensor:
        return self.weight.reshape(len(self.weight), -1)

    def update_output(self, input: Tensor) -> tuple[Tensor, Tensor]:
        patches = self._unfold(input, 0).permute(0, 2, 3, 1, 4, 5).contiguous()
        planes = self._filters().shape[1] // (self.kernel[0] * self.kernel[1])
        if patches.shape[3] != planes:
            raise ValueError(f"expected {planes} planes, not {patches.shape[3]}")
        output = patches.view(-1, self._filters().shape[1]) @ self._filters().t()
        if self.bias is not None:
            output += self.bias
        output = output.view(*patches.shape[:3], -1).permute(0, 3, 1, 2)
        return (output if input.ndim == 4 else output[0]), patches

    def update_gradients(self, input: Tensor, grad_output: Tensor, saved: Tensor) -> Tensor:
        grad = grad_output if input.ndim == 4 else grad_output.unsqueeze(0)
        grad = grad.permute(0, 2, 3, 1).reshape(-1, len(self.weight))
        self.weight.grad.add_((grad.t() @ saved.view(len(grad), -1)).view(*self.weight.shape))
        if self.bias is not None:
            self.bias.grad.add_(grad.sum(0))
        grad_patches = (grad @ self._filters()).view(*saved.shape)
        return self._fold(input, grad_patches.permute(0, 3, 1, 2, 4, 5))


class SpatialMaxPooling(_Windowed):
    def __init__(
        self,
        kw: int,
        kh: int,
        dw: int | None = None,
        dh: int | None = None,
        pad_w: int = 0,
        pad_h: int = 0,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel, self.stride, self.padding = (kh, kw), (dh or kh, dw or kw), (pad_h, pad_w)
        self.ceil_mode = ceil_mode

    def update_output(self, input: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        windows = self._unfold(input, -inf)
        windows = windows.reshape(*windows.shape[:4], -1)
        output = windows.max(4)
        return (output if input.ndim == 4 else output[0]), (windows, output)

    def update_gradients(
        self, input: Tensor, grad_output: Tensor, saved: tuple[Tensor, Tensor]
    ) -> Tensor:
        windows, output = saved
        # Among equal maxima only the first gets the gradient, so earlier places rank higher.
        count = windows.shape[4]
        ranks = windows.eq(output.unsqueeze(4)).to(dtype=LONG) * (count - windows.arange(count))
        losers = ranks.ne(ranks.max(4, keepdim=True))
        grad = grad_output.reshape(*output.shape, 1).expand(*windows.shape).masked_fill(losers, 0)
        return self._fold(input, grad.view(*output.shape, *self.kernel))
