// Conversion between any two formats. The twin is pixel.Converter.
#include "gray.cuh"

// The values of frame.Format.
enum Format { GRAY = 1, RGB, BGR, RGBA, NV12, I420, I444, YUYV, RGGB, BGGR, GRBG, GBRG, GRAY_FLOAT, RGB_FLOAT };

struct Picture {
    Plane plane[3];
    Format format;
};

struct Transform {
    Blend blend[3];
};

struct Pixel {
    int a, b, c;
};

DEVICE bool red_column(Format f, int x) { return (x & 1) == (f == BGGR || f == GRBG); }
DEVICE bool red_row(Format f, int y) { return (y & 1) == (f == BGGR || f == GBRG); }

DEVICE Pixel demosaic(const Plane &p, Format f, int x, int y) {
    const u8 *above = p.row(reflect(y - 1, p.height)), *here = p.row(y), *below = p.row(reflect(y + 1, p.height));
    int l = reflect(x - 1, p.width), r = reflect(x + 1, p.width);
    int across = here[l] + here[r], down = above[x] + below[x];
    Pixel v = {(across + 1) >> 1, here[x], (down + 1) >> 1};
    if (red_column(f, x) == red_row(f, y))
        v = {here[x], (across + down + 2) >> 2, (above[l] + above[r] + below[l] + below[r] + 2) >> 2};
    return red_row(f, y) ? v : Pixel{v.c, v.b, v.a};
}

DEVICE int over_white(int v, int alpha) { return (v * alpha + 255 * (255 - alpha) + 127) / 255; }

DEVICE int from_float(const Plane &p, int x, int y) {
    float v = ((const float *)p.row(y))[x];
    return v > 0 ? (int)__fadd_rn(__fmul_rn(fminf(v, 1), 255), 0.5f) : 0;
}

DEVICE void to_float(const Plane &p, int x, int y, int v) { ((float *)p.row(y))[x] = v / 255.0f; }

DEVICE Pixel load(const Picture &src, int x, int y) {
    const Plane *plane = src.plane;
    const u8 *p = plane[0].at(x, y);
    switch (src.format) {
    case GRAY: return {p[0], p[0], p[0]};
    case RGB: return {p[0], p[1], p[2]};
    case BGR: return {p[2], p[1], p[0]};
    case RGBA: return {over_white(p[0], p[3]), over_white(p[1], p[3]), over_white(p[2], p[3])};
    case NV12: return {p[0], plane[1].at(x / 2, y / 2)[0], plane[1].at(x / 2, y / 2)[1]};
    case I420: return {p[0], plane[1].row(y / 2)[x / 2], plane[2].row(y / 2)[x / 2]};
    case I444: return {p[0], plane[1].row(y)[x], plane[2].row(y)[x]};
    case YUYV: return {p[0], plane[0].at(x & ~1, y)[1], plane[0].at(x & ~1, y)[3]};
    case GRAY_FLOAT: return {from_float(plane[0], x, y), from_float(plane[0], x, y), from_float(plane[0], x, y)};
    case RGB_FLOAT: return {from_float(plane[0], x, y), from_float(plane[1], x, y), from_float(plane[2], x, y)};
    default: return demosaic(plane[0], src.format, x, y);
    }
}

// Stores all of a pixel but subsampled chroma.
DEVICE void store(const Picture &dst, int x, int y, Pixel v) {
    const Plane *plane = dst.plane;
    u8 *p = plane[0].at(x, y);
    switch (dst.format) {
    case GRAY: case NV12: case I420: case YUYV: p[0] = v.a; break;
    case RGB: p[0] = v.a, p[1] = v.b, p[2] = v.c; break;
    case BGR: p[0] = v.c, p[1] = v.b, p[2] = v.a; break;
    case RGBA: p[0] = v.a, p[1] = v.b, p[2] = v.c, p[3] = 255; break;
    case I444: p[0] = v.a, plane[1].row(y)[x] = v.b, plane[2].row(y)[x] = v.c; break;
    case GRAY_FLOAT: to_float(plane[0], x, y, v.a); break;
    case RGB_FLOAT: to_float(plane[0], x, y, v.a), to_float(plane[1], x, y, v.b), to_float(plane[2], x, y, v.c); break;
    default: p[0] = red_column(dst.format, x) != red_row(dst.format, y) ? v.b : red_row(dst.format, y) ? v.a : v.c;
    }
}

// Each thread converts a 2×2 block, which is what shares chroma. Past an odd edge it repeats the last pixel.
KERNEL convert(Picture dst, Picture src, Transform t) {
    int x = thread_x(), y = thread_y(), width = src.plane[0].width, height = src.plane[0].height;
    if (2 * x >= width || 2 * y >= height) return;
    int xs[2] = {2 * x, min(2 * x + 1, width - 1)}, ys[2] = {2 * y, min(2 * y + 1, height - 1)};
    Pixel v[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        Pixel s = load(src, xs[i % 2], ys[i / 2]);
        v[i] = {t.blend[0].of(s.a, s.b, s.c), t.blend[1].of(s.a, s.b, s.c), t.blend[2].of(s.a, s.b, s.c)};
    }
#pragma unroll
    for (int i = 0; i < 4; i++) store(dst, xs[i % 2], ys[i / 2], v[i]);

    int u = (v[0].b + v[1].b + v[2].b + v[3].b + 2) >> 2, w = (v[0].c + v[1].c + v[2].c + v[3].c + 2) >> 2;
    if (dst.format == NV12) dst.plane[1].at(x, y)[0] = u, dst.plane[1].at(x, y)[1] = w;
    if (dst.format == I420) dst.plane[1].row(y)[x] = u, dst.plane[2].row(y)[x] = w;
    if (dst.format != YUYV) return;
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
        u8 *p = dst.plane[0].at(2 * x, ys[i / 2]);
        p[1] = (v[i].b + v[i + 1].b + 1) >> 1, p[2] = v[i + 1].a, p[3] = (v[i].c + v[i + 1].c + 1) >> 1;
    }
}

// The commonest conversion, from NV12 or I420. Each thread makes 4×2 pixels, and the width is a multiple of 4.
KERNEL rgb_from_420(Plane dst, Plane luma, Plane us, Plane vs, Transform t) {
    int x = thread_x(), y = thread_y();
    if (!dst.holds(4 * x, 2 * y)) return;
    int rows[2] = {2 * y, min(2 * y + 1, dst.height - 1)};
    unsigned words[2][3] = {};
#pragma unroll
    for (int i = 0; i < 8; i++) {
        int j = i / 4, k = i % 4, l = luma.row(rows[j])[4 * x + k], u = *us.at(2 * x + k / 2, y), v = *vs.at(2 * x + k / 2, y);
#pragma unroll
        for (int c = 0; c < 3; c++) words[j][(3 * k + c) / 4] |= (unsigned)t.blend[c].of(l, u, v) << ((3 * k + c) % 4 * 8);
    }
#pragma unroll
    for (int i = 0; i < 6; i++) ((unsigned *)dst.row(rows[i / 3]))[3 * x + i % 3] = words[i / 3][i % 3];
}

KERNEL gray(Graying g) {
    __shared__ Staged staged;
    gray_piece(g, blockIdx.x, staged);
}
