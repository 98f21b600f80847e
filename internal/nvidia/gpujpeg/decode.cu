typedef unsigned char u8;
typedef unsigned int u32;

// The structs mirror those of check.go.
struct Table {
  u32 limit[16];  // 16 bits of input below limit[i] start with a code of at most i+1 bits
  int offset[16];
  u8 symbols[256];
};

struct Codes {
  Table tables[4];
  u8 dc[8], ac[8];  // the tables of each block of a unit
  u32 blocks;       // in a unit
};

struct Segment {
  unsigned long long offset;
  u32 bits, blocks, picture, unused;
};

// Where a walk stands: at a bit, in a block of the unit, before a coefficient.
struct Place {
  u32 bit;
  unsigned short block, coefficient;
};

const int THREADS = 512;
const u32 LEAST_BITS = 1024;

// Neighbouring threads read far apart, which makes loads dear, so a walk keeps two words in registers.
struct Window {
  const u32* words;
  u32 at, high, low;

  __device__ Window(const u32* words, u32 bit) : words(words), at(bit / 32), high(load(at)), low(load(at + 1)) {}
  __device__ u32 load(u32 i) const { return __byte_perm(words[i], 0, 0x0123); }

  // A symbol has at most 31 bits, so bit is in this word or the next.
  __device__ u32 peek16(u32 bit) {
    if (bit / 32 != at) {
      high = low;
      low = load(++at + 1);
    }
    return __funnelshift_l(low, high, bit) >> 16;
  }
};

// Walks the symbols that start before stop. It goes on past damage, since it may have started at a guess.
__device__ Place walk(const Codes& codes, const u32* words, Place from, u32 stop, u32 end, u32& blocks, bool& bad) {
  u32 bit = from.bit, block = from.block, k = from.coefficient;
  Window window(words, bit);
  blocks = 0;
  bad = false;
  while (bit < stop) {
    const Table& t = codes.tables[k == 0 ? codes.dc[block] : codes.ac[block]];
    u32 next = window.peek16(bit), i = 0;
    for (int step = 8; step > 0; step /= 2) i += next >= t.limit[i + step - 1] ? step : 0;
    u32 symbol = t.symbols[(t.offset[i] + (next >> (15 - i))) & 255], size = i + 1 + (symbol & 15);
    if (next >= t.limit[15] || size > end - bit) {
      bool padding = end - bit < 8;
      bad |= !padding;
      bit = padding ? end : bit + 1;
      continue;
    }
    bit += size;
    if (k == 0) {
      bad |= symbol > 11;
      k = 1;
    } else if (symbol & 15 || symbol == 0xf0) {
      k += (symbol >> 4) + 1;
    } else {
      bad |= symbol != 0;
      k = 64;
    }
    if (k >= 64) {
      bad |= k > 64;
      k = 0;
      block = block + 1 == codes.blocks ? 0 : block + 1;
      blocks++;
    }
  }
  return {bit, (unsigned short)block, (unsigned short)k};
}

// Marks the pictures with a segment that does not hold exactly its blocks, in valid codes.
//
// Each thread walks a stretch from a guess, and again from where its neighbour ended, until no start changes.
// Huffman codes fall into step by themselves, so that takes a few rounds; the result is exact in any case.
extern "C" __global__ void __launch_bounds__(THREADS)
    check_scan(const u8* data, const Codes* pictures, const Segment* segments, u32* damaged) {
  __shared__ Codes codes;
  __shared__ Place ends[THREADS];
  __shared__ u32 total;
  const Segment s = segments[blockIdx.x];
  const u32 me = threadIdx.x;
  for (u32 i = me; i < sizeof(Codes) / 4; i += THREADS) ((u32*)&codes)[i] = ((const u32*)&pictures[s.picture])[i];
  if (me == 0) total = 0;
  __syncthreads();

  const u32 stretch = max(LEAST_BITS, s.bits / THREADS + 1), start = me * stretch, stop = min(start + stretch, s.bits);
  const bool active = start < s.bits;
  Place from = {start, 0, 0};
  u32 blocks = 0;
  bool bad = false, stale = active;
  do {
    if (stale) ends[me] = walk(codes, (const u32*)(data + s.offset), from, stop, s.bits, blocks, bad);
    __syncthreads();
    Place before = active && me > 0 ? ends[me - 1] : from;
    stale = before.bit != from.bit || before.block != from.block || before.coefficient != from.coefficient;
    from = before;
  } while (__syncthreads_or(stale));

  if (active) atomicAdd(&total, blocks);
  bad = __syncthreads_or(bad || (active && stop == s.bits && ends[me].coefficient != 0));
  if (me == 0 && (bad || total != s.blocks)) damaged[s.picture] = 1;
}

// Mirrors the struct of arrange.go.
struct Move {
  u8* dst;
  const u8* src;
  int width, height, step, stride;  // of dst
  int srcWidth, srcHeight;          // in samples of dst, before the turn
  int pitch, shiftX, shiftY;
  int transpose, flipX, flipY;
};

// Moves a decoded plane to its place in a frame: upright, with chroma repeated or interleaved.
extern "C" __global__ void arrange(Move m) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= m.width || y >= m.height) return;
  int u = min(m.transpose ? y : x, m.srcWidth - 1), v = m.transpose ? x : y;
  if (m.flipX) u = m.srcWidth - 1 - u;
  if (m.flipY) v = m.srcHeight - 1 - v;
  m.dst[(size_t)y * m.stride + x * m.step] = m.src[(size_t)(v >> m.shiftY) * m.pitch + (u >> m.shiftX)];
}
