#include "plane.cuh"

struct Outline {
    int x, y, width, height;
    Colour colour;

    __device__ bool covers(i64 px, i64 py, int thickness) const {
        i64 depth = min(min(px - x, py - y), min(width - 1 - (px - x), height - 1 - (py - y)));
        return depth >= 0 && depth < thickness;
    }
};

// The blocks with one X share an outline. It leaves out what a later one covers, so that no pixel is
// written twice.
KERNEL draw(Plane dst, const Outline *outlines, const unsigned *count, int most, int thickness, Colour usual, int bgr) {
    int n = min(*count, (unsigned)most);
    if (blockIdx.x >= n) return;
    Outline o = outlines[blockIdx.x];
    Colour colour = o.colour.sample[3] ? o.colour : usual;
    i64 right = (i64)o.x + o.width, bottom = (i64)o.y + o.height;
    i64 top_end = min((i64)o.y + thickness, bottom), bottom_start = max(bottom - thickness, top_end);
    i64 left_end = min((i64)o.x + thickness, right), right_start = max(right - thickness, left_end);
#pragma unroll 1
    for (int side = 0; side < 4; side++) { // top, bottom, left, right
        i64 x0 = max(side == 3 ? right_start : o.x, 0LL), x1 = min(side == 2 ? left_end : right, (i64)dst.width);
        i64 y0 = max(side == 0 ? o.y : side == 1 ? bottom_start : top_end, 0LL);
        i64 y1 = min(side == 0 ? top_end : side == 1 ? bottom : bottom_start, (i64)dst.height);
        if (x0 >= x1) continue;
        for (i64 i = blockIdx.y * blockDim.x + threadIdx.x; i < (x1 - x0) * (y1 - y0); i += gridDim.y * blockDim.x) {
            int x = x0 + i % (x1 - x0), y = y0 + i / (x1 - x0);
            bool covered = false;
            for (int later = blockIdx.x + 1; later < n; later++) covered |= outlines[later].covers(x, y, thickness);
            if (covered) continue;
            u8 *p = dst.at(x, y);
            p[bgr ? 2 : 0] = colour.sample[0], p[1] = colour.sample[1], p[bgr ? 0 : 2] = colour.sample[2];
            if (dst.channels == 4) p[3] = 255;
        }
    }
}
