//go:build !purego

#include "textflag.h"
#include "vector_amd64.h"

// ORDER leaves the lesser bytes in low and the greater in high.
#define ORDER(low, high) \
	VPMINUB high, low, Y15;  \
	VPMAXUB high, low, high; \
	VMOVDQA Y15, low

// MIDDLE leaves the middle one of three in b.
#define MIDDLE(a, b, c) \
	ORDER(a, b);     \
	VPMINUB c, b, b; \
	VPMAXUB a, b, b

// SORT_COLUMN loads and sorts the column at R8, and moves R8 to the next.
#define SORT_COLUMN(low, mid, high) \
	VMOVDQU (R8), low;        \
	VMOVDQU (R8)(DX*1), mid;  \
	VMOVDQU (R8)(DX*2), high; \
	ORDER(low, mid);          \
	ORDER(mid, high);         \
	ORDER(low, mid);          \
	ADDQ    BX, R8

TEXT ·medianOf9AVX2(SB), NOSPLIT, $0-40
	THREE_ROWS(n+0(FP), dst+8(FP), pix+16(FP), pitch+24(FP))
	MOVQ channels+32(FP), BX

loop:
	LEAQ    (SI)(AX*1), R8
	SORT_COLUMN(Y0, Y1, Y2)
	SORT_COLUMN(Y3, Y4, Y5)
	SORT_COLUMN(Y6, Y7, Y8)
	VPMAXUB Y3, Y0, Y0
	VPMAXUB Y6, Y0, Y0
	MIDDLE(Y1, Y4, Y7)
	VPMINUB Y5, Y2, Y2
	VPMINUB Y8, Y2, Y2
	MIDDLE(Y0, Y4, Y2)
	VMOVDQU Y4, (DI)(AX*1)
	NEXT(32, loop)

// SIFT_TO_n moves the least of Y0 to Yn into Y0, and the greatest into Y1.
#define SIFT(y) ORDER(Y0, y); ORDER(y, Y1)
#define SIFT_TO_2 ORDER(Y0, Y1); SIFT(Y2)
#define SIFT_TO_3 SIFT_TO_2; SIFT(Y3)
#define SIFT_TO_4 SIFT_TO_3; SIFT(Y4)
#define SIFT_TO_5 SIFT_TO_4; SIFT(Y5)
#define SIFT_TO_6 SIFT_TO_5; SIFT(Y6)
#define SIFT_TO_7 SIFT_TO_6; SIFT(Y7)
#define SIFT_TO_8 SIFT_TO_7; SIFT(Y8)
#define SIFT_TO_9 SIFT_TO_8; SIFT(Y9)
#define SIFT_TO_10 SIFT_TO_9; SIFT(Y10)
#define SIFT_TO_11 SIFT_TO_10; SIFT(Y11)
#define SIFT_TO_12 SIFT_TO_11; SIFT(Y12)
#define SIFT_TO_13 SIFT_TO_12; SIFT(Y13)

// TAKE drops those two for another sample and the last register.
#define TAKE(sample, last) \
	VMOVDQU sample, Y0; \
	VMOVDQA last, Y1

#define LOAD_LINE(a, b, c, d, e) \
	VMOVDQU (R8), a;       \
	VMOVDQU (R8)(BX*1), b; \
	VMOVDQU (R8)(BX*2), c; \
	VMOVDQU (R8)(R9*1), d; \
	VMOVDQU (R8)(BX*4), e

// Of two more than half of the samples, neither the least nor the greatest is the median. So this drops those
// two and takes in the next sample until one is left, and the registers are enough.
TEXT ·medianOf25AVX2(SB), NOSPLIT, $0-40
	THREE_ROWS(n+0(FP), dst+8(FP), pix+16(FP), pitch+24(FP))
	MOVQ channels+32(FP), BX
	LEAQ (BX)(BX*2), R9

loop:
	LEAQ    (SI)(AX*1), R8
	LOAD_LINE(Y0, Y1, Y2, Y3, Y4)
	ADDQ    DX, R8
	LOAD_LINE(Y5, Y6, Y7, Y8, Y9)
	ADDQ    DX, R8
	LOAD_LINE(Y10, Y11, Y12, Y13, Y14)
	SIFT_TO_13; TAKE(Y14, Y13)
	ADDQ    DX, R8
	SIFT_TO_12; TAKE((R8), Y12)
	SIFT_TO_11; TAKE((R8)(BX*1), Y11)
	SIFT_TO_10; TAKE((R8)(BX*2), Y10)
	SIFT_TO_9; TAKE((R8)(R9*1), Y9)
	SIFT_TO_8; TAKE((R8)(BX*4), Y8)
	ADDQ    DX, R8
	SIFT_TO_7; TAKE((R8), Y7)
	SIFT_TO_6; TAKE((R8)(BX*1), Y6)
	SIFT_TO_5; TAKE((R8)(BX*2), Y5)
	SIFT_TO_4; TAKE((R8)(R9*1), Y4)
	SIFT_TO_3; TAKE((R8)(BX*4), Y3)
	SIFT_TO_2
	VMOVDQU Y2, (DI)(AX*1)
	NEXT(32, loop)

// COUNT counts the samples that reach their trial value.
#define COUNT(samples, trial, count) \
	VPMINUB  samples, trial, Y12; \
	VPCMPEQB trial, Y12, Y12;     \
	VPSUBB   Y12, count, count

// CARRY takes counts, before they overflow their bytes, off the words that say how many more are allowed.
#define CARRY(count, low, high) \
	VPUNPCKLBW Y15, count, Y12;   \
	VPUNPCKHBW Y15, count, count; \
	VPSUBW     Y12, low, low;     \
	VPSUBW     count, high, high

// DECIDE takes the bit in Y13 out of the trial values again, unless more than half of the samples reach them.
#define DECIDE(trial, low, high) \
	VPACKSSWB high, low, low; \
	VPCMPGTB  low, Y15, low;  \
	VPANDN    Y13, low, low;  \
	VPXOR     low, trial, trial

// This finds each median a bit at a time, from the top. It needs no branch on the samples and no memory.
TEXT ·medianAVX2(SB), NOSPLIT, $0-40
	THREE_ROWS(n+0(FP), dst+8(FP), pix+16(FP), offsets+24(FP))
	MOVQ         samples+32(FP), R9
	VMOVQ        R9, X14
	VPSRLW       $1, X14, X14
	VPBROADCASTW X14, Y14
	VPXOR        Y15, Y15, Y15

loop:
	VPXOR Y0, Y0, Y0
	VPXOR Y1, Y1, Y1
	SPLAT(0x80808080, X13, Y13)
	MOVQ  $8, R13

bit:
	VPOR    Y13, Y0, Y0
	VPOR    Y13, Y1, Y1
	VMOVDQA Y14, Y4
	VMOVDQA Y14, Y5
	VMOVDQA Y14, Y6
	VMOVDQA Y14, Y7
	XORQ    BX, BX

batch:
	VPXOR   Y2, Y2, Y2
	VPXOR   Y3, Y3, Y3
	LEAQ    255(BX), R12
	CMPQ    R9, R12
	CMOVQLT R9, R12
	PCALIGN $64

sample:
	MOVL (DX)(BX*4), R10
	COUNT(0(SI)(R10*1), Y0, Y2)
	COUNT(32(SI)(R10*1), Y1, Y3)
	INCQ BX
	CMPQ BX, R12
	JB   sample

	CARRY(Y2, Y4, Y5)
	CARRY(Y3, Y6, Y7)
	CMPQ BX, R9
	JB   batch

	DECIDE(Y0, Y4, Y5)
	DECIDE(Y1, Y6, Y7)
	VPSRLW $1, Y13, Y13
	DECQ   R13
	JNZ    bit

	VMOVDQU Y0, 0(DI)(AX*1)
	VMOVDQU Y1, 32(DI)(AX*1)
	ADDQ    $64, SI
	NEXT(64, loop)
