#!/usr/bin/env python3
"""Runs Penstock's `edges` and `thumbnails` work in the tools that people would use instead.

    peers.py --jpeg FILE [--ops] [CASE...]

Prints one JSON object, shaped like that of `penstock bench --json`. Frames start and end in host
memory. A case whose library is missing is listed under "skipped"; one with a wrong result fails the run.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT = 1920, 1080
THUMB_WIDTH, THUMB_HEIGHT = 640, 360
SIGMA = 1.2
SLOTS = 4
CORES = len(os.sched_getaffinity(0))

# Does one round of work and returns how many frames that was.
Round = Callable[[], int]

EDGES_CUDA = r"""
__device__ int mirror(int i, int n) { return i < 0 ? -i : i >= n ? 2 * n - 2 - i : i; }
#define PIXEL int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y; \
              if (x >= w || y >= h) return;
typedef unsigned char u8;
extern "C" __global__ void gray(const u8* in, u8* out, int w, int h) {
  PIXEL const u8* p = in + 3 * (y * w + x);
  out[y * w + x] = (9798 * p[0] + 19235 * p[1] + 3735 * p[2] + 16384) >> 15;
}
extern "C" __global__ void blur(const u8* in, u8* out, int w, int h) {
  PIXEL const float k[5] = {TAPS};
  float sum = 0;
  for (int j = 0; j < 5; j++)
    for (int i = 0; i < 5; i++) sum += k[j] * k[i] * in[mirror(y + j - 2, h) * w + mirror(x + i - 2, w)];
  out[y * w + x] = sum + 0.5f;
}
extern "C" __global__ void sobel(const u8* in, u8* out, int w, int h) {
  PIXEL int l = mirror(x - 1, w), r = mirror(x + 1, w);
  const u8 *a = in + mirror(y - 1, h) * w, *b = in + y * w, *c = in + mirror(y + 1, h) * w;
  int gx = a[r] + 2 * b[r] + c[r] - a[l] - 2 * b[l] - c[l];
  int gy = c[l] + 2 * c[x] + c[r] - a[l] - 2 * a[x] - a[r];
  out[y * w + x] = min(255, abs(gx) + abs(gy));
}
"""


def cpu_time() -> float:
    """Counts the programs that this one has run too."""
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


def measure(work: Round) -> dict[str, float]:
    """Warms up, then returns the median of three half-second runs."""
    work()
    runs = []
    for _ in range(3):
        frames, wall, cpu = 0, time.perf_counter(), cpu_time()
        while time.perf_counter() - wall < 0.5:
            frames += work()
        wall, cpu = time.perf_counter() - wall, cpu_time() - cpu
        runs.append((frames / wall, cpu / wall))
    rate, cores = statistics.median_low(runs)
    return {"per_second": round(rate, 1), "cpu_cores": round(cores, 2)}


def expect_close(got: np.ndarray, want: np.ndarray, mean_error: float) -> None:
    error = np.abs(got.astype(np.float32) - want).mean()
    if error > mean_error:
        raise AssertionError(f"mean error {error:.2f} exceeds {mean_error}")


def decode(jpeg: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def opencv_edges(rgb: np.ndarray) -> np.ndarray:
    blurred = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (5, 5), SIGMA)
    gx, gy = cv2.spatialGradient(blurred)
    return cv2.add(cv2.convertScaleAbs(gx), cv2.convertScaleAbs(gy))


def opencv_thumbnail(jpeg: bytes) -> bytes:
    small = cv2.resize(decode(jpeg), (THUMB_WIDTH, THUMB_HEIGHT), interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def on_threads(work: Callable[[], object], threads: int) -> Round:
    """Gives each thread whole frames, which is faster than OpenCV's own threading within a frame."""
    pool = ThreadPoolExecutor(threads)
    return lambda: len(list(pool.map(lambda _: work(), range(8 * threads))))


def vips_thumbnails(jpeg: bytes) -> Round:
    """Runs one vipsthumbnail for each core, each on enough files to make its start count for little."""
    if not shutil.which("vipsthumbnail"):
        raise ImportError("vipsthumbnail is not installed")
    files = 100

    def work() -> int:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{i}.jpg") for i in range(files * CORES)]
            paths[0].write_bytes(jpeg)
            for path in paths[1:]:
                path.hardlink_to(paths[0])
            command = ["vipsthumbnail", "--vips-concurrency=1", f"--size={THUMB_WIDTH}x{THUMB_HEIGHT}", "-o", "small-%s.jpg[Q=85]"]
            for program in [subprocess.Popen(command + paths[i::CORES]) for i in range(CORES)]:
                program.wait()
            made = list(Path(folder).glob("small-*"))
            expect_close(decode(made[0].read_bytes()), decode(opencv_thumbnail(jpeg)), 4)
            return len(made)

    return work


PERSPECTIVE = np.array([[1.1, 0.1, -50], [0.02, 1.1, -20], [2e-5, 4e-5, 1]])
SHARPEN = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], np.float32)

# Named as in BenchmarkCPU of package kernels. Each takes a frame, and its last result to write over.
OPS: dict[str, Callable[[np.ndarray, np.ndarray | None], np.ndarray]] = {
    "gaussian5": lambda f, dst: cv2.GaussianBlur(f, (5, 5), SIGMA, dst),
    "gaussian15": lambda f, dst: cv2.GaussianBlur(f, (15, 15), 0, dst),
    "box5": lambda f, dst: cv2.blur(f, (5, 5), dst),
    "box15": lambda f, dst: cv2.blur(f, (15, 15), dst),
    "convolve3": lambda f, dst: cv2.filter2D(f, -1, SHARPEN, dst),
    "median3": lambda f, dst: cv2.medianBlur(f, 3, dst),
    "median5": lambda f, dst: cv2.medianBlur(f, 5, dst),
    "median7": lambda f, dst: cv2.medianBlur(f, 7, dst),
    "erode3": lambda f, dst: cv2.erode(f, None, dst),
    "erode15": lambda f, dst: cv2.erode(f, np.ones((15, 15), np.uint8), dst),
    "erode63": lambda f, dst: cv2.erode(f, np.ones((63, 63), np.uint8), dst),
    "resize-360": lambda f, dst: cv2.resize(f, (640, 360), dst, interpolation=cv2.INTER_AREA),
    "resize-1440": lambda f, dst: cv2.resize(f, (2560, 1440), dst),
    "warp": lambda f, dst: cv2.warpPerspective(f, PERSPECTIVE, (WIDTH, HEIGHT), dst),
}


CHANNELS = {"gray": 1, "rgb": 3, "opaque": 4, "rgba": 4}


def opencv_op(name: str, kind: str) -> Round:
    frame = np.random.default_rng(1).integers(0, 256, (HEIGHT, WIDTH, CHANNELS[kind]), np.uint8)
    # As in BenchmarkCPU, a quarter of the pixels of "rgba" are transparent and a quarter are opaque.
    frame[..., 3:] = 255 if kind == "opaque" else np.clip(2 * frame[..., 3:].astype(int) - 128, 0, 255)
    result = OPS[name](frame, None)

    def work() -> int:
        OPS[name](frame, result)
        return 1

    return work


def cupy_edges(rgb: np.ndarray) -> Round:
    import cupy as cp
    import cupyx

    taps = ",".join(f"{tap:.8f}f" for tap in cv2.getGaussianKernel(5, SIGMA).ravel())
    module = cp.RawModule(code=EDGES_CUDA.replace("TAPS", taps))
    gray, blur, sobel = (module.get_function(name) for name in ("gray", "blur", "sobel"))
    grid, block = (WIDTH // 32, HEIGHT // 8), (32, 8)
    size = (np.int32(WIDTH), np.int32(HEIGHT))

    class Slot:
        def __init__(self) -> None:
            self.stream = cp.cuda.Stream(non_blocking=True)
            self.source = cupyx.empty_like_pinned(rgb)
            self.source[:] = rgb
            self.result = cupyx.empty_pinned((HEIGHT, WIDTH), np.uint8)
            self.rgb = cp.empty(rgb.shape, cp.uint8)
            self.a, self.b = (cp.empty((HEIGHT, WIDTH), cp.uint8) for _ in range(2))

    slots = [Slot() for _ in range(SLOTS)]

    def work() -> int:
        for slot in slots * 64:
            slot.stream.synchronize()
            with slot.stream:
                slot.rgb.set(slot.source, stream=slot.stream)
                gray(grid, block, (slot.rgb, slot.a, *size))
                blur(grid, block, (slot.a, slot.b, *size))
                sobel(grid, block, (slot.b, slot.a, *size))
                slot.a.get(stream=slot.stream, out=slot.result, blocking=False)
        cp.cuda.Device().synchronize()
        return SLOTS * 64

    work()
    expect_close(slots[0].result, opencv_edges(rgb), 2)
    return work


def torch_edges(rgb: np.ndarray, compiled: bool) -> Round:
    import torch
    from torch.nn.functional import pad

    taps = [float(tap) for tap in cv2.getGaussianKernel(5, SIGMA).ravel()]

    # Shifted slices rather than conv2d: the compiler can fuse these, and cuDNN is slow on one channel.
    def edges(frame: torch.Tensor) -> torch.Tensor:
        f = frame.float()
        g = (0.299 * f[..., 0] + 0.587 * f[..., 1] + 0.114 * f[..., 2]).round()
        g = pad(g[None], (2, 2, 2, 2), mode="reflect")[0]
        g = sum(tap * g[:, i : i + WIDTH] for i, tap in enumerate(taps))
        g = sum(tap * g[i : i + HEIGHT] for i, tap in enumerate(taps)).round()
        g = pad(g[None], (1, 1, 1, 1), mode="reflect")[0]
        dx, dy = g[:, 2:] - g[:, :-2], g[2:] - g[:-2]
        gx, gy = dx[:-2] + 2 * dx[1:-1] + dx[2:], dy[:, :-2] + 2 * dy[:, 1:-1] + dy[:, 2:]
        return (gx.abs() + gy.abs()).clamp(max=255).to(torch.uint8)

    run = torch.compile(edges) if compiled else edges
    slots = [
        (
            torch.cuda.Stream(),
            torch.from_numpy(rgb).pin_memory(),
            torch.empty((HEIGHT, WIDTH), dtype=torch.uint8, pin_memory=True),
        )
        for _ in range(SLOTS)
    ]

    @torch.inference_mode()
    def work() -> int:
        for stream, source, result in slots * 32:
            stream.synchronize()
            with torch.cuda.stream(stream):
                result.copy_(run(source.cuda(non_blocking=True)), non_blocking=True)
        torch.cuda.synchronize()
        return SLOTS * 32

    work()
    expect_close(slots[0][2].numpy(), opencv_edges(rgb), 2)
    return work


def torchvision_thumbnails(jpeg: bytes) -> Round:
    import torch
    from torch.nn.functional import interpolate
    from torchvision.io import decode_jpeg, encode_jpeg

    batch = [torch.frombuffer(bytearray(jpeg), dtype=torch.uint8)] * 32

    @torch.inference_mode()
    def thumbnails() -> list[torch.Tensor]:
        frames = torch.stack(decode_jpeg(batch, device="cuda")).half()
        small = interpolate(frames, (THUMB_HEIGHT, THUMB_WIDTH), mode="area").round().to(torch.uint8)
        torch.cuda.synchronize()  # the encoder has a stream of its own
        return [data.cpu() for data in encode_jpeg(list(small), quality=85)]

    expect_close(decode(thumbnails()[-1].numpy().tobytes()), decode(opencv_thumbnail(jpeg)), 4)
    return lambda: len(thumbnails())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jpeg", type=Path, required=True, help="a 1920x1080 photo, quality 90, 4:2:0")
    parser.add_argument("--ops", action="store_true", help="instead, single ops in OpenCV on one thread")
    parser.add_argument("cases", nargs="*", metavar="CASE")
    args = parser.parse_args()

    cv2.setNumThreads(1)
    jpeg = args.jpeg.read_bytes()
    rgb = cv2.cvtColor(decode(jpeg), cv2.COLOR_BGR2RGB)
    if rgb.shape != (HEIGHT, WIDTH, 3):
        parser.error(f"{args.jpeg} must be {WIDTH}x{HEIGHT}")

    cases: dict[str, Callable[[], Round]] = {
        "edges-cupy": lambda: cupy_edges(rgb),
        "edges-torch": lambda: torch_edges(rgb, compiled=False),
        "edges-torch-compile": lambda: torch_edges(rgb, compiled=True),
        "edges-opencv": lambda: on_threads(lambda: opencv_edges(rgb), CORES),
        "edges-opencv-1": lambda: on_threads(lambda: opencv_edges(rgb), 1),
        "thumbnails-torchvision": lambda: torchvision_thumbnails(jpeg),
        "thumbnails-opencv": lambda: on_threads(lambda: opencv_thumbnail(jpeg), CORES),
        "thumbnails-vips": lambda: vips_thumbnails(jpeg),
    }
    if args.ops:
        cases = {f"{kind}/{name}": partial(opencv_op, name, kind) for kind in CHANNELS for name in OPS}
    if unknown := set(args.cases) - set(cases):
        parser.error(f"unknown case {', '.join(unknown)}; choose from {', '.join(cases)}")

    results, skipped = {}, {}
    for name in args.cases or cases:
        try:
            results[name] = measure(cases[name]())
        except ImportError as error:
            skipped[name] = str(error)
    print(json.dumps({"cases": results, "skipped": skipped}, indent=1))


if __name__ == "__main__":
    main()
