"""Simulated copies of real photos."""

import io

from PIL import Image

KINDS = ("resized", "re-encoded", "cropped", "all three", "turned")


def planted_copy(content, kind, rng):
    """Resized to 0.5 to 1.5 times, saved at a JPEG quality of 40 to 80, or with up to 8% cut from each edge.

    One that is turned or mirrored, in any of the seven ways, is resized too.
    """
    image, quality = Image.open(io.BytesIO(content)).convert("RGB"), 90
    if kind in ("cropped", "all three"):
        left, top, right, bottom = rng.uniform(0, 0.08, 4) * (image.size * 2)
        image = image.crop((round(left), round(top), round(image.width - right), round(image.height - bottom)))
    if kind == "turned":
        image = image.transpose(Image.Transpose(int(rng.integers(7))))
    if kind in ("resized", "all three", "turned"):
        scale = rng.uniform(0.5, 1.5)
        image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)
    if kind in ("re-encoded", "all three"):
        quality = int(rng.integers(40, 81))
    saved = io.BytesIO()
    image.save(saved, "JPEG", quality=quality)
    return saved.getvalue()
