//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "vector_amd64.h"

TEXT ·mixAVX2(SB), NOSPLIT, $0-48
	THREE_ROWS(n+0(FP), dst+8(FP), a+16(FP), b+24(FP))
	MOVQ         c+32(FP), BX
	MOVQ         blend+40(FP), R8
	VPBROADCASTW (Blend_Weights+0)(R8), Y11
	VPBROADCASTW (Blend_Weights+4)(R8), Y12
	VPUNPCKLWD   Y12, Y11, Y11
	VPBROADCASTW (Blend_Weights+8)(R8), Y12
	VPBROADCASTD Blend_Shift(R8), Y13
	VPBROADCASTD Blend_Bias(R8), Y14
	VPXOR        Y15, Y15, Y15

loop:
	START_SUMS
	VMOVDQU   (SI)(AX*1), Y4
	VMOVDQU   (DX)(AX*1), Y8
	PAIR_BYTES(Y8)
	ADD_PAIRS(Y11)
	VMOVDQU   (BX)(AX*1), Y4
	PAIR_BYTES(Y15)
	ADD_PAIRS(Y12)
	END_SUMS
	VPACKUSWB Y2, Y0, Y0
	VMOVDQU   Y0, (DI)(AX*1)
	NEXT(32, loop)

// NINE_SHUFFLES loads them from R8 into Y7 to Y15.
#define NINE_SHUFFLES \
	VBROADCASTI128 0(R8), Y7;    \
	VBROADCASTI128 16(R8), Y8;   \
	VBROADCASTI128 32(R8), Y9;   \
	VBROADCASTI128 48(R8), Y10;  \
	VBROADCASTI128 64(R8), Y11;  \
	VBROADCASTI128 80(R8), Y12;  \
	VBROADCASTI128 96(R8), Y13;  \
	VBROADCASTI128 112(R8), Y14; \
	VBROADCASTI128 128(R8), Y15

// PICK gathers bytes from Y0, Y1 and Y2 into Y3.
#define PICK(from0, from1, from2) \
	VPSHUFB from0, Y0, Y3; \
	VPSHUFB from1, Y1, Y4; \
	VPSHUFB from2, Y2, Y5; \
	VPOR    Y4, Y3, Y3;    \
	VPOR    Y5, Y3, Y3

TEXT ·split3AVX2(SB), NOSPLIT, $0-48
	THREE_ROWS(n+0(FP), a+8(FP), b+16(FP), c+24(FP))
	MOVQ packed+32(FP), BX
	MOVQ shuffles+40(FP), R8
	NINE_SHUFFLES

loop:
	// Shuffles stay within a half, so each half gets 16 whole pixels.
	VMOVDQU     0(BX), X0
	VMOVDQU     16(BX), X1
	VMOVDQU     32(BX), X2
	VINSERTI128 $1, 48(BX), Y0, Y0
	VINSERTI128 $1, 64(BX), Y1, Y1
	VINSERTI128 $1, 80(BX), Y2, Y2
	PICK(Y7, Y8, Y9)
	VMOVDQU     Y3, (DI)(AX*1)
	PICK(Y10, Y11, Y12)
	VMOVDQU     Y3, (SI)(AX*1)
	PICK(Y13, Y14, Y15)
	VMOVDQU     Y3, (DX)(AX*1)
	ADDQ        $96, BX
	NEXT(32, loop)

TEXT ·merge3AVX2(SB), NOSPLIT, $0-48
	THREE_ROWS(n+0(FP), a+8(FP), b+16(FP), c+24(FP))
	MOVQ packed+32(FP), BX
	MOVQ shuffles+40(FP), R8
	NINE_SHUFFLES

loop:
	VMOVDQU      (DI)(AX*1), Y0
	VMOVDQU      (SI)(AX*1), Y1
	VMOVDQU      (DX)(AX*1), Y2
	PICK(Y7, Y8, Y9)
	VMOVDQU      X3, 0(BX)
	VEXTRACTI128 $1, Y3, 48(BX)
	PICK(Y10, Y11, Y12)
	VMOVDQU      X3, 16(BX)
	VEXTRACTI128 $1, Y3, 64(BX)
	PICK(Y13, Y14, Y15)
	VMOVDQU      X3, 32(BX)
	VEXTRACTI128 $1, Y3, 80(BX)
	ADDQ         $96, BX
	NEXT(32, loop)

// STORE_BYTES stores the words of two registers, in order, as 32 clamped bytes.
#define STORE_BYTES(low, high, to) \
	VPACKUSWB high, low, low;  \
	VPERMQ    $0xD8, low, low; \
	VMOVDQU   low, to

TEXT ·split2AVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), a+8(FP), b+16(FP), src+24(FP))
	VPCMPEQW Y15, Y15, Y15
	VPSRLW   $8, Y15, Y15

loop:
	VMOVDQU 0(DX)(AX*2), Y0
	VMOVDQU 32(DX)(AX*2), Y1
	VPSRLW  $8, Y0, Y2
	VPSRLW  $8, Y1, Y3
	VPAND   Y15, Y0, Y0
	VPAND   Y15, Y1, Y1
	STORE_BYTES(Y0, Y1, (DI)(AX*1))
	STORE_BYTES(Y2, Y3, (SI)(AX*1))
	NEXT(32, loop)

TEXT ·merge2AVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), dst+8(FP), a+16(FP), b+24(FP))

loop:
	VPERMQ     $0xD8, (SI)(AX*1), Y0
	VPERMQ     $0xD8, (DX)(AX*1), Y1
	VPUNPCKLBW Y1, Y0, Y2
	VPUNPCKHBW Y1, Y0, Y3
	VMOVDQU    Y2, 0(DI)(AX*2)
	VMOVDQU    Y3, 32(DI)(AX*2)
	NEXT(32, loop)

// MEANS averages the 16 blocks at an offset. Y14 holds bytes of 1 and Y15 words of 2.
#define MEANS(offset, to) \
	VMOVDQU    offset(SI)(AX*2), to; \
	VMOVDQU    offset(DX)(AX*2), Y2; \
	VPMADDUBSW Y14, to, to;          \
	VPMADDUBSW Y14, Y2, Y2;          \
	VPADDW     Y2, to, to;           \
	VPADDW     Y15, to, to;          \
	VPSRLW     $2, to, to

TEXT ·halveAVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), dst+8(FP), a+16(FP), b+24(FP))
	VPCMPEQB   Y14, Y14, Y14
	VPABSB     Y14, Y14
	VPMADDUBSW Y14, Y14, Y15

loop:
	MEANS(0, Y0)
	MEANS(32, Y1)
	STORE_BYTES(Y0, Y1, (DI)(AX*1))
	NEXT(32, loop)

// MEAN2 leaves the mean of two rows in mean, and in the low bit of odd whether that was rounded up.
#define MEAN2(a, b, mean, odd) \
	VMOVDQU a, odd;       \
	VPAVGB  b, odd, mean; \
	VPXOR   b, odd, odd

// MEAN4 makes the mean of four from two results of MEAN2, taking back what rounding twice added.
#define MEAN4(mean0, odd0, mean1, odd1, to) \
	VPOR   odd0, odd1, odd0;   \
	VPXOR  mean0, mean1, odd1; \
	VPAND  odd1, odd0, odd0;   \
	VPAND  Y14, odd0, odd0;    \
	VPAVGB mean0, mean1, to;   \
	VPSUBB odd0, to, to

TEXT ·demosaicAVX2(SB), NOSPLIT, $0-64
	SPLAT(0x01010101, X14, Y14)
	THREE_ROWS(n+0(FP), own+8(FP), green+16(FP), other+24(FP))
	MOVQ         above+32(FP), R8
	MOVQ         here+40(FP), R9
	MOVQ         below+48(FP), R10
	VMOVQ        columns+56(FP), X15
	VPBROADCASTW X15, Y15

loop:
	MEAN2(0(R8)(AX*1), 2(R8)(AX*1), Y0, Y1)
	MEAN2(0(R10)(AX*1), 2(R10)(AX*1), Y2, Y3)
	MEAN4(Y0, Y1, Y2, Y3, Y4)
	MEAN2(0(R9)(AX*1), 2(R9)(AX*1), Y0, Y1)
	MEAN2(1(R8)(AX*1), 1(R10)(AX*1), Y2, Y3)
	MEAN4(Y0, Y1, Y2, Y3, Y5)
	VMOVDQU   1(R9)(AX*1), Y6
	VPBLENDVB Y15, Y6, Y0, Y0
	VPBLENDVB Y15, Y5, Y6, Y6
	VPBLENDVB Y15, Y4, Y2, Y2
	VMOVDQU   Y0, (DI)(AX*1)
	VMOVDQU   Y6, (SI)(AX*1)
	VMOVDQU   Y2, (DX)(AX*1)
	NEXT(32, loop)
