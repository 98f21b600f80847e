// Encodes a baseline JPEG. A block of threads makes one segment, which is the stretch between two restart
// markers. Each of its threads takes one block of 8x8 samples.
typedef unsigned char u8;
typedef unsigned int u32;

// The constants and structs mirror those of encode_session.go and encode_tables.go.
const int THREADS = 96;
// A block takes at most 22 bits for its DC coefficient, and 26 for each of the other 63.
const int SEGMENT_WORDS = THREADS * 52;

struct Tables {
  float cosines[8][8];
  float scales[2][64];  // 1 over the quantizers of luma and of chroma, in zigzag order
  u32 codes[4][256];    // for DC, then for AC. Each is a code shifted up by 8 bits, with its length below.
  u8 zigzag[64];
};

enum Kind { GRAY, YUV420, YUV444, RGB };

struct Picture {
  const u8* planes[3];  // for RGB, the first pixel's red, green and blue
  int strides[3];
  int width, height, kind;
};

// The host puts a zero after each 0xff, which it can do as it copies the bytes out.
struct Segment {
  u32 words[SEGMENT_WORDS];
  u32 bytes, unused[31];
};

// Returns Y, Cb or Cr of a pixel, less 128. Past the edges, the last pixel is repeated.
__device__ float pixel(const Picture& p, int component, int x, int y) {
  x = min(x, p.width - 1), y = min(y, p.height - 1);
  if (p.kind == RGB) {
    size_t at = (size_t)y * p.strides[0] + 3 * x;
    float r = p.planes[0][at], b = p.planes[2][at], luma = 0.299f * r + 0.587f * p.planes[1][at] + 0.114f * b;
    return component == 0 ? luma - 128 : component == 1 ? (b - luma) * (1 / 1.772f) : (r - luma) * (1 / 1.402f);
  }
  int shift = p.kind == YUV420 && component > 0;
  return p.planes[component][(size_t)(y >> shift) * p.strides[component] + (x >> shift)] - 128;
}

// A sample of chroma is the mean of four pixels.
__device__ float sample(const Picture& p, int component, int x, int y) {
  if (component == 0) return pixel(p, 0, x, y);
  if (p.kind == YUV420) return pixel(p, component, 2 * x, 2 * y);
  float sum = 0;
  for (int i = 0; i < 4; i++) sum += pixel(p, component, 2 * x + i % 2, 2 * y + i / 2);
  return sum / 4;
}

// Replaces 8 values, which lie step apart, with their cosine transform.
__device__ void transform(const Tables& t, float* values, int step) {
  float in[8];
  for (int i = 0; i < 8; i++) in[i] = values[i * step];
  for (int k = 0; k < 8; k++) {
    float sum = 0;
    for (int i = 0; i < 8; i++) sum += t.cosines[k][i] * in[i];
    values[k * step] = sum;
  }
}

// Writes the quantized coefficients of the block whose first sample is at (left, top), in zigzag order.
__device__ void quantize(const Tables& t, const Picture& p, int component, int left, int top, short* coefficients) {
  float block[64];
  for (int i = 0; i < 64; i++) block[i] = sample(p, component, left + i % 8, top + i / 8);
#pragma unroll 1
  for (int i = 0; i < 16; i++) transform(t, i < 8 ? block + 8 * i : block + i - 8, i < 8 ? 1 : 8);
  for (int i = 0; i < 64; i++) coefficients[i] = (short)roundf(block[t.zigzag[i]] * t.scales[component > 0][i]);
}

// A Writer adds bits to the words of a segment, highest bit first. Without words it only counts them.
struct Writer {
  u32* words;
  u32 at;

  __device__ void put(u32 bits, u32 count) {
    if (words && count > 0) {
      unsigned long long placed = (unsigned long long)bits << (64 - at % 32 - count);
      atomicOr(&words[at / 32], u32(placed >> 32));
      if (u32(placed) != 0) atomicOr(&words[at / 32 + 1], u32(placed));
    }
    at += count;
  }

  // Writes the code for a run of zeros and the size of a value, and then the value.
  __device__ void put(const u32* codes, int zeros, int value) {
    u32 size = 32 - __clz(abs(value)), code = codes[zeros << 4 | size];
    put((code >> 8) << size | ((value - (value < 0)) & ((1 << size) - 1)), (code & 255) + size);
  }

  __device__ void putBlock(const Tables& t, bool chroma, const short* coefficients, int lastDC) {
    put(t.codes[chroma], 0, coefficients[0] - lastDC);
    const u32* ac = t.codes[2 + chroma];
    int zeros = 0;
    for (int i = 1; i < 64; i++) {
      if (coefficients[i] == 0) {
        zeros++;
        continue;
      }
      for (; zeros > 15; zeros -= 16) put(ac, 15, 0);
      put(ac, zeros, coefficients[i]);
      zeros = 0;
    }
    if (zeros > 0) put(ac, 0, 0);
  }
};

// Block i of the grid writes segment first + i of the picture to segments[i].
extern "C" __global__ void __launch_bounds__(THREADS)
    encode_segments(Segment* segments, const Tables* tables, const Picture p, int first) {
  __shared__ u32 words[SEGMENT_WORDS], lengths[THREADS];
  __shared__ int dc[THREADS];
  // A unit of a gray picture is one block. Any other has four blocks of luma, and then one each of Cb and Cr.
  const int me = threadIdx.x, unitBlocks = p.kind == GRAY ? 1 : 6, side = p.kind == GRAY ? 8 : 16;
  const int unit = (first + blockIdx.x) * (THREADS / unitBlocks) + me / unitBlocks, part = me % unitBlocks;
  const int across = (p.width + side - 1) / side, left = unit % across * side, top = unit / across * side;
  const int component = max(part - 3, 0);
  const bool active = top < p.height;

  short coefficients[64];
  if (active) {
    quantize(*tables, p, component, component ? left / 2 : left + part % 2 * 8, component ? top / 2 : top + part / 2 * 8, coefficients);
    dc[me] = coefficients[0];
  }
  __syncthreads();

  const int previous = me - (component ? 6 : part == 0 && unitBlocks == 6 ? 3 : 1);  // the block of the same component
  const int lastDC = active && previous >= 0 ? dc[previous] : 0;
  Writer counter = {nullptr, 0};
  if (active) counter.putBlock(*tables, component > 0, coefficients, lastDC);
  lengths[me] = counter.at;
  __syncthreads();

  u32 start = 0, total = 0;
  for (int i = 0; i < THREADS; i++) start += i < me ? lengths[i] : 0, total += lengths[i];
  const u32 used = (total + 31) / 32;
  for (u32 i = me; i < used; i += THREADS) words[i] = 0;
  __syncthreads();

  Writer writer = {words, start};
  if (active) writer.putBlock(*tables, component > 0, coefficients, lastDC);
  if (me == THREADS - 1) writer.put((1 << -total % 8) - 1, -total % 8);  // Ones fill the last byte.
  __syncthreads();

  Segment& out = segments[blockIdx.x];
  for (u32 i = me; i < used; i += THREADS) out.words[i] = __byte_perm(words[i], 0, 0x0123);
  if (me == 0) out.bytes = (total + 7) / 8;
}
