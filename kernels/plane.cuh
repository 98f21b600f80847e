// What all the kernels share. launch.go is the Go side.
#pragma once

typedef unsigned char u8;
typedef long long i64;

#define KERNEL extern "C" __global__ void __launch_bounds__(256)
#define DEVICE static __device__ __forceinline__

// A grid of pixels with interleaved channels. Where an op weighs by alpha, 4 channels mean RGBA.
struct Plane {
    u8 *pix;
    int stride, width, height, channels;

    __device__ u8 *row(int y) const { return pix + (i64)y * stride; }
    __device__ u8 *at(int x, int y) const { return row(y) + x * channels; }
    __device__ bool holds(int x, int y) const { return (unsigned)x < (unsigned)width && (unsigned)y < (unsigned)height; }
};

// Up to four samples, passed by value.
struct Colour {
    u8 sample[4];
};

// The thread's place in a launch made by cover. A grid's Y is too short for tall pictures, so Z continues it.
DEVICE int thread_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE int thread_y() { return (blockIdx.z * gridDim.y + blockIdx.y) * blockDim.y + threadIdx.y; }
DEVICE int thread_in_block() { return threadIdx.y * blockDim.x + threadIdx.x; }

template <typename T> DEVICE u8 clamp(T v) { return v < 0 ? 0 : v > 255 ? 255 : (u8)v; }

// Folds an index into 0 to n-1 without repeating the edge.
DEVICE int reflect(int i, int n) {
    if ((unsigned)i < (unsigned)n) return i;
    if (n == 1) return 0;
    i = abs(i) % (2 * n - 2);
    return min(i, 2 * n - 2 - i);
}

DEVICE int replicate(int i, int n) { return min(max(i, 0), n - 1); }

// The colour whose sum, weighted by alpha, is given. Where nothing is visible it is hidden.
DEVICE u8 unweigh(i64 colour, i64 alpha, u8 hidden) { return alpha <= 0 ? hidden : clamp((colour + alpha / 2) / alpha); }

// Makes one sample from three.
struct Blend {
    int weights[3], bias, shift;

    __device__ u8 of(int a, int b, int c) const {
        return clamp((weights[0] * a + weights[1] * b + weights[2] * c + bias) >> shift);
    }
};

// Has the block find N rows from top on, with reflected borders, so that its threads need not each do so.
template <int N> DEVICE void find_rows(i64 (&offsets)[N], const Plane &p, int top) {
    if (threadIdx.x < N) offsets[threadIdx.x] = (i64)reflect(top + (int)threadIdx.x, p.height) * p.stride;
    __syncthreads();
}
