// The two passes of weighted sums behind resize, gaussian and box. The twin is pixel.Resampler.
#include "plane.cuh"

// The fractional bits of the sums between the passes, which are shorts, or ints for RGBA.
const int SUM_BITS = 6, ALPHA_BITS = 14;

// As pixel.Axis.
struct Axis {
    const int *start;
    const short *weights;
    int taps, shift;

    __device__ const short *at(int i) const { return weights + (i64)i * (taps + taps % 2); }
};

// Each thread adds up four neighbouring bytes of a row. The rows of sums are padded to take that.
KERNEL weigh(Plane sums, Plane src, Axis axis) {
    int x = thread_x(), y = thread_y(), left = src.width * src.channels - 4 * x;
    if (left <= 0 || y >= sums.height) return;
    const u8 *p = src.row(axis.start[y]) + 4 * x;
    const short *weights = axis.at(y);
    bool whole = left >= 4 && ((size_t)p | src.stride) % 4 == 0;
    auto load = [&](int k) {
        const u8 *q = p + (i64)k * src.stride;
        return whole ? *(const uchar4 *)q : uchar4{q[0], q[min(1, left - 1)], q[min(2, left - 1)], q[min(3, left - 1)]};
    };
    if (src.channels == 4) {
        i64 r = 0, g = 0, b = 0, a = 0;
        for (int k = 0; k < axis.taps; k++) {
            uchar4 v = load(k);
            int w = weights[k] * v.w;
            r += (i64)w * v.x, g += (i64)w * v.y, b += (i64)w * v.z, a += w;
        }
        int s = axis.shift - ALPHA_BITS;
        ((int4 *)sums.row(y))[x] = {(int)(r >> s), (int)(g >> s), (int)(b >> s), (int)(a >> s)};
        return;
    }
    int s = axis.shift - SUM_BITS, a = 1 << (s - 1), b = a, c = a, d = a;
#pragma unroll 4
    for (int k = 0; k < axis.taps; k++) {
        uchar4 v = load(k);
        int w = weights[k];
        a += w * v.x, b += w * v.y, c += w * v.z, d += w * v.w;
    }
    ((short4 *)sums.row(y))[x] = {(short)(a >> s), (short)(b >> s), (short)(c >> s), (short)(d >> s)};
}

template <int CHANNELS, typename Sum>
DEVICE void resample_pixel(u8 *out, const u8 *row, const Axis &axis, int x, const u8 *hidden = 0) {
    const Sum *sums = (const Sum *)row + axis.start[x] * CHANNELS;
    const short *weights = axis.at(x);
    i64 total[CHANNELS] = {};
#pragma unroll 4
    for (int k = 0; k < axis.taps; k++)
        for (int c = 0; c < CHANNELS; c++) total[c] += (i64)weights[k] * sums[k * CHANNELS + c];
    int shift = axis.shift + (CHANNELS == 4 ? ALPHA_BITS : SUM_BITS);
#pragma unroll
    for (int c = 0; c < CHANNELS; c++)
        out[c] = CHANNELS == 4 && c < 3 ? unweigh(total[c], total[CHANNELS - 1], hidden[c])
                                        : clamp((total[c] + (1LL << (shift - 1))) >> shift);
}

// Only RGBA needs src and the vertical axis, for the colour of what is not visible.
KERNEL resample(Plane dst, Plane sums, Axis axis, Plane src, Axis down) {
    int x = thread_x(), y = thread_y();
    if (!dst.holds(x, y)) return;
    switch (dst.channels) {
    case 1: return resample_pixel<1, short>(dst.at(x, y), sums.row(y), axis, x);
    case 2: return resample_pixel<2, short>(dst.at(x, y), sums.row(y), axis, x);
    case 3: return resample_pixel<3, short>(dst.at(x, y), sums.row(y), axis, x);
    }
    const u8 *middle = src.at(axis.start[x] + axis.taps / 2, down.start[y] + down.taps / 2);
    resample_pixel<4, int>(dst.at(x, y), sums.row(y), axis, x, middle);
}
