#include "plane.cuh"

// Each thread makes four pixels, one below the other, which share most of what they read.
KERNEL sobel(Plane dst, Plane src) {
    int x = thread_x(), top = 4 * thread_y();
    if (!dst.holds(x, top)) return;
    int l = reflect(x - 1, src.width), r = reflect(x + 1, src.width), slope[6], smooth[6];
#pragma unroll
    for (int i = 0; i < 6; i++) {
        const u8 *p = src.row(reflect(top + i - 1, src.height));
        slope[i] = p[r] - p[l], smooth[i] = p[l] + 2 * p[x] + p[r];
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (top + i < dst.height)
            dst.row(top + i)[x] = min(abs(slope[i] + 2 * slope[i + 1] + slope[i + 2]) + abs(smooth[i + 2] - smooth[i]), 255);
}
