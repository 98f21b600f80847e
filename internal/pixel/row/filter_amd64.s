//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "vector_amd64.h"

// ADD_ROWS leaves as words in Y0 and Y2 the sums of 32 bytes of the rows at SI plus the offsets at DX, for
// the R9 pairs of weights at R8. It moves SI on.
#define ADD_ROWS(prefetch) \
	START_SUMS;                    \
	XORQ         BX, BX;           \
pair:                              \
	LEAQ         (BX)(BX*1), R11;  \
	MOVQ         0(DX)(R11*8), R10; \
	MOVQ         8(DX)(R11*8), R11; \
	VMOVDQU      (SI)(R10*1), Y4;  \
	VMOVDQU      (SI)(R11*1), Y8;  \
	prefetch;                      \
	VPBROADCASTD (R8)(BX*4), Y9;   \
	PAIR_BYTES(Y8);                \
	ADD_PAIRS(Y9);                 \
	INCQ         BX;               \
	CMPQ         BX, R9;           \
	JB           pair;             \
	END_SUMS;                      \
	ADDQ         $32, SI

// LATER_ROWS asks for the rows that come next.
#define LATER_ROWS \
	PREFETCHT0 AHEAD(SI)(R10*1); \
	PREFETCHT0 AHEAD(SI)(R11*1)

TEXT ·weighAVX2(SB), NOSPLIT, $0-56
	MOVQ  shift+48(FP), AX
	ROUNDING
	THREE_ROWS(n+0(FP), sums+8(FP), pix+16(FP), offsets+24(FP))
	MOVQ  weights+32(FP), R8
	MOVQ  pairs+40(FP), R9
	VPXOR Y15, Y15, Y15

loop:
	ADD_ROWS(LATER_ROWS)
	VPERM2I128 $0x20, Y2, Y0, Y1
	VPERM2I128 $0x31, Y2, Y0, Y3
	VMOVDQU    Y1, 0(DI)(AX*2)
	VMOVDQU    Y3, 32(DI)(AX*2)
	NEXT(32, loop)

TEXT ·stencilAVX2(SB), NOSPLIT, $0-64
	THREE_ROWS(n+0(FP), dst+8(FP), pix+16(FP), offsets+24(FP))
	MOVQ         weights+32(FP), R8
	MOVQ         pairs+40(FP), R9
	VMOVQ        shift+48(FP), X13
	VMOVQ        bias+56(FP), X14
	VPBROADCASTD X13, Y13
	VPBROADCASTD X14, Y14
	VPXOR        Y15, Y15, Y15

loop:
	ADD_ROWS(NOP)
	VPACKUSWB Y2, Y0, Y0
	VMOVDQU   Y0, (DI)(AX*1)
	NEXT(32, loop)

TEXT ·slideAVX2(SB), NOSPLIT, $0-56
	MOVQ shift+48(FP), AX
	ROUNDING
	THREE_ROWS(n+0(FP), dst+8(FP), sums+16(FP), step+24(FP))
	MOVQ weights+32(FP), R8
	MOVQ pairs+40(FP), R9

loop:
	START_SUMS
	XORQ BX, BX
	LEAQ (SI)(AX*2), R10

pair:
	VMOVDQU      0(R10), Y4
	VMOVDQU      32(R10), Y6
	VMOVDQU      0(R10)(DX*2), Y8
	VMOVDQU      32(R10)(DX*2), Y9
	PAIR_WORDS
	VPBROADCASTD (R8)(BX*4), Y9
	ADD_PAIRS(Y9)
	LEAQ         (R10)(DX*4), R10
	INCQ         BX
	CMPQ         BX, R9
	JB           pair

	END_SUMS
	VPACKUSWB Y2, Y0, Y0
	VPERMQ    $0xD8, Y0, Y0
	VMOVDQU   Y0, (DI)(AX*1)
	NEXT(32, loop)

// FIRST_PIXEL finds the byte offset of the first source pixel of the i-th result of this turn.
#define FIRST_PIXEL(i, to) \
	MOVLQSX (4*i)(BX)(AX*4), to; \
	IMULQ   DX, to

// ADD_PIXELS adds two source pixels to the sums of one result, a channel in each 32 bits.
#define ADD_PIXELS(first, weights, sums) \
	VMOVDQU      (SI)(first*1), X4; \
	VPBROADCASTD weights, X5;       \
	VPSHUFB      X11, X4, X4;       \
	VPMADDWD     X5, X4, X4;        \
	VPADDD       X4, sums, sums

TEXT ·resampleAVX2(SB), NOSPLIT, $0-72
	MOVQ    shift+56(FP), AX
	ROUNDING
	MOVQ    shuffles+64(FP), AX
	VMOVDQU 0(AX), X11
	VMOVDQU 16(AX), X12
	MOVQ    dst+8(FP), DI
	MOVQ    channels+24(FP), DX
	SHLQ    $1, DX                // the bytes of a source pixel
	MOVQ    weights+40(FP), R8
	MOVQ    pairs+48(FP), R9
	SHLQ    $2, R9                // the bytes of a result's weights
	LEAQ    (R9)(R9*2), R14
	XORQ    AX, AX

loop:
	START_SUMS
	MOVQ starts+32(FP), BX
	FIRST_PIXEL(0, R10)
	FIRST_PIXEL(1, R11)
	FIRST_PIXEL(2, R12)
	FIRST_PIXEL(3, R13)
	MOVQ sums+16(FP), SI
	MOVQ pairs+48(FP), BX

pair:
	ADD_PIXELS(R10, (R8), X0)
	ADD_PIXELS(R11, (R8)(R9*1), X1)
	ADD_PIXELS(R12, (R8)(R9*2), X2)
	ADD_PIXELS(R13, (R8)(R14*1), X3)
	ADDQ $4, R8
	LEAQ (SI)(DX*2), SI
	DECQ BX
	JNZ  pair

	END_SUMS
	VPACKUSWB X2, X0, X0
	VPSHUFB   X12, X0, X0
	VMOVDQU   X0, (DI)
	LEAQ      (DI)(DX*2), DI
	ADDQ      R14, R8
	MOVQ      n+0(FP), CX
	NEXT(4, loop)

// FOUR_TAPS loads the four sums that the i-th result of this turn weighs, into each quarter of a register.
#define FOUR_TAPS(i, to) \
	MOVLQSX      (4*i)(DX)(AX*4), R10; \
	VPBROADCASTQ (SI)(R10*2), to

// FOUR_RESULTS weighs the sums of four results, from the i-th on. Each is left as two halves of 32 bits.
#define FOUR_RESULTS(i, to) \
	FOUR_TAPS(i, to);            \
	FOUR_TAPS((i+1), Y4);        \
	FOUR_TAPS((i+2), Y5);        \
	FOUR_TAPS((i+3), Y6);        \
	VPBLENDD $0x0C, Y4, to, to;  \
	VPBLENDD $0xC0, Y6, Y5, Y5;  \
	VPBLENDD $0xF0, Y5, to, to;  \
	VPMADDWD (8*i)(R8)(AX*8), to, to

// resampleFourAVX2 is for one channel and four weights, as when a plane shrinks to a third.
TEXT ·resampleFourAVX2(SB), NOSPLIT, $0-48
	MOVQ shift+40(FP), AX
	ROUNDING
	THREE_ROWS(n+0(FP), dst+8(FP), sums+16(FP), starts+24(FP))
	MOVQ weights+32(FP), R8

loop:
	FOUR_RESULTS(0, Y0)
	FOUR_RESULTS(4, Y1)
	VPHADDD      Y1, Y0, Y0
	VPERMQ       $0xD8, Y0, Y0
	VPADDD       Y14, Y0, Y0
	VPSRAVD      Y13, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPACKSSDW    X1, X0, X0
	VPACKUSWB    X0, X0, X0
	VMOVQ        X0, (DI)(AX*1)
	NEXT(8, loop)

// DIFFERENCE subtracts 16 bytes from 16 others, as words.
#define DIFFERENCE(plus, minus, to) \
	VPMOVZXBW plus, to;  \
	VPMOVZXBW minus, Y4; \
	VPSUBW    Y4, to, to

TEXT ·sobelAVX2(SB), NOSPLIT, $0-40
	THREE_ROWS(n+0(FP), dst+8(FP), above+16(FP), here+24(FP))
	MOVQ below+32(FP), BX

loop:
	DIFFERENCE(2(BX)(AX*1), 0(SI)(AX*1), Y0)
	DIFFERENCE(2(SI)(AX*1), 0(BX)(AX*1), Y1)
	DIFFERENCE(2(DX)(AX*1), 0(DX)(AX*1), Y2)
	DIFFERENCE(1(BX)(AX*1), 1(SI)(AX*1), Y3)
	VPADDW       Y2, Y2, Y2
	VPADDW       Y3, Y3, Y3
	VPADDW       Y0, Y2, Y2
	VPADDW       Y0, Y3, Y3
	VPADDW       Y1, Y2, Y2
	VPSUBW       Y1, Y3, Y3
	VPABSW       Y2, Y2
	VPABSW       Y3, Y3
	VPADDW       Y3, Y2, Y2
	VEXTRACTI128 $1, Y2, X3
	VPACKUSWB    X3, X2, X2
	VMOVDQU      X2, (DI)(AX*1)
	NEXT(16, loop)

// PICK reduces the row at R8 and the R9 rows at SI plus the offsets at DX.
#define PICK(op) \
	MOVQ       -8(DX)(R9*8), R11;    \
loop:                                \
	VMOVDQU    0(R8)(AX*1), Y0;      \
	VMOVDQU    32(R8)(AX*1), Y1;     \
	VMOVDQU    64(R8)(AX*1), Y2;     \
	VMOVDQU    96(R8)(AX*1), Y3;     \
	PREFETCHT0 AHEAD(SI)(R11*1);     \
	PREFETCHT0 (AHEAD+64)(SI)(R11*1); \
	MOVQ       R9, BX;               \
row:                             \
	MOVQ       -8(DX)(BX*8), R10; \
	op         0(SI)(R10*1), Y0, Y0;  \
	op         32(SI)(R10*1), Y1, Y1; \
	op         64(SI)(R10*1), Y2, Y2; \
	op         96(SI)(R10*1), Y3, Y3; \
	DECQ       BX;               \
	JNZ        row;              \
	VMOVDQU    Y0, 0(DI)(AX*1);  \
	VMOVDQU    Y1, 32(DI)(AX*1); \
	VMOVDQU    Y2, 64(DI)(AX*1); \
	VMOVDQU    Y3, 96(DI)(AX*1); \
	PREFETCHT0 AHEAD(DI)(AX*1);  \
	PREFETCHT0 (AHEAD+64)(DI)(AX*1); \
	ADDQ       $128, SI;         \
	NEXT(128, loop)

TEXT ·leastAVX2(SB), NOSPLIT, $0-48
	THREE_ROWS(n+0(FP), dst+8(FP), pix+24(FP), offsets+32(FP))
	MOVQ first+16(FP), R8
	MOVQ rows+40(FP), R9
	PICK(VPMINUB)

TEXT ·greatestAVX2(SB), NOSPLIT, $0-48
	THREE_ROWS(n+0(FP), dst+8(FP), pix+24(FP), offsets+32(FP))
	MOVQ first+16(FP), R8
	MOVQ rows+40(FP), R9
	PICK(VPMAXUB)

// ADD_DETAIL sharpens half of the bytes in Y0, whose blur is in Y1, as words. The multiplication rounds at 15 bits.
#define ADD_DETAIL(unpack, to) \
	unpack    Y15, Y0, to;                     \
	unpack    Y15, Y1, Y4;                     \
	VPSUBW    Y4, to, Y4;                      \
	VPABSW    Y4, Y5;                          \
	VPCMPGTW  Y14, Y5, Y5;                     \
	VPAND     Y5, Y4, Y4;                      \
	VPSLLW    $(15-const_AmountBits), Y4, Y4;  \
	VPMULHRSW Y13, Y4, Y4;                     \
	VPADDW    Y4, to, to

TEXT ·unsharpAVX2(SB), NOSPLIT, $0-40
	THREE_ROWS(n+0(FP), blurred+8(FP), src+16(FP), amount+24(FP))
	VMOVQ        DX, X13
	VMOVQ        threshold+32(FP), X14
	VPBROADCASTW X13, Y13
	VPBROADCASTW X14, Y14
	VPXOR        Y15, Y15, Y15

loop:
	VMOVDQU   (SI)(AX*1), Y0
	VMOVDQU   (DI)(AX*1), Y1
	ADD_DETAIL(VPUNPCKLBW, Y2)
	ADD_DETAIL(VPUNPCKHBW, Y3)
	VPACKUSWB Y3, Y2, Y2
	VMOVDQU   Y2, (DI)(AX*1)
	NEXT(32, loop)

TEXT ·followAVX2(SB), NOSPLIT, $0-48
	THREE_ROWS(n+0(FP), mask+8(FP), src+16(FP), background+24(FP))
	MOVL         limit+32(FP), BX
	VMOVD        BX, X13
	VPBROADCASTD X13, Y13
	MOVL         rate+36(FP), BX
	VMOVD        BX, X14
	VPBROADCASTD X14, Y14
	VPCMPEQD     Y15, Y15, Y15
	VPSRLQ       $63, Y15, Y15
	VPSLLQ       $(const_RateBits-1), Y15, Y15
	XORQ         R8, R8

loop:
	VPMOVZXBD (SI)(AX*1), Y0
	VMOVDQU   (DX)(AX*4), Y1
	VPSLLD    $const_LevelBits, Y0, Y0
	VPSUBD    Y1, Y0, Y0

	// Products take 64 bits, so even and odd pixels go apart.
	VPSRLQ   $32, Y0, Y3
	VPMULDQ  Y14, Y0, Y2
	VPMULDQ  Y14, Y3, Y3
	VPADDQ   Y15, Y2, Y2
	VPADDQ   Y15, Y3, Y3
	VPSRLQ   $const_RateBits, Y2, Y2
	VPSLLQ   $(32-const_RateBits), Y3, Y3
	VPBLENDD $0xAA, Y3, Y2, Y2
	VPADDD   Y2, Y1, Y1
	VMOVDQU  Y1, (DX)(AX*4)

	VPABSD       Y0, Y0
	VPCMPGTD     Y13, Y0, Y0
	VMOVMSKPS    Y0, BX
	POPCNTL      BX, BX
	ADDQ         BX, R8
	MOVQ         R8, ret+40(FP)
	VEXTRACTI128 $1, Y0, X1
	VPACKSSDW    X1, X0, X0
	VPACKSSWB    X0, X0, X0
	VMOVQ        X0, (DI)(AX*1)
	NEXT(8, loop)
