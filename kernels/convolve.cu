#include "plane.cuh"

const int WEIGHT_BITS = 20;

template <int CHANNELS>
DEVICE void convolve_pixel(u8 *out, const Plane &src, int x, int y, const int *weights, int columns, int rows, i64 bias) {
    const int COLOURS = CHANNELS < 3 ? CHANNELS : 3;
    const u8 *centre = src.at(x, y);
    i64 total[COLOURS] = {};
    for (int j = 0; j < rows; j++) {
        const u8 *row = src.row(reflect(y + j - rows / 2, src.height));
#pragma unroll 1
        for (int i = 0; i < columns; i++) {
            const u8 *p = row + CHANNELS * reflect(x + i - columns / 2, src.width);
            if (CHANNELS == 4 && p[3] == 0) p = centre;
            int w = *weights++;
            for (int c = 0; c < COLOURS; c++) total[c] += (i64)w * (int)p[c];
        }
    }
    for (int c = 0; c < COLOURS; c++) out[c] = clamp((total[c] + bias) >> WEIGHT_BITS);
    if (CHANNELS == 4) out[3] = centre[3];
}

KERNEL convolve(Plane dst, Plane src, const int *weights, int columns, int rows, i64 bias) {
    int x = thread_x(), y = thread_y();
    if (!dst.holds(x, y)) return;
    switch (dst.channels) {
    case 1: return convolve_pixel<1>(dst.at(x, y), src, x, y, weights, columns, rows, bias);
    case 3: return convolve_pixel<3>(dst.at(x, y), src, x, y, weights, columns, rows, bias);
    default: return convolve_pixel<4>(dst.at(x, y), src, x, y, weights, columns, rows, bias);
    }
}
