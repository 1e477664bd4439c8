"""Boxes and masks in the image's own coordinates, streams of frames, and `cleave annotate`."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from binding import COMMAND
from helpers import DEMO_IMAGE, DEMO_MODEL, Builder, cleave, cleave_json, refusal

# The image is 256x128, and the input 64x64. In the image: two boxes of class 1 that nearly
# coincide, one of class 2 over them, and one whose score is too low.
BOXES = np.float32([[40, 20, 120, 100], [44, 20, 124, 100], [40, 24, 120, 104], [160, 0, 200, 40]])
SCORES, CLASSES = np.float32([0.9, 0.8, 0.7, 0.1]), [1, 1, 2, 1]


@pytest.fixture(autouse=True)
def _picture():
    Image.new("RGB", (256, 128), "gray").save("wide.png")


def model_that_gives(*arrays, shape=(1, 3, 64, 64)):
    b = Builder()
    b.input("x", shape)
    return b.save(*(b.op("Identity", b.constant(np.float32(array)[None])) for array in arrays))


def outputs_of(kind):
    scores = np.eye(3)[CLASSES] * SCORES[:, None]
    if kind == "ssd":
        return scores, BOXES / [256, 128, 256, 128]
    corners = BOXES / 4 + (0 if kind == "yolox" else [0, 16, 0, 16])
    centred = (
        np.hstack([corners[:, :2] + corners[:, 2:], 2 * (corners[:, 2:] - corners[:, :2])]) / 2
    )
    if kind == "yolov10":
        return (np.column_stack([corners, SCORES, CLASSES])[[0, 2, 3]],)
    if kind == "yolov8":
        return (np.hstack([centred, scores]).T,)
    rows = np.column_stack([centred, np.full(4, 0.9), scores / 0.9])
    if kind == "yolov5":
        return (rows,)
    grid = np.zeros((64 + 16 + 4, 8))
    for row, (index, x, y, stride) in zip(
        rows, [(10, 2, 1, 8), (69, 1, 1, 16), (80, 0, 0, 32), (5, 5, 0, 8)], strict=True
    ):
        grid[index] = [
            row[0] / stride - x,
            row[1] / stride - y,
            *np.log(row[2:4] / stride),
            *row[4:],
        ]
    return (grid,)


@pytest.mark.parametrize("kind", ["yolov5", "yolov8", "yolov10", "yolox", "ssd"])
def test_boxes_are_suppressed_and_in_the_images_coordinates(kind):
    flag = "--results" if kind == "ssd" else "--recipe"
    (result,) = cleave_json("run", model_that_gives(*outputs_of(kind)), "wide.png", flag, kind)
    assert (result["width"], result["height"]) == (256, 128)
    assert [box["class"] for box in result["boxes"]] == [1, 2]
    np.testing.assert_allclose([box["box"] for box in result["boxes"]], BOXES[[0, 2]], atol=1e-3)
    np.testing.assert_allclose([box["score"] for box in result["boxes"]], [0.9, 0.7], atol=1e-6)


def test_boxes_are_printed_and_drawn():
    Path("labels.txt").write_text("ant\nbee\ncat\n")
    flags = "--recipe", "yolov8", "--labels", "labels.txt", "--threshold", "0.75"
    path = model_that_gives(*outputs_of("yolov8"))
    printed = cleave("run", path, "wide.png", *flags, "--draw", "--output", "out").stdout
    assert printed.splitlines()[1:] == ["   90.0%  bee from 40,20 to 120,100"]
    changed = np.abs(np.asarray(Image.open("out/wide.drawn.jpg"), int) - 128).max(2) > 60
    rows, columns = changed.nonzero()
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == list(BOXES[0])
    assert not changed[40:90, 50:110].any()
    # The caption starts with a B, in dots of 2 x 2.
    dots = np.asarray(Image.open("out/wide.drawn.jpg").convert("L"), int)[22:32:2, 42:48:2]
    ink = np.abs(dots - dots[0, 2]) > 60
    assert ink.tolist() == [[1, 1, 0], [1, 0, 1], [1, 1, 0], [1, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize("exporter", ["torchvision", "model zoo", "TensorFlow", "TensorFlow Lite"])
def test_an_ssd_that_suppresses_boxes_itself(exporter):
    fractions, classes = np.float32(BOXES / [256, 128, 256, 128]), np.int64(CLASSES)
    turned, count = fractions[None, :, [1, 0, 3, 2]], np.float32([4])
    floats = np.float32([classes])
    outputs = {
        "torchvision": {"a": 64 * fractions, "b": SCORES, "c": classes},
        "model zoo": {"bboxes": fractions[None], "labels": classes[None], "scores": SCORES[None]},
        "TensorFlow": {
            "ids": 7 * floats,
            "boxes": turned,
            "classes": floats,
            "scores": SCORES[None],
        },
        "TensorFlow Lite": {"a": SCORES[None], "b": turned, "c": count, "d": floats},
    }[exporter]
    b = Builder()
    b.input("x", (1, 3, 64, 64))
    path = b.save(*(b.op("Identity", b.constant(x), name=name) for name, x in outputs.items()))
    (result,) = cleave_json("run", path, "wide.png", "--results", "ssd")
    assert [box["class"] for box in result["boxes"]] == CLASSES[:3]
    np.testing.assert_allclose([box["box"] for box in result["boxes"]], BOXES[:3], atol=1e-3)


def test_a_segmenting_yolo_gives_each_box_its_pixels():
    maps = np.ones((2, 16, 16))
    maps[0, :, 5:] = -1  # from x = 80 in the image
    weights = [[3, 0], [0, 0], [0, 3], [0, 0]]
    path = model_that_gives(np.vstack([*outputs_of("yolov8"), np.transpose(weights)]), maps)
    (result,) = cleave_json("run", path, "wide.png", "--recipe", "yolov8")
    first, second = result["boxes"]
    assert first["runs"] == [[256 * row + 40, 40] for row in range(20, 100)]
    assert (second["class"], second["pixels"]) == (2, 76 * 40 + 4 * 80)


def test_points_are_not_taken_for_scores():
    path = model_that_gives(np.vstack([*outputs_of("yolov8"), np.full((3, 4), 40)]))
    assert (
        "scores up to 1" in cleave("run", path, "wide.png", "--recipe", "yolov8", status=2).stderr
    )


@pytest.mark.parametrize("form", ["classes first", "classes last", "probability"])
def test_a_mask_is_in_the_images_coordinates(form):
    classes = np.zeros((16, 16), int)
    classes[0:6, 2:5] = 1  # of which the first four rows are the letterbox's margin
    logits, shape = np.eye(3)[classes], (1, 64, 64, 3) if form == "classes last" else (1, 3, 64, 64)
    output = {"classes last": logits, "probability": classes[None] * 0.8}.get(
        form, logits.transpose(2, 0, 1)
    )
    flags = "--results", "mask", "--letterbox", "centre", "--draw", "--output", "out"
    (result,) = cleave_json("run", model_that_gives(output, shape=shape), "wide.png", *flags)
    (mask,) = result["masks"]
    assert (mask["class"], mask["pixels"]) == (1, 32 * 48)
    assert mask["runs"] == [[256 * row + 32, 48] for row in range(32)]
    drawn = np.asarray(Image.open("out/wide.drawn.jpg"), int)
    assert np.abs(drawn[16, 50] - 128).max() > 40 > np.abs(drawn[80, 50] - 128).max()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--results", "ssd"], "but the model gives 1x7x4"),
        (["--results", "yolo"], "only plain, yolov5"),
        (["--recipe", "yolov8", "--threshold", "25"], "at most 1"),
        (["--recipe", "yolov8", "--draw"], "--draw needs --output"),
        (["--recipe", "yolov8", "--resize", "64"], "letterbox takes no 'resize'"),
    ],
)
def test_results_that_cannot_be_read(flags, message):
    path = model_that_gives(*outputs_of("yolov8"))
    assert message in cleave("run", path, "wide.png", *flags, status=2).stderr


def frame(seed, kind):
    image = Image.open(DEMO_IMAGE).convert("RGB").rotate(90 * seed)
    if kind == "raw":
        image.save(f"{seed}.png")
        return image.tobytes()
    file = io.BytesIO()
    image.save(file, kind, comment=b"\xff\xd9 as a thumbnail would end")
    Path(f"{seed}.png").write_bytes(file.getvalue())
    return file.getvalue()


def stream_command(*flags):
    return [COMMAND, "run", DEMO_MODEL, "-", "--json", *flags]


@pytest.mark.parametrize("kind", ["JPEG", "multipart", "PPM", "raw"])
def test_each_frame_is_answered_before_the_next_is_sent(kind):
    flags = ["--frame-size", "{}x{}".format(*Image.open(DEMO_IMAGE).size)] * (kind == "raw")
    with subprocess.Popen(
        stream_command(*flags), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for seed in range(3):
            if kind == "multipart":
                process.stdin.write(b"\r\n--ffmpeg\r\nContent-type: image/jpeg\r\n\r\n")
            process.stdin.write(frame(seed, kind.replace("multipart", "JPEG")))
            result = json.loads(process.stdout.readline())
            assert result["input"] == f"frame_00000{seed + 1}"
            assert result["top"] == cleave_json("run", DEMO_MODEL, f"{seed}.png")[0]["top"]
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("parts", "results", "message"),
    [
        ([], 0, "has no frames"),
        ([None, b"\xff\xd8\xff\xe0\x00"], 1, "ends inside a frame"),
        ([None, b"\xff\xd8\xff\xd9", None], 2, "1 of 3 frames failed"),
        ([None, slice(-20), None, None], 3, "1 of 4 frames failed"),
        ([None, slice(2, None), None, None], 3, "1 of 4 frames failed"),
        ([None, slice(30), None, None], 2, "1 of 3 frames failed"),
        ([None, slice(2, None)], 1, "1 of 2 frames failed"),
        ([bytes(range(256))], 0, "raw ones need their size"),
    ],
)
def test_a_broken_stream(parts, results, message):
    Image.open(DEMO_IMAGE).save(file := io.BytesIO(), "JPEG")
    whole = file.getvalue()
    stream = b"".join(whole[part] if isinstance(part, slice) else part or whole for part in parts)
    done = subprocess.run(stream_command(), input=stream, capture_output=True, check=False)
    assert (done.returncode, len(done.stdout.splitlines())) == (1, results)
    assert message in done.stderr.decode()


def test_the_recipe_and_labels_travel_with_the_model():
    path = model_that_gives(*outputs_of("yolox"))
    original = onnx.load(path)
    original.doc_string = "kept"
    onnx.helper.set_model_props(original, {"author": "kept"})
    onnx.save(original, path)
    assert "nothing to save" in refusal("annotate", path, "--output", path, status=2)
    Path("labels.txt").write_bytes(b"\xef\xbb\xbfant\r\nbee\r\ncat\r\n")
    Path(path).chmod(0o600)
    cleave("annotate", path, "--recipe", "yolox", "--labels", "labels.txt", "--output", path)
    assert Path(path).stat().st_mode & 0o777 == 0o600
    cleave("annotate", path, "--threshold", "0.8", "--output", "strict.onnx")
    assert [box["label"] for box in cleave_json("run", "strict.onnx", "wide.png")[0]["boxes"]] == [
        "bee"
    ]
    annotated = onnx.load("strict.onnx")
    assert sorted(entry.key for entry in annotated.metadata_props) == [
        "author",
        "cleave.labels",
        "cleave.recipe",
    ]
    onnx.helper.set_model_props(annotated, {"author": "kept"})
    assert annotated == original
