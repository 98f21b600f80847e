// The median is found bit by bit, as the largest value that more than half of the window reaches.
#include "plane.cuh"

// Adds the absolute differences of four pairs of bytes to sum.
DEVICE unsigned add_differences(unsigned a, unsigned b, unsigned sum) {
    asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

DEVICE int least(int a, int b, int c) { return min(min(a, b), c); }
DEVICE int most(int a, int b, int c) { return max(max(a, b), c); }
DEVICE int middle(int a, int b, int c) { return max(min(a, b), min(max(a, b), c)); }

// So few are quicker to sort.
DEVICE u8 median_of(const unsigned (&v)[9]) {
    return middle(most(least(v[0], v[1], v[2]), least(v[3], v[4], v[5]), least(v[6], v[7], v[8])),
                  middle(middle(v[0], v[1], v[2]), middle(v[3], v[4], v[5]), middle(v[6], v[7], v[8])),
                  least(most(v[0], v[1], v[2]), most(v[3], v[4], v[5]), most(v[6], v[7], v[8])));
}

// The samples go four to a word. |v - (t-1)| - |v - t| is 1 where v reaches t and -1 elsewhere, so two sums
// of differences count those that do.
template <int N> DEVICE u8 median_of(const unsigned (&v)[N]) {
    const int WORDS = (N + 3) / 4;
    unsigned words[WORDS] = {}, median = 0;
#pragma unroll
    for (int i = 0; i < N; i++) words[i / 4] += v[i] << (i % 4 * 8);
#pragma unroll
    for (unsigned bit = 0x80808080; bit >= 0x01010101; bit >>= 1) {
        unsigned t = median + bit, below = 4 * WORDS, at = N;
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            below = add_differences(words[i], t - 0x01010101, below);
            at = add_differences(words[i], t, at);
        }
        if (below > at) median = t;
    }
    return median;
}

// Windows of a known size stay in registers.
template <int SIZE, bool ALPHA> DEVICE u8 small_median(const Plane &src, int x, int y, int c) {
    unsigned v[SIZE * SIZE];
#pragma unroll
    for (int i = 0; i < SIZE * SIZE; i++) {
        const u8 *p = src.at(replicate(x + i % SIZE - SIZE / 2, src.width), replicate(y + i / SIZE - SIZE / 2, src.height));
        v[i] = (ALPHA && p[3] == 0 ? src.at(x, y) : p)[c];
    }
    return median_of(v);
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

// Each thread makes one sample. Each size has a kernel, so that small ones do not pay for the registers of
// large ones.
template <int SIZE> DEVICE void median(const Plane &dst, const Plane &src, int size) {
    int i = thread_x(), x = dst.channels == 1 ? i : dst.channels == 3 ? i / 3 : i / 4, y = thread_y();
    if (!dst.holds(x, y)) return;
    int c = i - x * dst.channels;
    if (c == 3)
        dst.row(y)[i] = src.row(y)[i];
    else if constexpr (SIZE == 0)
        dst.row(y)[i] = any_median(src, x, y, c, size);
    else
        dst.row(y)[i] = src.channels == 4 ? small_median<SIZE, true>(src, x, y, c) : small_median<SIZE, false>(src, x, y, c);
}

KERNEL median3(Plane dst, Plane src, int size) { median<3>(dst, src, size); }
KERNEL median5(Plane dst, Plane src, int size) { median<5>(dst, src, size); }
KERNEL median7(Plane dst, Plane src, int size) { median<7>(dst, src, size); }
KERNEL median_any(Plane dst, Plane src, int size) { median<0>(dst, src, size); }
