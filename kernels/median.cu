// The median is found bit by bit, as the largest value that more than half of the window reaches.
#include "plane.cuh"

DEVICE int least(int a, int b, int c) { return min(min(a, b), c); }
DEVICE int most(int a, int b, int c) { return max(max(a, b), c); }
DEVICE int middle(int a, int b, int c) { return max(min(a, b), min(max(a, b), c)); }

// So few are quicker to sort.
template <bool ALPHA> DEVICE u8 median_of_nine(const Plane &src, int x, int y, int c) {
    int v[9];
#pragma unroll
    for (int i = 0; i < 9; i++) {
        const u8 *p = src.at(replicate(x + i % 3 - 1, src.width), replicate(y + i / 3 - 1, src.height));
        v[i] = (ALPHA && p[3] == 0 ? src.at(x, y) : p)[c];
    }
    return middle(most(least(v[0], v[1], v[2]), least(v[3], v[4], v[5]), least(v[6], v[7], v[8])),
                  middle(middle(v[0], v[1], v[2]), middle(v[3], v[4], v[5]), middle(v[6], v[7], v[8])),
                  least(most(v[0], v[1], v[2]), most(v[3], v[4], v[5]), most(v[6], v[7], v[8])));
}

DEVICE u8 any_median(const Plane &src, int x, int y, int c, int size) {
    int median = 0;
#pragma unroll 1
    for (int bit = 128; bit; bit >>= 1) {
        int reach = 0;
        for (int j = -size / 2; j <= size / 2; j++)
            for (int i = -size / 2; i <= size / 2; i++) {
                const u8 *p = src.at(replicate(x + i, src.width), replicate(y + j, src.height));
                reach += (src.channels == 4 && p[3] == 0 ? src.at(x, y) : p)[c] >= median + bit;
            }
        if (2 * reach > size * size) median += bit;
    }
    return median;
}

// Each thread makes one sample.
template <bool NINE> DEVICE void median(const Plane &dst, const Plane &src, int size) {
    int i = thread_x(), x = dst.channels == 1 ? i : dst.channels == 3 ? i / 3 : i / 4, y = thread_y();
    if (!dst.holds(x, y)) return;
    int c = i - x * dst.channels;
    if (c == 3)
        dst.row(y)[i] = src.row(y)[i];
    else if constexpr (NINE)
        dst.row(y)[i] = src.channels == 4 ? median_of_nine<true>(src, x, y, c) : median_of_nine<false>(src, x, y, c);
    else
        dst.row(y)[i] = any_median(src, x, y, c, size);
}

KERNEL median3(Plane dst, Plane src, int size) { median<true>(dst, src, size); }
KERNEL median_any(Plane dst, Plane src, int size) { median<false>(dst, src, size); }

// A Window has one bit for each sample around a pixel, in its highest bits, with the latest row first.
DEVICE int count(unsigned window) { return __popc(window); }
DEVICE int count(unsigned long long window) { return __popcll(window); }

// Moves a window down a row. Each lane has a bit of that row, and takes its own and those of the next lanes.
template <int SIZE, typename Window> DEVICE void slide(Window &window, bool bit) {
    Window row = __ballot_sync(~0u, bit) >> threadIdx.x % 32;
    window = window >> SIZE | row << (8 * sizeof(Window) - SIZE);
}

const int STRIP_ROWS = 24;

// A warp goes down a strip of one channel, and keeps a window for each bit of the samples. Its last lanes only
// lend their samples to the others.
template <int SIZE, typename Window, bool ALPHA> DEVICE void median_strip(const Plane &dst, const Plane &src) {
    const int COLUMNS = 33 - SIZE;
    int warp = thread_x() / 32, lane = threadIdx.x % 32, colours = min(src.channels, 3), c = warp % colours;
    int left = warp / colours * COLUMNS, x = left + lane, top = thread_y() * STRIP_ROWS;
    if (!dst.holds(left, top)) return;
    int from = replicate(x - SIZE / 2, src.width), end = min(top + STRIP_ROWS, dst.height);
    Window bits[8] = {}, hidden = 0;
#pragma unroll 1
    for (int y = top + 1 - SIZE; y < end; y++) {
        const u8 *p = src.at(from, replicate(y + SIZE / 2, src.height));
        int sample = p[c];
        if (ALPHA) slide<SIZE>(hidden, p[3] == 0);
#pragma unroll
        for (int b = 0; b < 8; b++) slide<SIZE>(bits[b], sample >> b & 1);
        if (y < top || lane >= COLUMNS || x >= dst.width) continue;

        // The samples that reach what is known of the median, and those that are above all that it can be.
        Window reach = ~Window(0) << (8 * sizeof(Window) - SIZE * SIZE), above = 0;
        int centre = ALPHA ? src.at(x, y)[c] : 0, median = 0;
#pragma unroll
        for (int b = 7; b >= 0; b--) {
            Window set = centre >> b & 1 ? bits[b] | hidden : bits[b] & ~hidden, higher = above | (reach & set);
            if (count(higher) > SIZE * SIZE / 2)
                reach = higher, median |= 1 << b;
            else
                above = higher;
        }
        dst.at(x, y)[c] = median;
        if (ALPHA && c == 0) dst.at(x, y)[3] = src.at(x, y)[3];
    }
}

KERNEL median5(Plane dst, Plane src, int size) {
    src.channels == 4 ? median_strip<5, unsigned, true>(dst, src) : median_strip<5, unsigned, false>(dst, src);
}

KERNEL median7(Plane dst, Plane src, int size) {
    src.channels == 4 ? median_strip<7, unsigned long long, true>(dst, src) : median_strip<7, unsigned long long, false>(dst, src);
}
