#include "plane.cuh"

const int LEVEL_BITS = 16, RATE_BITS = 24;

// Each thread takes four rows. A block adds its pixels that moved to *moved in one step.
KERNEL motion(Plane mask, Plane src, int *background, unsigned *moved, int threshold, int rate, int fresh) {
    __shared__ unsigned own;
    int x = thread_x(), top = 4 * thread_y();
    if (thread_in_block() == 0) own = 0;
    __syncthreads();
    unsigned count = 0;
#pragma unroll
    for (int y = top; y < top + 4; y++) {
        if (!src.holds(x, y)) break;
        int *kept = background + (i64)y * src.width + x;
        int level = src.row(y)[x] << LEVEL_BITS, old = fresh ? level : *kept;
        bool differs = abs(level - old) > threshold << LEVEL_BITS;
        *kept = old + (int)(((i64)(level - old) * rate + (1 << (RATE_BITS - 1))) >> RATE_BITS);
        mask.row(y)[x] = differs ? 255 : 0;
        count += differs;
    }
    if (count) atomicAdd(&own, count);
    __syncthreads();
    if (thread_in_block() == 0 && own) atomicAdd(moved, own);
}
