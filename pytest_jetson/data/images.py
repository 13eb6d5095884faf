"""From an image file to an input tensor."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..errors import JetsonError
from ..files import require, shown
from .signature import Port

_LETTERBOX_GREY = 114


class Preprocessor:
    def __init__(self, port: Port) -> None:
        key = (*port.key, "image")
        shape = port.sample_shape
        if port.spec.image is None:
            example = f'image = {{ resize = "stretch", scale = {255 if port.dtype.startswith("float") else 1} }}'
            raise JetsonError(f"input {port.name!r} is given images; say how they are prepared, as {example}", key)
        self.spec = spec = port.spec.image
        if len(shape) == 4 and not port.batched:
            raise JetsonError(
                f"input {port.name!r} takes {shape[0]} images at once; write matrix.batch = {shape[0]}", key
            )
        layouts = [n for n, axis in (("nchw", 0), ("nhwc", 2)) if len(shape) == 3 and shape[axis] in (1, 3)]
        if not layouts or spec.layout not in (None, *layouts):
            raise JetsonError(
                f"input {port.name!r} is {list(port.shape)}: not {spec.layout or 'an image'} with 1 or 3 channels", key
            )
        self.channels_first = (spec.layout or layouts[0]) == "nchw"
        self.channels, self.height, self.width = shape if self.channels_first else (shape[2], *shape[:2])
        if spec.channels and (spec.channels == "gray") != (self.channels == 1):
            raise JetsonError(f"image.channels is {spec.channels}, but the input has {self.channels}", key)
        if {len(spec.mean), len(spec.std)} - {1, self.channels}:
            raise JetsonError(f"image.mean and image.std take one number, or {self.channels}", key)
        if not spec.crop or (spec.crop != 1 and spec.resize != "crop"):
            raise JetsonError('image.crop must be above 0%, and goes with resize = "crop"', key)
        if not port.dtype.startswith("float") and (spec.scale, set(spec.mean), set(spec.std)) != (1, {0}, {1}):
            raise JetsonError(
                f"input {port.name!r} takes {port.dtype} pixels; write scale = 1, and no mean or std", key
            )

    def __call__(self, path: Path) -> np.ndarray:
        try:
            from PIL import Image, ImageOps
        except ImportError:
            raise JetsonError("images need Pillow; run: pip install pillow") from None
        mode = "L" if self.channels == 1 else "RGB"
        size = (self.width, self.height)
        try:
            with Image.open(require(path)) as opened:
                if opened.mode.startswith(("I", "F")):
                    raise ValueError("it has more than 8 bits a channel; save the tensors as .npy")
                image = (ImageOps.exif_transpose(opened) or opened).convert(mode)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise JetsonError(f"{shown(path)} cannot be read as an image: {error}") from None
        bilinear = getattr(Image, "Resampling", Image).BILINEAR  # JetPack 6 has Pillow 9.0, which lacks the enum
        if self.spec.resize == "letterbox":
            ratio = min(self.width / image.width, self.height / image.height)
            inner = image.resize((max(1, round(image.width * ratio)), max(1, round(image.height * ratio))), bilinear)
            image = Image.new(mode, size, (_LETTERBOX_GREY,) * self.channels)
            image.paste(inner, ((self.width - inner.width) // 2, (self.height - inner.height) // 2))
        elif self.spec.resize == "crop":
            image = ImageOps.fit(image, size, bilinear, bleed=(1 - self.spec.crop) / 2)
        else:
            image = image.resize(size, bilinear)
        pixels = np.asarray(image, np.float32).reshape(self.height, self.width, self.channels)
        pixels = pixels[..., ::-1] if self.spec.channels == "bgr" else pixels
        mean, std = (np.array(values, np.float32) for values in (self.spec.mean, self.spec.std))
        tensor: np.ndarray = (pixels / np.float32(self.spec.scale) - mean) / std
        return tensor.transpose(2, 0, 1) if self.channels_first else tensor
