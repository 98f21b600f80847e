//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "vector_amd64.h"

// In warpAVX2, DX is the sweep, and i is 0 for x and 1 for y.

// WITH applies an operation to Y5 and a float of the sweep.
#define WITH(operation, field) \
	VBROADCASTSD (field)(DX), Y6; \
	operation    Y6, Y5, Y5

// DOT leaves in Y5 the products of row i of the matrix with the four pixels whose columns are in Y10.
#define DOT(i) \
	VMOVAPD Y10, Y5;               \
	WITH(VMULPD, sweep_steps+8*i); \
	WITH(VADDPD, sweep_starts+8*i)

// FIX is Warp.fix, before the shift. Where it is given NaN, VMAXPD takes the sweep's value.
#define FIX(i, to) \
	DOT(i);                       \
	VMULPD      Y4, Y5, Y5;       \
	WITH(VMAXPD, sweep_least);    \
	WITH(VMINPD, sweep_most+8*i); \
	WITH(VMULPD, sweep_scale);    \
	WITH(VADDPD, sweep_bias);     \
	VCVTTPD2DQY Y5, to

// LOCATE finds the positions of the next four pixels.
#define LOCATE(x, y) \
	DOT(2);                          \
	VBROADCASTSD sweep_one(DX), Y4;  \
	VDIVPD       Y5, Y4, Y4;         \
	FIX(0, x);                       \
	FIX(1, y);                       \
	VBROADCASTSD sweep_four(DX), Y4; \
	VADDPD       Y4, Y10, Y10

// SPLIT joins two halves of positions, and leaves their fractions in place and the pixels before them in before.
#define SPLIT(low, high, before) \
	VINSERTI128  $1, high, low, low;           \
	VPBROADCASTD sweep_shift(DX), Y4;          \
	VPSLLVD      Y4, low, low;                 \
	VPSRLD       $const_warpBits, low, before; \
	VPADDD       Y14, before, before;          \
	VPADDD       Y14, before, before;          \
	VPAND        Y13, low, low

// UP_TO leaves marked in Y7 only the pixels whose values are from 0 to a field of the sweep.
#define UP_TO(values, field) \
	VPBROADCASTD (field)(DX), Y4; \
	VPMINUD      values, Y4, Y4;  \
	VPCMPEQD     values, Y4, Y4;  \
	VPAND        Y4, Y7, Y7

// FETCH loads 8 bytes from above and 8 from below the i-th position, and the same for the one 4 later.
#define FETCH(i, x, y) \
	MOVL        (4*i)(SP), R8;       \
	MOVL        (4*i+16)(SP), R9;    \
	VMOVQ       (SI)(R8*1), x;       \
	VMOVQ       (SI)(R9*1), X4;      \
	VMOVHPS     (BX)(R8*1), x, x;    \
	VMOVHPS     (BX)(R9*1), X4, X4;  \
	VINSERTI128 $1, X4, y, y

// BETWEEN interpolates what FETCH loaded, a channel in each 32 bits, with one fractional bit.
#define BETWEEN(i, y) \
	VPSHUFB  Y11, y, Y4;              \
	VPSHUFB  Y12, y, y;               \
	VPSHUFD  $(0x55*i), Y8, Y5;       \
	VPSHUFD  $(0x55*i), Y9, Y6;       \
	VPMADDWD Y5, Y4, Y4;              \
	VPMADDWD Y5, y, y;                \
	VPSUBD   Y4, y, y;                \
	VPMULLD  Y6, y, y;                \
	VPSLLD   $const_warpBits, Y4, Y4; \
	VPADDD   Y4, y, y;                \
	VPSRLD   $(2*const_warpBits-1), y, y

// ALPHAS tests the alphas in Y0 to Y3, once an operation has folded them together.
#define ALPHAS(fold) \
	fold         Y1, Y0, Y4;           \
	fold         Y3, Y2, Y5;           \
	fold         Y5, Y4, Y4;           \
	VPBROADCASTD sweep_alphas(DX), Y5; \
	VPTEST       Y5, Y4

TEXT ·warpAVX2(SB), NOSPLIT, $32-40
	THREE_ROWS(n+0(FP), dst+8(FP), src+16(FP), s+24(FP))
	MOVL           (sweep_bytes+0)(DX), R10
	MOVL           (sweep_bytes+4)(DX), BX
	ADDQ           SI, BX
	VMOVUPD        sweep_columns(DX), Y10
	VBROADCASTI128 sweep_above(DX), Y11
	VBROADCASTI128 sweep_below(DX), Y12
	VPCMPEQD       Y14, Y14, Y14
	VPSRLD         $(32-const_warpBits), Y14, Y13
	VPXOR          Y15, Y15, Y15

loop:
	LOCATE(X8, X9)
	LOCATE(X2, X3)
	SPLIT(Y8, X2, Y0)
	SPLIT(Y9, X3, Y1)
	VPBROADCASTD (sweep_bytes+0)(DX), Y2
	VPBROADCASTD (sweep_bytes+4)(DX), Y3
	VPMULLD      Y0, Y2, Y2
	VPMULLD      Y1, Y3, Y3
	VPADDD       Y3, Y2, Y2
	VMOVDQA      Y14, Y7
	UP_TO(Y0, sweep_inner+0)
	UP_TO(Y1, sweep_inner+4)
	UP_TO(Y2, sweep_last)
	VPTEST       Y14, Y7
	JCC          outside

	VMOVDQU Y2, (SP)
	FETCH(0, X0, Y0)
	FETCH(1, X1, Y1)
	FETCH(2, X2, Y2)
	FETCH(3, X3, Y3)
	ALPHAS(VPAND)
	JCS     blend
	ALPHAS(VPOR)
	JNE     done

	// Where nothing is visible, the result is the first of the four pixels.
	VPXOR Y8, Y8, Y8
	VPXOR Y9, Y9, Y9

blend:
	// Y8 becomes the pairs of words (one - fx, fx).
	VPXOR     Y13, Y8, Y4
	VPSUBD    Y14, Y4, Y4
	VPSLLD    $16, Y8, Y8
	VPOR      Y4, Y8, Y8
	BETWEEN(0, Y0)
	BETWEEN(1, Y1)
	BETWEEN(2, Y2)
	BETWEEN(3, Y3)
	VPACKUSDW Y1, Y0, Y0
	VPACKUSDW Y3, Y2, Y2
	VPAVGW    Y15, Y0, Y0
	VPAVGW    Y15, Y2, Y2
	VPACKUSWB Y2, Y0, Y0

store:
	VBROADCASTI128 sweep_pack(DX), Y4
	VPSHUFB        Y4, Y0, Y0
	VMOVDQU        X0, (DI)
	VEXTRACTI128   $1, Y0, (DI)(R10*4)
	LEAQ           (DI)(R10*8), DI
	ADDQ           $8, AX
	CMPQ           AX, CX
	JB             loop

done:
	MOVQ AX, ret+32(FP)
	VZEROUPPER
	RET

outside:
	// A position sees the picture if the pixel after it is from 0 to the size, both ways.
	VPSUBD         Y14, Y0, Y0
	VPSUBD         Y14, Y1, Y1
	VMOVDQA        Y14, Y7
	UP_TO(Y0, sweep_outer+0)
	UP_TO(Y1, sweep_outer+4)
	VPTEST         Y7, Y7
	JNE            done
	VBROADCASTI128 sweep_fill(DX), Y0
	JMP            store
