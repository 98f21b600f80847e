// Moves whole pixels, for crop, pad, flip and quarter turns.
#include "plane.cuh"

// The source of (x, y) is (x0 + x*xx + y*xy, y0 + x*yx + y*yy).
struct Steps {
    int xx, xy, x0, yx, yy, y0;
};

KERNEL place(Plane dst, Plane src, Steps s, Colour fill) {
    int x = thread_x(), y = thread_y();
    if (!dst.holds(x, y)) return;
    int u = s.x0 + x * s.xx + y * s.xy, v = s.y0 + x * s.yx + y * s.yy;
#pragma unroll
    for (int c = 0; c < 4; c++)
        if (c < dst.channels && src.holds(u, v)) fill.sample[c] = src.at(u, v)[c];
#pragma unroll
    for (int c = 0; c < 4; c++)
        if (c < dst.channels) dst.at(x, y)[c] = fill.sample[c];
}
