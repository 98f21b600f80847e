//go:build !purego

#include "textflag.h"
#include "vector_amd64.h"

TEXT ·countAlphaAVX2(SB), NOSPLIT, $0-32
	MOVQ         n+0(FP), CX
	MOVQ         rgba+8(FP), SI
	VMOVQ        alpha+16(FP), X15
	VPBROADCASTB X15, Y15
	XORQ         AX, AX
	XORQ         DX, DX

loop:
	VPCMPEQB  (SI)(AX*1), Y15, Y0
	VMOVMSKPS Y0, BX // the top bit of each pixel, which is alpha's
	POPCNTL   BX, BX
	ADDQ      BX, DX
	MOVQ      DX, ret+24(FP)
	NEXT(32, loop)

TEXT ·opaqueAVX2(SB), NOSPLIT, $0-17
	MOVQ n+0(FP), CX
	MOVQ rgba+8(FP), SI
	SPLAT(0xFF000000, X15, Y15)
	ADDQ SI, CX

loop:
	VMOVDQU 0(SI), Y0
	VPAND   32(SI), Y0, Y0
	VPAND   64(SI), Y0, Y0
	VPAND   96(SI), Y0, Y0
	VPTEST  Y15, Y0
	JCC     done
	ADDQ    $128, SI
	CMPQ    SI, CX
	JB      loop

done:
	CMPQ  SI, CX
	SETEQ ret+16(FP)
	VZEROUPPER
	RET

TEXT ·visibleAVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), dst+8(FP), rgba+16(FP), instead+24(FP))
	VPXOR Y15, Y15, Y15

loop:
	VMOVDQU   (SI)(AX*1), Y0
	VPCMPEQB  Y15, Y0, Y1
	VBLENDVPS Y1, (DX)(AX*1), Y0, Y0
	VMOVDQU   Y0, (DI)(AX*1)
	NEXT(32, loop)

TEXT ·keepAlphaAVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), dst+8(FP), colour+16(FP), alpha+24(FP))
	SPLAT(0xFF000000, X15, Y15)

loop:
	VMOVDQU   (SI)(AX*1), Y0
	VPBLENDVB Y15, (DX)(AX*1), Y0, Y0
	VMOVDQU   Y0, (DI)(AX*1)
	NEXT(32, loop)

TEXT ·keepAlphaAndHiddenAVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), dst+8(FP), colour+16(FP), rgba+24(FP))
	SPLAT(0xFF000000, X15, Y15)
	VPXOR Y14, Y14, Y14

loop:
	VMOVDQU   (DX)(AX*1), Y0
	VPAND     Y15, Y0, Y1
	VPCMPEQD  Y14, Y1, Y1
	VPOR      Y15, Y1, Y1
	VMOVDQU   (SI)(AX*1), Y2
	VPBLENDVB Y1, Y0, Y2, Y0
	VMOVDQU   Y0, (DI)(AX*1)
	NEXT(32, loop)

// WHITEN makes (255*255 + 127 - (255-colour)*alpha) / 255 of words. It divides by multiplying with 2²³/255.
#define WHITEN(unpack, to) \
	unpack   Y15, Y0, to; \
	unpack   Y15, Y1, Y4; \
	VPMULLW  Y4, to, to;  \
	VPSUBW   to, Y13, to; \
	VPMULHUW Y14, to, to; \
	VPSRLW   $7, to, to

TEXT ·overWhiteAVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), dst+8(FP), colour+16(FP), alpha+24(FP))
	VPCMPEQB Y12, Y12, Y12
	SPLAT(0xFE80FE80, X13, Y13)
	SPLAT(0x80818081, X14, Y14)
	VPXOR    Y15, Y15, Y15

loop:
	VPXOR     (SI)(AX*1), Y12, Y0
	VMOVDQU   (DX)(AX*1), Y1
	WHITEN(VPUNPCKLBW, Y2)
	WHITEN(VPUNPCKHBW, Y3)
	VPACKUSWB Y3, Y2, Y2
	VMOVDQU   Y2, (DI)(AX*1)
	NEXT(32, loop)

// COVER makes (ink*alpha + old*(255-alpha) + 127) / 255 of words, and divides as WHITEN does.
#define COVER(unpack, to) \
	unpack   Y15, Y0, to; \
	unpack   Y15, Y1, Y4; \
	unpack   Y15, Y6, Y5; \
	unpack   Y15, Y7, Y8; \
	VPMULLW  Y4, to, to;  \
	VPMULLW  Y8, Y5, Y5;  \
	VPADDW   Y5, to, to;  \
	VPADDW   Y13, to, to; \
	VPMULHUW Y14, to, to; \
	VPSRLW   $7, to, to

TEXT ·coverAVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), dst+8(FP), ink+16(FP), alpha+24(FP))
	VPCMPEQB Y12, Y12, Y12
	SPLAT(0x007F007F, X13, Y13)
	SPLAT(0x80818081, X14, Y14)
	VPXOR    Y15, Y15, Y15

loop:
	VMOVDQU   (SI)(AX*1), Y0
	VMOVDQU   (DX)(AX*1), Y1
	VMOVDQU   (DI)(AX*1), Y6
	VPXOR     Y1, Y12, Y7
	COVER(VPUNPCKLBW, Y2)
	COVER(VPUNPCKHBW, Y3)
	VPACKUSWB Y3, Y2, Y2
	VMOVDQU   Y2, (DI)(AX*1)
	NEXT(32, loop)

// BY_ALPHA multiplies the colours of four 16-bit pixels by their alpha, and alpha by the 1 in Y11. It takes 1<<15 off
// each word.
#define BY_ALPHA(words) \
	VPSHUFB Y10, words, Y13;   \
	VPOR    Y11, Y13, Y13;     \
	VPMULLW Y13, words, words; \
	VPXOR   Y12, words, words

// START_BY_ALPHA sets up the constants for that. R8 points to the shuffle that spreads alpha.
#define START_BY_ALPHA \
	VBROADCASTI128 (R8), Y10;     \
	VPCMPEQD       Y11, Y11, Y11; \
	VPSRLQ         $63, Y11, Y11; \
	VPSLLQ         $48, Y11, Y11; \
	SPLAT(0x80008000, X12, Y12)

TEXT ·premultiplyAVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), words+8(FP), pix+16(FP), spread+24(FP))
	MOVQ DX, R8
	START_BY_ALPHA

loop:
	PREFETCHT0 AHEAD(SI)(AX*1)
	VPMOVZXBW  0(SI)(AX*1), Y0
	VPMOVZXBW  16(SI)(AX*1), Y1
	BY_ALPHA(Y0)
	BY_ALPHA(Y1)
	VMOVDQU    Y0, 0(DI)(AX*2)
	VMOVDQU    Y1, 32(DI)(AX*2)
	NEXT(32, loop)

// The next two load eight pixels of the row at an offset, as words that are multiplied by alpha. The first takes
// them from RGBA, and the second from what premultiplyAVX2 has stored.
#define LOAD_BY_ALPHA(offset, low, high) \
	MOVQ       offset, R10;      \
	VMOVDQU    (SI)(R10*1), low; \
	VPUNPCKHBW Y15, low, high;   \
	VPUNPCKLBW Y15, low, low;    \
	BY_ALPHA(low);               \
	BY_ALPHA(high)

#define LOAD_PREMULTIPLIED(offset, low, high) \
	MOVQ    offset, R10;       \
	VMOVDQU 0(SI)(R10*1), low; \
	VMOVDQU 32(SI)(R10*1), high

// ADD_BY_ALPHA leaves in Y0 to Y3 the sums of eight pixels, for the R9 weights at R8. Y14 has the bias.
#define ADD_BY_ALPHA(load) \
	START_SUMS;                  \
	XORQ         BX, BX;         \
pair:                            \
	load(0(DX)(BX*8), Y4, Y6);   \
	load(8(DX)(BX*8), Y8, Y9);   \
	PAIR_WORDS;                  \
	VPBROADCASTD (R8)(BX*2), Y9; \
	ADD_PAIRS(Y9);               \
	ADDQ         $2, BX;         \
	CMPQ         BX, R9;         \
	JB           pair

// STORE_FLOATS stores the sums of pixels i and i+4.
#define STORE_FLOATS(i, x, y) \
	VCVTDQ2PD    x, Y4;                \
	VEXTRACTI128 $1, y, x;             \
	VCVTDQ2PD    x, Y5;                \
	VMOVUPD      Y4, (32*i)(DI)(AX*8); \
	VMOVUPD      Y5, (32*i+128)(DI)(AX*8)

TEXT ·weighByAlphaAVX2(SB), NOSPLIT, $0-64
	THREE_ROWS(n+0(FP), sums+8(FP), pix+16(FP), offsets+24(FP))
	MOVQ         spread+56(FP), R8
	START_BY_ALPHA
	VMOVQ        bias+48(FP), X14
	VPBROADCASTD X14, Y14
	VPXOR        Y15, Y15, Y15
	MOVQ         weights+32(FP), R8
	MOVQ         taps+40(FP), R9

loop:
	ADD_BY_ALPHA(LOAD_BY_ALPHA)
	STORE_FLOATS(0, X0, Y0)
	STORE_FLOATS(1, X1, Y1)
	STORE_FLOATS(2, X2, Y2)
	STORE_FLOATS(3, X3, Y3)
	ADDQ $32, SI
	NEXT(32, loop)

// STORE_ROUGHLY stores the sums of pixels i and i+1, and of j and j+1.
#define STORE_ROUGHLY(i, j, even, odd) \
	VCVTDQ2PS  even, even;           \
	VCVTDQ2PS  odd, odd;             \
	VPERM2F128 $0x20, odd, even, Y4; \
	VPERM2F128 $0x31, odd, even, Y5; \
	VMOVUPS    Y4, (16*i)(DI)(AX*4); \
	VMOVUPS    Y5, (16*j)(DI)(AX*4)

TEXT ·weighPremultipliedAVX2(SB), NOSPLIT, $0-56
	THREE_ROWS(n+0(FP), sums+8(FP), words+16(FP), offsets+24(FP))
	VMOVQ        bias+48(FP), X14
	VPBROADCASTD X14, Y14
	MOVQ         weights+32(FP), R8
	MOVQ         taps+40(FP), R9

loop:
	ADD_BY_ALPHA(LOAD_PREMULTIPLIED)
	STORE_ROUGHLY(0, 2, Y0, Y1)
	STORE_ROUGHLY(4, 6, Y2, Y3)
	ADDQ $64, SI
	NEXT(32, loop)

// START_PIXEL begins the i-th result of this turn: its hidden colour goes into X8.
#define START_PIXEL(i, first, sums) \
	MOVLQSX (4*i)(DX)(AX*4), first;    \
	VPINSRD $i, (BX)(first*4), X8, X8; \
	SHLQ    $5, first;                 \
	VXORPD  sums, sums, sums

#define ADD_PIXEL(first, weight, sums) \
	VBROADCASTSD weight, Y4; \
	VFMADD231PD  (SI)(first*1), Y4, sums

// UNWEIGH divides a pixel's colours by its alpha, and its alpha by one, to the nearest integer up to 255.
#define UNWEIGH(sums, to) \
	VPERMPD     $0xFF, sums, Y4; \
	VBLENDPD    $8, Y12, Y4, Y4; \
	VDIVPD      Y4, sums, sums;  \
	VADDPD      Y13, sums, sums; \
	VMINPD      Y14, sums, sums; \
	VCVTTPD2DQY sums, to

TEXT ·resampleByAlphaAVX2(SB), NOSPLIT, $0-64
	THREE_ROWS(n+0(FP), dst+8(FP), sums+16(FP), starts+24(FP))
	MOVQ         constants+56(FP), R8
	VBROADCASTSD 0(R8), Y12
	VBROADCASTSD 8(R8), Y13
	VBROADCASTSD 16(R8), Y14
	VPXOR        Y15, Y15, Y15
	SPLAT(0x00FFFFFF, X11, Y11)
	MOVQ         weights+32(FP), R8
	MOVQ         taps+40(FP), R9
	SHLQ         $3, R9 // the bytes of a result's weights
	LEAQ         (R9)(R9*2), R14

loop:
	MOVQ  hidden+48(FP), BX
	VPXOR X8, X8, X8
	START_PIXEL(0, R10, Y0)
	START_PIXEL(1, R11, Y1)
	START_PIXEL(2, R12, Y2)
	START_PIXEL(3, R13, Y3)
	MOVQ  sums+16(FP), SI
	MOVQ  taps+40(FP), BX

tap:
	ADD_PIXEL(R10, (R8), Y0)
	ADD_PIXEL(R11, (R8)(R9*1), Y1)
	ADD_PIXEL(R12, (R8)(R9*2), Y2)
	ADD_PIXEL(R13, (R8)(R14*1), Y3)
	ADDQ $8, R8
	ADDQ $32, SI
	DECQ BX
	JNZ  tap

	// X9 marks the pixels whose alpha is positive.
	VUNPCKHPD  Y1, Y0, Y4
	VUNPCKHPD  Y3, Y2, Y5
	VPERM2F128 $0x31, Y5, Y4, Y4
	VCVTPD2PSY Y4, X9
	VPCMPGTD   X15, X9, X9

	UNWEIGH(Y0, X0)
	UNWEIGH(Y1, X1)
	UNWEIGH(Y2, X2)
	UNWEIGH(Y3, X3)
	VPACKSSDW X1, X0, X0
	VPACKSSDW X3, X2, X2
	VPACKUSWB X2, X0, X0
	VPAND     X11, X8, X8
	VBLENDVPS X9, X0, X8, X0
	VMOVDQU   X0, (DI)(AX*4)
	ADDQ      R14, R8
	NEXT(4, loop)

// PIXEL_ORDER sets Y14 to what puts eight pixels in order, after four registers of two have been packed.
#define PIXEL_ORDER \
	MOVQ      $0x0703060205010400, R8; \
	VMOVQ     R8, X14;                 \
	VPMOVZXBD X14, Y14

// EACH_SUM applies a step to each register of sums, with the place of its first source.
#define EACH_SUM(step) \
	step(0, Y0); step(32, Y1); step(64, Y2); step(96, Y3); step(128, Y4); step(160, Y5); step(192, Y6); step(224, Y7)
#define FIRST_TAP(at, y) VMULPS at(R10), Y8, y
#define START_SUM(at, y) VMOVAPS Y13, y
#define ADD_TAP(at, y) VFMADD231PS at(R10), Y8, y

// ADD_TAPS adds the pixels from R10 on to the sums of 16 pixels, for the weights from BX up to R9.
#define ADD_TAPS \
tap:                       \
	VBROADCASTSS (BX), Y8; \
	EACH_SUM(ADD_TAP);     \
	ADDQ         $16, R10; \
	ADDQ         $4, BX;   \
	CMPQ         BX, R9;   \
	JB           tap

// UNWEIGH_ROUGHLY divides the colours of two pixels by their alpha. It rounds the least value that a quotient can stand
// for into y, and the greatest into high.
#define UNWEIGH_ROUGHLY(y, high) \
	VPERMILPS   $0xFF, y, high;         \
	VBLENDPS    $0x88, Y10, high, high; \
	VDIVPS      high, y, y;             \
	VMOVAPS     y, high;                \
	VFMADD213PS Y13, Y11, y;            \
	VFMADD213PS Y13, Y12, high;         \
	VCVTTPS2DQ  y, y;                   \
	VCVTTPS2DQ  high, high

// STORE_BY_ALPHA stores the i-th eight pixels of this turn. They are in doubt if the two roundings differ. Where alpha
// is 0, the quotient 0/0 has become a negative number, and its sign selects the hidden colour.
#define STORE_BY_ALPHA(i, a, b, c, d) \
	UNWEIGH_ROUGHLY(a, Y8);               \
	UNWEIGH_ROUGHLY(b, Y9);               \
	VPACKSSDW b, a, a;                    \
	VPACKSSDW Y9, Y8, Y8;                 \
	UNWEIGH_ROUGHLY(c, Y9);               \
	UNWEIGH_ROUGHLY(d, b);                \
	VPACKSSDW d, c, c;                    \
	VPACKSSDW b, Y9, Y9;                  \
	VPACKUSWB Y9, Y8, Y8;                 \
	VPACKSSWB c, a, b;                    \
	VPACKUSWB c, a, a;                    \
	VPXOR     a, Y8, Y8;                  \
	VPTEST    Y8, Y8;                     \
	SETNE     i(R11);                     \
	VPERMD    a, Y14, a;                  \
	VPERMD    b, Y14, b;                  \
	VPBLENDVB b, (32*i)(DX)(AX*1), a, a;  \
	VMOVDQU   a, (32*i)(DI)(AX*1)

TEXT ·slideByAlphaAVX2(SB), NOSPLIT, $0-64
	THREE_ROWS(n+0(FP), dst+8(FP), sums+16(FP), hidden+24(FP))
	MOVQ         bounds+56(FP), R8
	VBROADCASTSS 0(R8), Y11
	VBROADCASTSS 4(R8), Y12
	SPLAT(0x47800000, X10, Y10) // 1<<16
	SPLAT(0x3F000000, X13, Y13) // ½
	PIXEL_ORDER
	MOVQ         weights+32(FP), R8
	MOVQ         taps+40(FP), R9
	LEAQ         (R8)(R9*4), R9
	MOVQ         doubts+48(FP), R11

loop:
	LEAQ         (SI)(AX*4), R10
	VBROADCASTSS (R8), Y8
	EACH_SUM(FIRST_TAP)
	ADDQ         $16, R10
	LEAQ         4(R8), BX
	ADD_TAPS
	PREFETCHT0   AHEAD(DI)(AX*1)
	STORE_BY_ALPHA(0, Y0, Y1, Y2, Y3)
	STORE_BY_ALPHA(1, Y4, Y5, Y6, Y7)
	ADDQ         $2, R11
	NEXT(64, loop)

// The rows are an odd number, and the last is taken first.
TEXT ·weighOpaqueAVX2(SB), NOSPLIT, $0-48
	THREE_ROWS(n+0(FP), sums+8(FP), pix+16(FP), offsets+24(FP))
	MOVQ         weights+32(FP), R8
	MOVQ         last+40(FP), R9
	MOVQ         (DX)(R9*8), R12
	VPBROADCASTW (R8)(R9*2), Y14
	VPXOR        Y15, Y15, Y15

loop:
	PREFETCHT0 AHEAD(SI)(R12*1)
	VMOVDQU    (SI)(R12*1), Y0
	VPUNPCKHBW Y15, Y0, Y2
	VPUNPCKLBW Y15, Y0, Y0
	VPMULHUW   Y14, Y0, Y4
	VPMULLW    Y14, Y0, Y0
	VPMULHUW   Y14, Y2, Y6
	VPMULLW    Y14, Y2, Y2
	VPUNPCKHWD Y4, Y0, Y1
	VPUNPCKLWD Y4, Y0, Y0
	VPUNPCKHWD Y6, Y2, Y3
	VPUNPCKLWD Y6, Y2, Y2
	MOVQ       R9, BX

pair:
	MOVQ         -16(DX)(BX*8), R10
	MOVQ         -8(DX)(BX*8), R11
	VMOVDQU      (SI)(R10*1), Y4
	VMOVDQU      (SI)(R11*1), Y8
	VPBROADCASTD -4(R8)(BX*2), Y9
	PAIR_BYTES(Y8)
	ADD_PAIRS(Y9)
	SUBQ         $2, BX
	JNZ          pair

	STORE_ROUGHLY(0, 4, Y0, Y1)
	STORE_ROUGHLY(2, 6, Y2, Y3)
	ADDQ $32, SI
	NEXT(32, loop)

// STORE_OPAQUE stores the i-th eight pixels of this turn. They are in doubt if a fraction is less than the limit in Y12.
#define STORE_OPAQUE(i, a, b, c, d) \
	VCVTTPS2DQ a, a;         \
	VCVTTPS2DQ b, b;         \
	VCVTTPS2DQ c, c;         \
	VCVTTPS2DQ d, d;         \
	VPMINUW    a, b, Y8;     \
	VPMINUW    c, d, Y9;     \
	VPMINUW    Y8, Y9, Y9;   \
	VPSUBUSW   Y9, Y12, Y9;  \
	VPTEST     Y9, Y9;       \
	SETNE      i(R11);       \
	VPSRLD     $16, a, a;    \
	VPSRLD     $16, b, b;    \
	VPSRLD     $16, c, c;    \
	VPSRLD     $16, d, d;    \
	VPACKSSDW  b, a, a;      \
	VPACKSSDW  d, c, c;      \
	VPACKUSWB  c, a, a;      \
	VPERMD     a, Y14, a;    \
	VMOVDQU    a, (32*i)(DI)(AX*1)

// The sums have 16 fractional bits. They start as a half plus the most that they can be wrong by.
TEXT ·slideOpaqueAVX2(SB), NOSPLIT, $0-56
	THREE_ROWS(n+0(FP), dst+8(FP), sums+16(FP), weights+24(FP))
	PIXEL_ORDER
	MOVQ         taps+32(FP), R9
	LEAQ         (DX)(R9*4), R9
	MOVQ         doubts+40(FP), R11
	VMOVQ        slack+48(FP), X12
	VPBROADCASTD X12, Y12
	SPLAT(0x8000, X13, Y13)
	VPADDD       Y12, Y13, Y13
	VCVTDQ2PS    Y13, Y13
	VPADDD       Y12, Y12, Y12

loop:
	EACH_SUM(START_SUM)
	LEAQ (SI)(AX*4), R10
	MOVQ DX, BX
	ADD_TAPS
	PREFETCHT0 AHEAD(DI)(AX*1)
	STORE_OPAQUE(0, Y0, Y1, Y2, Y3)
	STORE_OPAQUE(1, Y4, Y5, Y6, Y7)
	ADDQ $2, R11
	NEXT(64, loop)
