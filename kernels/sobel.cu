// Sobel, after a small blur if there is one: together they are the commonest chain, and one launch.
#include "gray.cuh"

// Each block makes a tile of this size. The blur rounds as resample.cu does.
const int WIDTH = 128, HEIGHT = 32, MOST_RADIUS = 3, BLUR_BITS = 14, SUM_BITS = 6;

// The weights are symmetric, so blurring a reflected picture gives the reflection of the blurred one.
struct Blur {
    int radius, weights[2 * MOST_RADIUS + 1];
};

// The tile with its margins, at each step.
struct Tile {
    u8 source[HEIGHT + 2 + 2 * MOST_RADIUS][WIDTH + 2 + 2 * MOST_RADIUS];
    short sums[HEIGHT + 2][WIDTH + 2 + 2 * MOST_RADIUS];
    u8 blurred[HEIGHT + 2][WIDTH + 4];
};

// The block shares out a rectangle, and waits until all of it is done.
template <int COLUMNS, int ROWS, typename Step> DEVICE void share(Step step) {
#pragma unroll 4
    for (int i = thread_in_block(); i < COLUMNS * ROWS; i += 256) step(i % COLUMNS, i / COLUMNS);
    __syncthreads();
}

template <int R> DEVICE void blur_tile(Tile &tile, const Plane &src, const Blur &blur, int left, int top) {
    share<WIDTH + 2 + 2 * R, HEIGHT + 2 + 2 * R>([&](int x, int y) {
        u8 v = src.row(reflect(top + y - 1 - R, src.height))[reflect(left + x - 1 - R, src.width)];
        (R ? tile.source[y][x] : tile.blurred[y][x]) = v;
    });
    if constexpr (R > 0) {
        share<WIDTH + 2 + 2 * R, HEIGHT + 2>([&](int x, int y) {
            int sum = 1 << (BLUR_BITS - SUM_BITS - 1);
            for (int k = 0; k <= 2 * R; k++) sum += blur.weights[k] * tile.source[y + k][x];
            tile.sums[y][x] = sum >> (BLUR_BITS - SUM_BITS);
        });
        share<WIDTH + 2, HEIGHT + 2>([&](int x, int y) {
            int sum = 1 << (BLUR_BITS + SUM_BITS - 1);
            for (int k = 0; k <= 2 * R; k++) sum += blur.weights[k] * tile.sums[y][x + k];
            tile.blurred[y][x] = sum >> (BLUR_BITS + SUM_BITS);
        });
    }
}

// Each thread stores 16 pixels at once where it can, so that dst may be host memory.
DEVICE void sobel_tile(Tile &tile, const Plane &dst, const Plane &src, const Blur &blur, int number) {
    int across = (dst.width + WIDTH - 1) / WIDTH, left = number % across * WIDTH, top = number / across * HEIGHT;
    int x = 16 * threadIdx.x, y = threadIdx.y;
    switch (blur.radius) {
    case 0: blur_tile<0>(tile, src, blur, left, top); break;
    case 1: blur_tile<1>(tile, src, blur, left, top); break;
    case 2: blur_tile<2>(tile, src, blur, left, top); break;
    default: blur_tile<MOST_RADIUS>(tile, src, blur, left, top);
    }
    if (!dst.holds(left + x, top + y)) return;
    const u8 *above = tile.blurred[y] + x, *here = tile.blurred[y + 1] + x, *below = tile.blurred[y + 2] + x;
    auto smooth = [&](int i) { return above[i] + 2 * here[i] + below[i]; };
    auto slope = [&](int i) { return below[i] - above[i]; };
    unsigned words[4] = {};
#pragma unroll
    for (int i = 0; i < 16; i++) {
        unsigned v = min(abs(smooth(i + 2) - smooth(i)) + abs(slope(i) + 2 * slope(i + 1) + slope(i + 2)), 255);
        words[i / 4] |= v << (i % 4 * 8);
    }
    u8 *out = dst.row(top + y) + left + x;
    int count = dst.width - left - x;
    if (count >= 16 && (size_t)out % 16 == 0) {
        *(uint4 *)out = {words[0], words[1], words[2], words[3]};
        return;
    }
#pragma unroll
    for (int i = 0; i < 16; i++)
        if (i < count) out[i] = words[i / 4] >> (i % 4 * 8);
}

// Some tiles or pieces, and how many blocks share them.
struct Task {
    int first, end, blocks;
};

// The first blocks make tiles. Any others make gray pixels that these tiles do not need, for the next launch,
// so that the link carries a source and a result in host memory at the same time.
KERNEL sobel(Plane dst, Plane src, Blur blur, Task tiles, Graying gray, Task pieces) {
    __shared__ union {
        Tile tile;
        Staged staged;
    } memory;
    int block = blockIdx.x;
    if (block < tiles.blocks) {
        for (int i = tiles.first + block; i < tiles.end; i += tiles.blocks) {
            sobel_tile(memory.tile, dst, src, blur, i);
            __syncthreads();
        }
        return;
    }
    for (int i = pieces.first + block - tiles.blocks; i < pieces.end; i += pieces.blocks) {
        gray_piece(gray, i, memory.staged);
        __syncthreads();
    }
}
