// Kernels of the tests. ops_test.go has the Go that stands in for each on the fake driver.
typedef unsigned char u8;

#define EACH(i, n) int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= (n)) return

extern "C" __global__ void affine(const unsigned *in, unsigned *out, int n, unsigned a, unsigned b) {
  EACH(i, n);
  out[i] = a * in[i] + b;
}

extern "C" __global__ void lookup(const u8 *in, u8 *out, int n, const u8 *table) {
  EACH(i, n);
  out[i] = table[in[i]];
}

extern "C" __global__ void sum(const u8 *in, int n, unsigned *total) {
  EACH(i, n);
  atomicAdd(total, in[i]);
}

// A recursive filter: one thread, since each sample needs the one before.
extern "C" __global__ void recur(const unsigned *in, unsigned *out, int n, unsigned *state) {
  unsigned y = *state;
  for (int i = 0; i < n; i++) out[i] = y = 31 * y + in[i];
  *state = y;
}

extern "C" __global__ void evens(const unsigned *in, unsigned *out, int n, int most, unsigned *count) {
  for (int i = 0; i < n; i++) {
    if (in[i] % 2 == 0 && (*count)++ < most) out[*count - 1] = in[i];
  }
}

// A model: for each of n pictures of size bytes, the places of its first few white pixels.
extern "C" __global__ void find(const u8 *in, int n, int size, unsigned *places, int most, unsigned *counts) {
  EACH(k, n);
  for (int i = 0; i < size && counts[k] < most; i++) {
    if (in[k * size + i] == 255) places[k * most + counts[k]++] = i;
  }
}

extern "C" __global__ void paint(u8 *pix, const unsigned *places, const unsigned *count, const u8 *shade) {
  EACH(i, *count);
  pix[places[i]] = *shade;
}

extern "C" __global__ void fault() { __trap(); }
