// Kernels for the tests of package cuda.

extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

struct Triple { int a, b, c; };

// Writes each argument, and the launch's shape, where the host can check them.
extern "C" __global__ void echo(long long* out, signed char c, Triple t, double d, long long l, unsigned u) {
    long long seen[] = {c, t.a, t.b, t.c, (long long)d, l, u,
                        gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
    for (int i = 0; i < 13; i++) out[i] = seen[i];
}

extern "C" __global__ void nothing() {}
