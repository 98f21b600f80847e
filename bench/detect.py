#!/usr/bin/env python3
"""Compares the boxes of `detect` with those of the same models run in Python.

usage: detect.py prepare FOLDER CLIP PHOTO... --model HEAD=FILE...
       detect.py compare FOLDER PENSTOCK [FLAG]...

`prepare` fills FOLDER with the models, with the photos and the clip at several sizes and aspects, and with Python's boxes
for each photo and every tenth frame. It needs ffmpeg, and the packages numpy, onnxruntime and opencv. The heads are yolox
and yunet.

`compare` runs the program PENSTOCK on that folder, with any further flags such as `--device cuda`. It needs only Python
itself, so the folder can be taken to a machine with a GPU. It exits with 1 if a box of either side has no match.

A cell of the model gives a box only for its best class. Where a second class is within the tolerance of the best, rounding decides
between them. So one of our boxes may also match that second class, and `compare` prints each such tie.
"""
import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# A match has the same label, at least this overlap, and a score that is at most this far off.
OVERLAP, SCORE_ERROR = 0.9, 0.05
# Boxes from the first score on must match. Both sides list those that are a little below it too.
SCORES = {"yolox": 0.3, "yunet": 0.6}
IOUS = {"yolox": 0.45, "yunet": 0.3}
EVERY = 10

PHOTO_SIZES = {"own": None, "small": (240, 180), "wide": (1601, 700), "tall": (501, 900)}
CLIP_FILTERS = {"large": "scale=1920:1080:out_color_matrix=bt709", "tall": "crop=ih*3/4:ih,scale=480:640:out_color_matrix=bt601"}


def listed_from(head):
    return round(SCORES[head] - 2 * SCORE_ERROR, 3)


class Reference:
    """A model with the steps before and after it, as its makers describe them."""

    def __init__(self, head, path):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.head, self.session = head, onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        self.input = self.session.get_inputs()[0]
        self.height, self.width = (d if isinstance(d, int) else 640 for d in self.input.shape[2:])

    def boxes(self, bgr):
        import cv2
        import numpy as np

        rows, columns = bgr.shape[:2]
        ratio = min(self.height / rows, self.width / columns)
        scaled = cv2.resize(bgr, (int(columns * ratio), int(rows * ratio)), interpolation=cv2.INTER_LINEAR)
        padded = np.full((self.height, self.width, 3), 114 if self.head == "yolox" else 0, np.float32)
        padded[: scaled.shape[0], : scaled.shape[1]] = scaled
        names = [o.name for o in self.session.get_outputs()]
        out = dict(zip(names, self.session.run(None, {self.input.name: padded.transpose(2, 0, 1)[None].copy()})))

        strides = (8, 16, 32)
        if self.head == "yolox":
            raw = out[names[0]][0]
            numbers, scores = raw[:, :4], raw[:, 4:5] * raw[:, 5:]
        else:
            joined = {kind: np.concatenate([out[f"{kind}_{s}"][0] for s in strides]) for kind in ("cls", "obj", "bbox")}
            numbers, scores = joined["bbox"], np.sqrt(joined["cls"].clip(0, 1) * joined["obj"].clip(0, 1))
        cells = np.array([(x, y, s) for s in strides for y in range(self.height // s) for x in range(self.width // s)], np.float32)
        centres, sizes = (numbers[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(numbers[:, 2:]) * cells[:, 2:]
        boxes = np.hstack([centres - sizes / 2, sizes]) / ratio
        classes, best = scores.argmax(1), scores.max(1)
        kept = cv2.dnn.NMSBoxesBatched(boxes.tolist(), best.tolist(), classes.tolist(), listed_from(self.head), IOUS[self.head])
        close = (scores >= np.maximum(best[:, None] - SCORE_ERROR, listed_from(self.head))) & (scores < best[:, None])

        def listed(cells_and_classes):
            found = []
            for i, label in cells_and_classes:
                x, y, w, h = boxes[i].tolist()
                left, top, right, bottom = max(x, 0), max(y, 0), min(x + w, columns), min(y + h, rows)
                if right > left and bottom > top:
                    found.append({"label": str(label), "score": float(scores[i, label]), "box": [left, top, right - left, bottom - top]})
            return found

        return listed((i, classes[i]) for i in kept), listed(np.argwhere(close)), scores.shape[1]


def frames_of(clip, every):
    import cv2
    import numpy as np

    capture = cv2.VideoCapture(str(clip))
    shape = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), 3
    command = ["ffmpeg", "-v", "error", "-i", clip, "-vf", f"select=not(mod(n\\,{every}))", "-fps_mode", "passthrough",
               "-sws_flags", "accurate_rnd+neighbor+full_chroma_int", "-pix_fmt", "bgr24", "-f", "rawvideo", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ffmpeg:
        while data := ffmpeg.stdout.read(shape[0] * shape[1] * 3):
            yield np.frombuffer(data, np.uint8).reshape(shape)


def prepare(args):
    import cv2

    (args.folder / "photos").mkdir(parents=True)
    for photo in args.photos:
        picture = cv2.imread(str(photo))
        for name, size in PHOTO_SIZES.items():
            sized = cv2.resize(picture, size, interpolation=cv2.INTER_AREA) if size else picture
            cv2.imwrite(str(args.folder / "photos" / f"{photo.stem}-{name}.png"), sized)
    clips = {"clip" + args.clip.suffix: EVERY}
    shutil.copyfile(args.clip, args.folder / next(iter(clips)))
    for name, scale in CLIP_FILTERS.items():
        clips[f"clip-{name}.mp4"] = 1
        matrix = "bt709" if "bt709" in scale else "smpte170m"
        subprocess.run(["ffmpeg", "-v", "error", "-i", args.clip, "-an", "-vf", f"select=not(mod(n\\,{EVERY})),{scale}", "-fps_mode", "vfr",
                        "-colorspace", matrix, "-c:v", "libx264", "-preset", "ultrafast", args.folder / f"clip-{name}.mp4"], check=True)

    cases = []
    for head, path in (m.split("=", 1) for m in args.model):
        model, reference = Path(path).name, Reference(head, path)
        shutil.copyfile(path, args.folder / model)
        inputs = {"photos": ((p.name, cv2.imread(str(p))) for p in sorted((args.folder / "photos").iterdir()))}
        for clip, every in clips.items():
            inputs[clip] = zip(map(str, range(0, sys.maxsize, every)), frames_of(args.folder / clip, every))
        for name, pictures in inputs.items():
            case = {"head": head, "model": model, "input": name, "every": clips.get(name, 1), "boxes": {}, "ties": {}}
            for key, picture in pictures:
                case["boxes"][key], case["ties"][key], case["classes"] = reference.boxes(picture)
            cases.append(case)
    (args.folder / "references.json").write_text(json.dumps(cases))


def overlap(a, b):
    width, height = (min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]) for i in (0, 1))
    shared = max(width, 0) * max(height, 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def nearest(box, others):
    """Returns the overlap and the difference in score with the best match that has the same label."""
    near = [(overlap(box["box"], b["box"]), abs(box["score"] - b["score"])) for b in others if b["label"] == box["label"]]
    return max(near, default=(0, 1))


def run_penstock(args, case):
    head = case["head"]
    detect = {"model": str(args.folder / case["model"]), "head": head, "score": listed_from(head), "labels": list(map(str, range(case["classes"])))}
    with tempfile.TemporaryDirectory() as work:
        out = Path(work, "boxes.jsonl")
        subprocess.run([args.penstock, "run", "--in", args.folder / case["input"], "--stage", f"sample: {case['every']}",
                        "--stage", "detect: " + json.dumps(detect), "--out", out, *args.flags], check=True, stdout=subprocess.DEVNULL)
        lines = [json.loads(line) for line in out.read_text().splitlines()]
    return {Path(line["source"]).name if case["input"] == "photos" else str(line["index"]): line["objects"] for line in lines}


def compare(args):
    missed = 0
    for case in json.loads((args.folder / "references.json").read_text()):
        ours, overlaps, errors = run_penstock(args, case), [], []
        if ours.keys() != case["boxes"].keys():
            sys.exit(f"{case['input']}: the two sides have different frames")
        for key, theirs in case["boxes"].items():
            for side, these, those in (("Python's", theirs, ours[key]), ("our", ours[key], theirs)):
                for box in (b for b in these if b["score"] >= SCORES[case["head"]]):
                    shared, error = nearest(box, those)
                    if shared < OVERLAP and side == "our" and (tie := nearest(box, case["ties"][key]))[0] >= OVERLAP:
                        print(f"  {case['input']} {key}: our {box} is the second class of a tie in Python")
                        shared, error = tie
                    overlaps.append(shared)
                    errors.append(error)
                    if shared < OVERLAP or error > SCORE_ERROR:
                        missed += 1
                        print(f"  {case['input']} {key}: {side} {box} has an overlap of {shared:.3f} and a score off by {error:.3f}")
        print(f"{case['model']} on {case['input']}: {len(ours)} pictures, {len(overlaps)} boxes of both sides, "
              f"least overlap {min(overlaps, default=1):.3f}, scores off by at most {max(errors, default=0):.4f}")
    sys.exit(f"{missed} boxes have no match" if missed else 0)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
commands = parser.add_subparsers(required=True)
command = commands.add_parser("prepare")
command.set_defaults(run=prepare)
command.add_argument("folder", type=Path)
command.add_argument("clip", type=Path)
command.add_argument("photos", type=Path, nargs="+")
command.add_argument("--model", action="append", required=True)
command = commands.add_parser("compare")
command.set_defaults(run=compare)
command.add_argument("folder", type=lambda path: Path(path).absolute())
command.add_argument("penstock")
command.add_argument("flags", nargs=argparse.REMAINDER)
arguments = parser.parse_args()
arguments.run(arguments)
