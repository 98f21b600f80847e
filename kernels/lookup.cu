// Ops that look each sample up in a table.
#include "plane.cuh"

// For threshold and adjust. Each thread takes four bytes of a row.
KERNEL lookup(Plane dst, Plane src, const u8 *table) {
    int x = 4 * thread_x(), y = thread_y(), left = dst.width * dst.channels - x;
    if (left <= 0 || y >= dst.height) return;
    u8 v[4];
#pragma unroll
    for (int i = 0; i < 4; i++) v[i] = src.row(y)[x + min(i, left - 1)];
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < left) dst.row(y)[x + i] = i == 3 && dst.channels == 4 ? v[i] : table[v[i]];
}

// Writes a packed plane of floats for each channel, from 256 entries of the table each.
KERNEL normalize(float *dst, Plane src, const float *table) {
    int x = thread_x(), y = thread_y();
    if (!src.holds(x, y)) return;
    float v[3];
#pragma unroll
    for (int c = 0; c < 3; c++)
        if (c < src.channels) v[c] = table[256 * c + src.at(x, y)[c]];
#pragma unroll
    for (int c = 0; c < 3; c++)
        if (c < src.channels) dst[((i64)c * src.height + y) * src.width + x] = v[c];
}
