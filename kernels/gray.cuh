// Gray from pixels of one or three channels that lie back to back. It reads each byte once, in the widest
// accesses there are, so that the source may be host memory.
#pragma once
#include "plane.cuh"

// The pixels that a block takes at a time.
const int PIECE = 4096;

typedef uint4 Staged[3 * 256];

struct Graying {
    u8 *dst;
    const u8 *src;
    i64 pixels;
    int channels;
    Blend blend;
};

union Run {
    uint4 words[3];
    u8 bytes[48];
};

template <int CHANNELS> DEVICE void blend_block(u8 *dst, const u8 *src, int count, const Blend &blend, uint4 *staged) {
    int t = thread_in_block();
    if (count < PIECE || ((size_t)dst | (size_t)src) % 16) {
        for (int i = t; i < count; i += 256) {
            const u8 *p = src + CHANNELS * i;
            dst[i] = blend.of(p[0], p[CHANNELS / 2], p[CHANNELS - 1]);
        }
        return;
    }
    Run in, out;
    for (int i = 0; i < CHANNELS; i++) staged[256 * i + t] = ((const uint4 *)src)[256 * i + t];
    __syncthreads();
    for (int i = 0; i < CHANNELS; i++) in.words[i] = staged[CHANNELS * t + i];
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const u8 *p = in.bytes + CHANNELS * i;
        out.bytes[i] = blend.of(p[0], p[CHANNELS / 2], p[CHANNELS - 1]);
    }
    ((uint4 *)dst)[t] = out.words[0];
}

DEVICE void gray_piece(const Graying &g, i64 piece, Staged &staged) {
    i64 first = piece * PIECE;
    int count = (int)min(g.pixels - first, (i64)PIECE);
    if (g.channels == 3)
        blend_block<3>(g.dst + first, g.src + 3 * first, count, g.blend, staged);
    else
        blend_block<1>(g.dst + first, g.src + first, count, g.blend, staged);
}
