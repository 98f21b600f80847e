// Histogram equalization. Every block has 256 threads, one for each level.
#include "plane.cuh"

DEVICE int luma(const u8 *p, int channels, const Blend &blend) { return channels == 1 ? p[0] : blend.of(p[0], p[1], p[2]); }

// Adds to counts, which start as zeros. Each thread takes 16 rows, so that few blocks meet in the end.
KERNEL histogram(unsigned *counts, Plane src, Blend blend) {
    __shared__ unsigned own[256];
    int t = thread_in_block(), x = thread_x(), top = 16 * thread_y();
    own[t] = 0;
    __syncthreads();
#pragma unroll 4
    for (int y = top; y < top + 16; y++)
        if (src.holds(x, y) && (src.channels < 4 || src.at(x, y)[3] > 0))
            atomicAdd(&own[luma(src.at(x, y), src.channels, blend)], 1u);
    __syncthreads();
    if (own[t]) atomicAdd(&counts[t], own[t]);
}

// One block turns the counts into the new level of each old one.
KERNEL spread(u8 *levels, const unsigned *counts) {
    __shared__ unsigned own[256];
    int t = thread_in_block();
    own[t] = counts[t];
    __syncthreads();
    i64 darkest = 0, total = 0, upto = 0;
#pragma unroll 8
    for (int i = 0; i < 256; i++) {
        if (darkest == 0) darkest = own[i];
        total += own[i];
        if (i <= t) upto = total;
    }
    i64 rest = total - darkest;
    levels[t] = rest == 0 ? t : clamp(((upto - darkest) * 255 + rest / 2) / rest);
}

KERNEL relevel(Plane dst, Plane src, Blend blend, const u8 *levels) {
    int x = thread_x(), y = thread_y();
    if (!dst.holds(x, y)) return;
    const u8 *p = src.at(x, y);
    int old = luma(p, src.channels, blend), gain = levels[old] - old;
#pragma unroll
    for (int c = 0; c < 4; c++)
        if (c < src.channels) dst.at(x, y)[c] = c == 3 ? p[c] : clamp(p[c] + gain);
}
