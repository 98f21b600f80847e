// Lets g++ compile CUDA source for the host, so that tests run the real kernels without a GPU.
// The threads of a block that meets at barriers are coroutines.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(threads)

static struct { unsigned x, y, z; } gridDim, blockDim, blockIdx, threadIdx;

// These have CUDA's alignment, which a GPU insists on.
struct alignas(4) uchar4 { unsigned char x, y, z, w; };
struct alignas(8) short4 { short x, y, z, w; };
struct alignas(16) int4 { int x, y, z, w; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

template <typename T> static T min(T a, T b) { return b < a ? b : a; }
template <typename T> static T max(T a, T b) { return a < b ? b : a; }
template <typename T> static void atomicMax(T *p, T v) { *p = max(*p, v); }
template <typename T> static void atomicAdd(T *p, T v) { *p += v; }
template <typename T> static void atomicOr(T *p, T v) { *p |= v; }

static int __clz(int v) { return v ? __builtin_clz(v) : 32; }

static unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (choice >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

#define __popc __builtin_popcount
#define __fadd_rn(a, b) ((float)(a) + (float)(b))
#define __fmul_rn(a, b) ((float)(a) * (float)(b))
#define __dadd_rn(a, b) ((double)(a) + (double)(b))
#define __dmul_rn(a, b) ((double)(a) * (double)(b))

static unsigned __float_as_uint(float v) {
    unsigned bits;
    memcpy(&bits, &v, sizeof bits);
    return bits;
}

// A thread enters its stack once by setcontext. After that it jumps, which needs no system call.
static struct Thread {
    void *place[5];
    bool made, done;
    alignas(16) char stack[16 << 10];
} threads[1024], scheduler, *running;

static void (*body)();

__attribute__((noinline)) static void jump(Thread *to) { __builtin_longjmp(to->place, 1); }

__attribute__((noinline)) static void __syncthreads() {
    if (!__builtin_setjmp(running->place)) jump(&scheduler);
}

__attribute__((noinline)) static void resume(Thread *t) {
    static ucontext_t context;
    running = t;
    if (__builtin_setjmp(scheduler.place)) return;
    if (t->made) jump(t);
    t->made = true;
    getcontext(&context);
    context.uc_stack = {t->stack, 0, sizeof t->stack};
    makecontext(&context, [] {
        for (;;) body(), running->done = true, __syncthreads();
    }, 0);
    setcontext(&context);
}

static void set_thread(unsigned i) { threadIdx = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y}; }

static void run_with_barriers() {
    unsigned count = blockDim.x * blockDim.y * blockDim.z;
    for (unsigned i = 0; i < count; i++) threads[i].done = false;
    // The order changes with each barrier, so that a kernel which lacks one goes wrong.
    for (unsigned left = count, round = 0; left; round++)
        for (unsigned k = 0; k < count; k++) {
            unsigned i = round % 2 ? k : count - 1 - k;
            if (!threads[i].done) set_thread(i), resume(&threads[i]), left -= threads[i].done;
        }
}

static void run_plainly() {
    for (unsigned i = 0; i < blockDim.x * blockDim.y * blockDim.z; i++) set_thread(i), body();
}

static void **arguments;

// An Argument becomes whatever type the kernel takes in its place.
struct Argument {
    const void *bytes;

    template <typename T> operator T() const {
        T value;
        memcpy(&value, bytes, sizeof value);
        return value;
    }
};

template <typename... A, typename... Given> static void call(void (*kernel)(A...), Given... given) {
    if constexpr (sizeof...(Given) == sizeof...(A))
        kernel(given...);
    else
        call(kernel, given..., Argument{arguments[sizeof...(Given)]});
}

// With -fsanitize=alignment, g++ calls this for each misaligned access. The data starts with the file and the line.
static int misaligned_line;
extern "C" void __ubsan_handle_type_mismatch_v1(const char *data, void *) { memcpy(&misaligned_line, data + sizeof(char *), sizeof(int)); }

// Runs a grid. It returns the line of a misaligned access, or 0.
static int launch(void (*thread)(), void (*run_block)(), const unsigned *dims, void **args) {
    gridDim = {dims[0], dims[1], dims[2]}, blockDim = {dims[3], dims[4], dims[5]};
    body = thread, arguments = args, misaligned_line = 0;
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) run_block();
    return misaligned_line;
}

#define EXPORT(kernel, run_block)                                                                      \
    extern "C" __attribute__((visibility("default"))) int host_##kernel(const unsigned *dims, void **args) { \
        return launch([] { call(kernel); }, run_block, dims, args);                                    \
    }
