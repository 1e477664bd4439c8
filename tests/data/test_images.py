"""Against Pillow, with torchvision's rules for sizes."""

import io
import json
import struct
import zlib

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from binding import ON_EDGE, CleaveError, Model, Session
from helpers import Builder
from peers import relay

SECRET = "52.5200N"


def photo(width=83, height=61):
    noise = np.random.default_rng(width).integers(0, 256, (12, 16, 3), dtype=np.uint8)
    return Image.fromarray(noise).resize((width, height), Image.Resampling.NEAREST)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def upright(file, mode="RGB"):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert(mode)


def pixel_model(recipe=None, shape=(1, 3, None, None), overrides=None):
    b = Builder()
    path = b.save(b.op("Identity", b.input("x", shape)), recipe=json.dumps(recipe or {}))
    return Model(path, overrides and json.dumps(overrides))


def pixels_seen(file, session=None, **model):
    (tensor,) = (session or Session(pixel_model(**model))).run_image(file)
    return np.rint(tensor[0].transpose(1, 2, 0) * 255).squeeze()


def with_metadata(kind, orientation, mode="RGB", **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    exif.get_ifd(0x8825)[0x0012] = SECRET
    text = PngImagePlugin.PngInfo()
    text.add_text("Location", SECRET)
    extras = {"pnginfo": text} if kind == "PNG" else {"comment": SECRET, "xmp": SECRET.encode()}
    return encoded(photo().convert(mode), kind, exif=exif, **extras, **options) + SECRET.encode()


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "RGB", {"restart_marker_blocks": 2}),
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
    ],
)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_decoding_here_and_on_a_server_that_gets_no_metadata(
    kind, mode, options, orientation, edge
):
    file = with_metadata(kind, orientation, mode, **options)
    np.testing.assert_array_equal(pixels_seen(file), upright(file))
    with relay(edge) as link:
        session = Session(pixel_model(), 1, link.url, ["edge"])
        np.testing.assert_array_equal(pixels_seen(file, session), upright(file))
        assert session.report.placement == ON_EDGE
    assert b"image.file" in link.uploaded
    assert SECRET.encode() not in link.uploaded


def test_a_png_may_have_its_orientation_after_the_pixels(edge):
    early = with_metadata("PNG", 6)
    start, last = early.index(b"eXIf") - 4, early.index(b"IEND") - 4
    end = start + 12 + int.from_bytes(early[start : start + 4], "big")
    late = early[:start] + early[end:last] + early[start:end] + early[last:]
    np.testing.assert_array_equal(pixels_seen(late), upright(early))
    session = Session(pixel_model(), 1, edge, ["edge"])
    np.testing.assert_array_equal(pixels_seen(late, session), upright(early))


@pytest.mark.parametrize(
    "size", [(640, 427), (375, 500), (33, 40), (64, 64), (1001, 67), (70, 700)]
)
@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_resize_and_crop_match_to_the_bit(size, method, mode):
    file = encoded(photo(*size), "PNG")
    scaled = [int(64 * side / min(size)) for side in size]
    left, top = (round((side - 55) / 2) for side in scaled)
    expected = upright(file, mode).resize(scaled, Image.Resampling[method.upper()])
    recipe = {"resize": 64, "crop": 55, "filter": method}
    actual = pixels_seen(file, recipe=recipe, shape=(1, len(mode), 55, 55))
    np.testing.assert_array_equal(actual, expected.crop((left, top, left + 55, top + 55)))


@pytest.mark.parametrize("size", [(3, 900), (20, 5000)])
@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_a_very_tall_image_is_shortened_before_it_is_widened(size, method):
    image, resampling = photo(*size), Image.Resampling[method.upper()]
    expected = image.resize((size[0], 40), resampling).resize((50, 40), resampling)
    actual = pixels_seen(encoded(image, "PNG"), recipe={"filter": method}, shape=(1, 3, 40, 50))
    np.testing.assert_array_equal(actual, expected)


def test_without_a_size_the_image_is_stretched_to_the_input():
    file = encoded(photo(), "PNG")
    expected = photo().resize((50, 20), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(pixels_seen(file, shape=(1, 3, 20, 50)), expected)


@pytest.mark.parametrize("unit", [1, 255])
def test_mean_and_std_are_in_rgb_order_in_either_unit(unit):
    mean, std = np.array([0.2, 0.4, 0.6]), np.array([0.5, 0.25, 0.1])
    overrides = {"mean": list(mean * unit), "std": list(std * unit)}
    model = pixel_model({"bgr": True, "mean": 0.9}, overrides=overrides)
    (actual,) = Session(model).run_image(encoded(photo(), "PNG"))
    expected = ((np.asarray(photo()) / 255 - mean) / std)[..., ::-1].transpose(2, 0, 1)
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"crop": 9}, "crop of 9 does not fit"),
        ({"resize": 4}, "leaves too little"),
        ({"std": [1, 0, 1]}, "above zero"),
        ({"mean": [1, 2]}, "one number, or three"),
        ({"mean": 128, "std": 0.2}, "same unit"),
        ({"size": 8}, "size"),
        ({"version": 2}, "only version 1"),
    ],
)
def test_a_wrong_recipe_stops_images_only(recipe, message):
    session = Session(pixel_model(recipe, (1, 3, 8, 8)))
    assert session.run({"x": np.ones((1, 3, 8, 8), "f")})[0].all()
    with pytest.raises(CleaveError, match=message):
        session.run_image(encoded(photo(), "PNG"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.9])
def test_a_truncated_image_is_never_half_seen(kind, kept, edge):
    file = encoded(photo(), kind)
    for session in (Session(pixel_model()), Session(pixel_model(), 1, edge, ["edge"])):
        with pytest.raises(CleaveError, match=r"truncated|not a JPEG or PNG"):
            session.run_image(file[: int(kept * len(file))])


def test_a_huge_image_is_refused_from_its_header():
    file = bytearray(encoded(photo(), "PNG"))
    file[16:24] = struct.pack(">II", 50_000, 50_000)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    with pytest.raises(CleaveError, match="50000x50000, past the limit"):
        pixels_seen(bytes(file))


@pytest.mark.parametrize("size", [(640, 427), (100, 80), (33, 41), (50, 40), (1, 3)])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_opencv_filter_matches_opencv_to_the_bit(size, mode):
    pixels = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), dtype=np.uint8)
    image = Image.fromarray(pixels).convert(mode)
    actual = pixels_seen(
        encoded(image, "PNG"), recipe={"filter": "opencv"}, shape=(1, len(mode), 40, 50)
    )
    np.testing.assert_array_equal(actual, cv2.resize(np.asarray(image), (50, 40)))


@pytest.mark.parametrize(
    ("size", "place", "scaled", "corner"),
    [
        ((83, 61), "centre", (64, 47), (0, 8)),
        ((30, 77), "centre", (25, 64), (19, 0)),
        ((30, 77), "corner", (24, 64), (0, 0)),
    ],
)
def test_a_letterbox_keeps_the_whole_image(size, place, scaled, corner, edge):
    expected = Image.new("RGB", (64, 64), (114,) * 3)
    expected.paste(photo(*size).resize(scaled, Image.Resampling.BILINEAR), corner)
    model = pixel_model({"letterbox": place, "crop": 64})
    for session in Session(model), Session(model, 1, edge, ["edge"]):
        np.testing.assert_array_equal(pixels_seen(encoded(photo(*size), "PNG"), session), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("channels_last", [False, True])
def test_the_input_decides_type_and_layout(dtype, channels_last, edge):
    b = Builder()
    shape = [None, 61, 83, 3] if channels_last else [None, 3, 61, 83]
    x = b.input("x", shape, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    model = Model(b.save(b.op("Identity", x), recipe='{"bgr": true}'))
    pixels = np.asarray(photo())[None, ..., ::-1]
    expected = (pixels if dtype == np.uint8 else pixels / np.float32(255)).astype(dtype)
    for session in Session(model), Session(model, 1, edge, ["edge"]):
        (actual,) = session.run_image(encoded(photo(), "PPM"))
        np.testing.assert_array_equal(
            actual if channels_last else actual.transpose(0, 2, 3, 1), expected, strict=True
        )


def test_sixteen_bits_keep_their_high_byte():
    gray = np.random.default_rng(0).integers(0, 65536, (9, 7), dtype=np.uint16)
    actual = pixels_seen(encoded(Image.fromarray(gray), "PNG"), shape=(1, 1, None, None))
    np.testing.assert_array_equal(actual, gray >> 8)
