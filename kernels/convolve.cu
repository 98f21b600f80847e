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

// Each thread makes this many samples of a column, which share most of their rows.
const int COLUMN = 8;

template <int ROWS> DEVICE void convolve_column(const Plane &dst, const Plane &src, const int *weights, int columns, int dropped, int bias) {
    __shared__ i64 rows[COLUMN + ROWS - 1];
    int i = thread_x(), n = src.channels, x = i / n, top = COLUMN * thread_y();
    find_rows(rows, src, top - ROWS / 2);
    if (!dst.holds(x, top)) return;
    int total[COLUMN] = {};
#pragma unroll 1
    for (int k = 0; k < columns; k++) {
        const u8 *column = src.pix + reflect(x + k - columns / 2, src.width) * n + (i - x * n);
        int samples[COLUMN + ROWS - 1];
#pragma unroll
        for (int y = 0; y < COLUMN + ROWS - 1; y++) samples[y] = column[rows[y]];
#pragma unroll
        for (int j = 0; j < ROWS; j++) {
            int w = weights[j * columns + k] >> dropped;
            for (int y = 0; y < COLUMN; y++) total[y] += w * samples[y + j];
        }
    }
#pragma unroll
    for (int y = 0; y < COLUMN; y++)
        if (top + y < dst.height) dst.row(top + y)[i] = clamp((total[y] + bias) >> (WEIGHT_BITS - dropped));
}

// For 3, 5 or 7 rows and no alpha, where totals fit an int once the weights' low bits, which are zero, are dropped.
KERNEL convolve_short(Plane dst, Plane src, const int *weights, int columns, int rows, int dropped, int bias) {
    switch (rows) {
    case 3: return convolve_column<3>(dst, src, weights, columns, dropped, bias);
    case 5: return convolve_column<5>(dst, src, weights, columns, dropped, bias);
    default: return convolve_column<7>(dst, src, weights, columns, dropped, bias);
    }
}
