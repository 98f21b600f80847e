#include "plane.cuh"

// Positions between pixels have this many fractional bits.
const int BITS = 11, ONE = 1 << BITS;

// From a pixel of the result to a position in the source, both counted from the centre of the first pixel.
struct Matrix {
    double m[9];
};

// Products are rounded before they are added, as in the twin.
DEVICE double dot(const double *m, int x, int y) { return __dadd_rn(__dmul_rn(m[0], x), __dadd_rn(__dmul_rn(m[1], y), m[2])); }

// Returns a position in fixed point, counted from two pixels before the first so that it is positive.
// Whatever is far outside, or not a number, lands where it sees only the fill.
DEVICE i64 fix(double at, int size, bool nearest) {
    at = at > -2 ? fmin(at, size + 1.0) : -2;
    return nearest ? (i64)__dadd_rn(at, 2.5) << BITS : (i64)__dadd_rn(__dmul_rn(at, ONE), 2 * ONE + 0.5);
}

KERNEL warp(Plane dst, Plane src, Matrix matrix, Colour fill, int nearest) {
    int x = thread_x(), y = thread_y();
    if (!dst.holds(x, y)) return;
    double scale = 1 / dot(matrix.m + 6, x, y);
    i64 u = fix(__dmul_rn(dot(matrix.m, x, y), scale), src.width, nearest);
    i64 v = fix(__dmul_rn(dot(matrix.m + 3, x, y), scale), src.height, nearest);
    int left = (int)(u >> BITS) - 2, top = (int)(v >> BITS) - 2, fx = u & (ONE - 1), fy = v & (ONE - 1);
    i64 total[4] = {};
    Colour first;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int sx = left + i % 2, sy = top + i / 2, w = (i % 2 ? fx : ONE - fx) * (i / 2 ? fy : ONE - fy);
        Colour p = fill;
#pragma unroll
        for (int c = 0; c < 4; c++)
            if (c < src.channels && src.holds(sx, sy)) p.sample[c] = src.at(sx, sy)[c];
        if (i == 0) first = p;
        if (src.channels == 4) total[3] += w *= p.sample[3];
        for (int c = 0; c < 3; c++) total[c] += (i64)w * p.sample[c];
    }
#pragma unroll
    for (int c = 0; c < 4; c++)
        if (c < dst.channels)
            dst.at(x, y)[c] = dst.channels == 4 && c < 3 ? unweigh(total[c], total[3], first.sample[c])
                                                          : (total[c] + ONE * ONE / 2) >> 2 * BITS;
}
