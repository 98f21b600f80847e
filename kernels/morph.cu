// Erode and dilate, as a vertical and a horizontal pass. Dilating is eroding with every bit flipped.
#include "plane.cuh"

template <int CHANNELS>
DEVICE void least_pixel(u8 *out, const u8 *centre, i64 step, int before, int after, int flip, bool skip_clear) {
    const int COLOURS = CHANNELS < 3 ? CHANNELS : 3;
    int least[3] = {255, 255, 255};
    const u8 *p = centre - before * step;
#pragma unroll 4
    for (int k = 0; k <= before + after; k++, p += step) {
        if (CHANNELS == 4 && skip_clear && p[3] == 0) continue;
        for (int c = 0; c < COLOURS; c++) least[c] = min(least[c], p[c] ^ flip);
    }
    for (int c = 0; c < COLOURS; c++) out[c] = least[c] ^ flip;
    if (CHANNELS == 4) out[3] = centre[3];
}

// The vertical pass comes first, and leaves out transparent pixels for both. The other restores them.
KERNEL morph(Plane dst, Plane src, Plane original, int radius, int flip, int vertical) {
    int x = thread_x(), y = thread_y();
    if (!dst.holds(x, y)) return;
    if (dst.channels == 4 && !vertical && original.at(x, y)[3] == 0) {
        for (int c = 0; c < 4; c++) dst.at(x, y)[c] = original.at(x, y)[c];
        return;
    }
    int before = min(radius, vertical ? y : x), after = min(radius, vertical ? src.height - 1 - y : src.width - 1 - x);
    int step = vertical ? src.stride : src.channels;
    switch (dst.channels) {
    case 1: return least_pixel<1>(dst.at(x, y), src.at(x, y), step, before, after, flip, vertical);
    case 3: return least_pixel<3>(dst.at(x, y), src.at(x, y), step, before, after, flip, vertical);
    default: return least_pixel<4>(dst.at(x, y), src.at(x, y), step, before, after, flip, vertical);
    }
}
