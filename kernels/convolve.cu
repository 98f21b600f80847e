#include "plane.cuh"

const int WEIGHT_BITS = 20;

// COLUMNS is 0, or the number of columns where it is small and the window lies inside the picture.
template <int CHANNELS, int COLUMNS>
DEVICE void convolve_pixel(u8 *out, const Plane &src, int x, int y, const int *weights, int columns, int rows, i64 bias) {
    const int COLOURS = CHANNELS < 3 ? CHANNELS : 3;
    const u8 *centre = src.at(x, y);
    i64 total[COLOURS] = {};
#pragma unroll 1
    for (int j = 0; j < rows; j++) {
        const u8 *row = COLUMNS ? src.at(x - COLUMNS / 2, y + j - rows / 2) : src.row(reflect(y + j - rows / 2, src.height));
#pragma unroll(COLUMNS ? COLUMNS : 1)
        for (int i = 0; i < (COLUMNS ? COLUMNS : columns); i++) {
            const u8 *p = row + CHANNELS * (COLUMNS ? i : reflect(x + i - columns / 2, src.width));
            if (CHANNELS == 4 && p[3] == 0) p = centre;
            int w = *weights++;
            for (int c = 0; c < COLOURS; c++) total[c] += (i64)w * (int)p[c];
        }
    }
    for (int c = 0; c < COLOURS; c++) out[c] = clamp((total[c] + bias) >> WEIGHT_BITS);
    if (CHANNELS == 4) out[3] = centre[3];
}

template <int CHANNELS> DEVICE void convolve_any(u8 *out, const Plane &src, int x, int y, const int *weights, int columns, int rows, i64 bias) {
    bool inside = src.holds(x - columns / 2, y - rows / 2) && src.holds(x + columns / 2, y + rows / 2);
    switch (inside ? columns : 0) {
    case 3: return convolve_pixel<CHANNELS, 3>(out, src, x, y, weights, columns, rows, bias);
    case 5: return convolve_pixel<CHANNELS, 5>(out, src, x, y, weights, columns, rows, bias);
    case 7: return convolve_pixel<CHANNELS, 7>(out, src, x, y, weights, columns, rows, bias);
    default: return convolve_pixel<CHANNELS, 0>(out, src, x, y, weights, columns, rows, bias);
    }
}

KERNEL convolve(Plane dst, Plane src, const int *weights, int columns, int rows, i64 bias) {
    int x = thread_x(), y = thread_y();
    if (!dst.holds(x, y)) return;
    switch (dst.channels) {
    case 1: return convolve_any<1>(dst.at(x, y), src, x, y, weights, columns, rows, bias);
    case 3: return convolve_any<3>(dst.at(x, y), src, x, y, weights, columns, rows, bias);
    default: return convolve_pixel<4, 0>(dst.at(x, y), src, x, y, weights, columns, rows, bias);
    }
}
