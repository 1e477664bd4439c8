"""Gives each model of a public corpus an input of the kind that it was trained on.

It links DATA/models/NAME.onnx into FOLDER and writes NAME.npz beside it, for agreement.py and
speed.py. On noise a detector finds nothing, and its outputs are then only rounding error.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageDraw

from binding import Array

PHOTO = "photos/full/000000000241.jpg"  # from COCO; it has faces of several sizes
MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])


def planes(pixels: Array) -> Array:
    return np.asarray(pixels.transpose(2, 0, 1)[None], np.float32, order="C")


def samples(photo: Image.Image) -> dict[str, dict[str, Array]]:
    def rgb(width: int, height: int = 0) -> Array:
        return np.asarray(photo.resize((width, height or width)), np.float32)

    sign = photo.resize((640, 480))
    ImageDraw.Draw(sign).text((40, 200), "EXIT 24 NORTH", "white", font_size=64, stroke_width=1)
    time = np.arange(576) / 16000
    voice = sum(np.sin(2 * np.pi * 140 * k * time) / k for k in range(1, 12)) / np.float32(4)
    return {
        "deeplabv3_257": {"sub_7": rgb(257)[None] / 127.5 - 1},
        "mnist_8_cntk": {"Input3": planes(rgb(28)[..., :1] / 255)},
        "plate_ocr_cct_xs": {"input": np.asarray(sign.resize((128, 64)))[None]},
        "ppocr_det_v3_en": {"x": planes((np.asarray(sign) - MEAN) / STD)},
        "sensor_autoencoder": {"sensor_input": np.linspace(-2, 2, 10, dtype=np.float32)[None]},
        "silero_vad": {
            "input": np.asarray(voice, np.float32)[None],
            "state": np.zeros((2, 1, 128), np.float32),
            "sr": np.array(16000),
        },
        "squeezenet_fp16": {"data_0": planes((rgb(224) - MEAN)[..., ::-1]).astype(np.float16)},
        "super_resolution_10": {"input": planes(rgb(224)[..., 1:2] / 255)},
        "ultraface_rfb_320": {"input": planes((rgb(320, 240) - 127) / 128)},
        "vit_tracker": {
            "template": planes((rgb(256)[64:192, 64:192] - MEAN) / STD),
            "search": planes((rgb(256) - MEAN) / STD),
        },
        "yolox_nano": {"images": planes(rgb(416)[..., ::-1])},
        "yunet_n_320": {"input": planes(rgb(320)[..., ::-1])},
    }


def write_float32_twin(half: Path, twin: Path) -> None:
    model = onnx.load(half)
    for weight in model.graph.initializer:
        wide = onnx.numpy_helper.to_array(weight).astype(np.float32)
        weight.CopyFrom(onnx.numpy_helper.from_array(wide, weight.name))
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, twin)
    inputs = {name: x.astype(np.float32) for name, x in np.load(half.with_suffix(".npz")).items()}
    np.savez(twin.with_suffix(".npz"), allow_pickle=False, **inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    photo = arguments.data / PHOTO
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, inputs in samples(Image.open(photo).convert("RGB")).items():
        link = arguments.folder / f"{name}.onnx"
        link.unlink(missing_ok=True)
        link.symlink_to((arguments.data / "models" / link.name).resolve())
        np.savez(link.with_suffix(".npz"), allow_pickle=False, **inputs)
    half = arguments.folder / "squeezenet_fp16.onnx"
    write_float32_twin(half, half.with_stem("squeezenet_fp32"))


if __name__ == "__main__":
    main()
