// Write the work on one item as a __device__ function, and Penstock runs it in either mode:
//
//     #include "penstock.cuh"
//
//     __device__ void increment(penstock::Item<int, int> item) {
//         for (int i : item.share(item.in_len)) item.out[i] = item.in[i] + 1;
//     }
//     PENSTOCK_FUNC(increment)
//
// This header includes nothing, so it works with nvcc and with NVRTC. It needs compute capability 7.0.
// The host's side of the protocol, and the same structs, are in layout.go.
#ifndef PENSTOCK_CUH
#define PENSTOCK_CUH

// The threads in a block. Define it lower before the include if the function needs over 64 registers.
#ifndef PENSTOCK_THREADS
#define PENSTOCK_THREADS 1024
#endif

namespace penstock {

// None stands for the input of a source, and for a state or parameters that a function does not have.
struct None {};

// Frame is the layout of a picture, or all zeros for a slice. The stride is in bytes.
struct Frame { int width, height, stride; };

// Share is the indices that fall to one thread.
struct Share {
    int at, step, limit;
    __device__ Share begin() const { return *this; }
    __device__ Share end() const { return *this; }
    __device__ int operator*() const { return at; }
    __device__ void operator++() { at += step; }
    __device__ bool operator!=(const Share&) const { return at < limit; }
};

// Item is what every thread of every block gets. Within a block, __syncthreads() and __shared__ work as
// usual. Blocks cannot wait for each other, but all are through with one item's state before any gets the next.
template <class In, class Out, class State = None, class Params = None>
struct Item {
    const In* in;
    Out* out;             // of any content at first
    int in_len, out_len;  // in elements
    State* state;
    const Params* params;
    long long index;      // of a frame, or of a source's item
    Frame in_frame, out_frame;
    int thread, threads;  // this thread among all that work on the item
    unsigned* count;      // where one thread of block 0 says how many elements a counted op gave

    // share deals out the indices from 0 to n-1 among the threads.
    __device__ Share share(int n) const { return {thread, threads, n}; }
};

namespace detail {

typedef unsigned char u8;
typedef unsigned u32;
typedef unsigned long long u64;

constexpr u32 kLine = 128;          // each flag has a line to itself
constexpr u32 kLookEvery = 400000;  // cycles, or about 200 microseconds

struct alignas(16) Job {
    u64 state;
    long long index;
    u32 in_bytes, out_bytes, blocks;
    Frame in_frame, out_frame;
    u32 unused[3];
    u8 params[256];
};

struct Ring {
    u8* base;      // mapped: the leave word, a left word for each block, then the slots
    u64* cursors;  // on the device: the items finished by all blocks together, then by each
    u64 lease;     // nanoseconds
    u32 epoch;     // the number of this launch
    u32 first;     // the sequence number of item 0
    u32 slots, slot_bytes, in_offset, out_offset;
    u32 staging;   // bytes of shared memory for the input, and as many for the output
    u32 ordered;   // whether an item must wait until all blocks have finished the one before
};

template <class T> struct Size { static constexpr u32 value = sizeof(T); };
template <> struct Size<None> { static constexpr u32 value = 0; };

template <class F> struct Types;
template <class In, class Out, class State, class Params>
struct Types<void(Item<In, Out, State, Params>)> {
    static_assert(sizeof(Params) <= sizeof(Job::params), "parameters may have at most 256 bytes");
    static constexpr u32 in = Size<In>::value, out = Size<Out>::value;
    static constexpr u32 state = Size<State>::value, params = Size<Params>::value;

    static __device__ Item<In, Out, State, Params> item(const Job& job, const void* in, void* out, u32* count) {
        return {(const In*)in, (Out*)out, int(job.in_bytes / sizeof(In)), int(job.out_bytes / sizeof(Out)),
                (State*)job.state, (const Params*)job.params, job.index, job.in_frame, job.out_frame,
                int(blockIdx.x * blockDim.x + threadIdx.x), int(job.blocks * blockDim.x), count};
    }
};

// The acquire keeps the payload's loads behind the flag's, and drops what this SM has cached of the slot.
__device__ inline u64 load_posted(const void* flag) {
    u64 v;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1]; // posted flag" : "=l"(v) : "l"(flag) : "memory");
    return v;
}

// The release makes the host see the payload before the flag: all of it that a barrier has put before this thread.
__device__ inline void store_done(void* flag, u64 v) {
    asm volatile("st.release.sys.global.u64 [%0], %1; // done flag" ::"l"(flag), "l"(v) : "memory");
}

// No data hangs on the leave word, so it needs no order.
__device__ inline u32 load_leave(const void* word) {
    u32 v;
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1]; // control" : "=r"(v) : "l"(word) : "memory");
    return v;
}

__device__ inline void store_left(void* word, u32 epoch) {
    asm volatile("st.release.sys.global.u32 [%0], %1; // control" ::"l"(word), "r"(epoch) : "memory");
}

// These two pass the state from the blocks of one item to those of the next, as a kernel's end would.
__device__ inline u64 load_finished(const u64* counter) {
    u64 v;
    asm volatile("ld.acquire.gpu.global.u64 %0, [%1]; // control" : "=l"(v) : "l"(counter) : "memory");
    return v;
}

__device__ inline void add_finished(u64* counter) {
    asm volatile("red.release.gpu.global.add.u64 [%0], 1; // control" ::"l"(counter) : "memory");
}

__device__ inline u64 nanoseconds() {
    u64 t;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t));
    return t;
}

// Stay is what a block knows of how long it may stay.
struct Stay {
    u64 start;
    long long next_look = 0;
    bool over = false;

    // Asking the host is a trip over the link that an item would have to wait behind, so it is rare.
    __device__ bool is_over(const Ring& ring) {
        if (!over && clock64() >= next_look) {
            over = nanoseconds() - start >= ring.lease || int(load_leave(ring.base) - ring.epoch) >= 0;
            next_look = clock64() + kLookEvery;
        }
        return over;
    }
};

// await polls for item n and returns the version of its job, or 0 when it is time to leave. A launch
// takes one waiting item even then, so that work goes on however often kernels are sent away.
__device__ inline u32 await(const Ring& ring, const u8* flag, u64 n, Stay& stay, bool may_leave) {
    for (;;) {
        if (may_leave && stay.is_over(ring)) return 0;
        if (!ring.ordered || load_finished(ring.cursors) >= n * gridDim.x) {
            u64 posted = load_posted(flag);
            if (u32(posted) == ring.first + u32(n)) return u32(posted >> 32);
        }
        may_leave = true;
    }
}

// copy moves whole 16-byte words, for which slots and staging have room.
__device__ inline void copy(void* to, const void* from, u32 bytes) {
    for (u32 i = threadIdx.x; i * 16 < bytes; i += blockDim.x) ((uint4*)to)[i] = ((const uint4*)from)[i];
}

// serve does one item. Each dependent access to mapped memory is a trip over the link, so a small item
// goes through shared memory: one trip each way, however the function reads and writes.
template <class F, F* f>
__device__ inline void serve(const Ring& ring, const Job& job, u8* slot, u32* count) {
    extern __shared__ uint4 penstock_staging[];
    u8 *in = slot + ring.in_offset, *out = slot + ring.out_offset;
    u8 *near_in = (u8*)penstock_staging, *near_out = near_in + ring.staging;
    bool stage_in = job.blocks == 1 && job.in_bytes <= ring.staging;
    bool stage_out = job.blocks == 1 && job.out_bytes <= ring.staging;
    if (stage_in) copy(near_in, in, job.in_bytes);
    __syncthreads();
    f(Types<F>::item(job, stage_in ? near_in : in, stage_out ? near_out : out, count));
    __syncthreads();
    if (stage_out) copy(out, near_out, job.out_bytes);
}

// reside serves items in order until its lease ends or the host says so. The next launch goes on from there.
template <class F, F* f>
__device__ inline void reside(const Ring& ring) {
    __shared__ Job job;
    __shared__ u32 posted, count;
    Stay stay{nanoseconds()};
    const u64 resumed = ring.cursors[1 + blockIdx.x];
    u64 n = resumed;
    u32 version = 0;
    for (u32 s = n % ring.slots;; n++, s = s + 1 == ring.slots ? 0 : s + 1) {
        u8* slot = ring.base + (1 + gridDim.x) * kLine + u64(s) * ring.slot_bytes;
        if (threadIdx.x == 0) {
            count = 0;
            posted = await(ring, slot + blockIdx.x * kLine, n, stay, n != resumed);
        }
        __syncthreads();  // extends thread 0's acquire to the block
        if (posted == 0) break;
        if (posted != version) {  // fetching the job costs a trip, so the host says when it has changed
            version = posted;
            copy(&job, slot + 2 * gridDim.x * kLine, sizeof job);
            __syncthreads();
        }
        if (blockIdx.x < job.blocks) serve<F, f>(ring, job, slot, &count);
        __syncthreads();  // puts the whole block's payload before thread 0's release
        if (threadIdx.x == 0) {
            store_done(slot + (gridDim.x + blockIdx.x) * kLine, u64(count) << 32 | (ring.first + u32(n)));
            if (ring.ordered) add_finished(ring.cursors);
        }
    }
    if (threadIdx.x == 0) {
        ring.cursors[1 + blockIdx.x] = n;
        store_left(ring.base + (1 + blockIdx.x) * kLine, ring.epoch);
    }
}

// once is stream mode: one launch for one item.
template <class F, F* f>
__device__ inline void once(const Job& job, const void* in, void* out, u32* count) {
    __shared__ u32 ignored;
    f(Types<F>::item(job, in, out, count ? count : &ignored));
}

}  // namespace detail
}  // namespace penstock

// PENSTOCK_FUNC makes the two kernels of a function. The comment that it leaves in the PTX tells the host
// the protocol's version and the sizes of the function's types.
#define PENSTOCK_FUNC(name)                                                                              \
    extern "C" __global__ void __launch_bounds__(PENSTOCK_THREADS)                                       \
        name##_resident(const penstock::detail::Ring ring) {                                             \
        typedef penstock::detail::Types<decltype(name)> T;                                               \
        asm volatile("// penstock func " #name " 1 %0 %1 %2 %3" ::"n"(T::in), "n"(T::out), "n"(T::state), \
                     "n"(T::params));                                                                    \
        penstock::detail::reside<decltype(name), name>(ring);                                            \
    }                                                                                                    \
    extern "C" __global__ void __launch_bounds__(PENSTOCK_THREADS)                                       \
        name##_once(const __grid_constant__ penstock::detail::Job job, const void* in, void* out, unsigned* count) { \
        penstock::detail::once<decltype(name), name>(job, in, out, count);                               \
    }

#endif
