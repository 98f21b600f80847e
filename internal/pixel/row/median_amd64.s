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

TEXT ·medianOfNineAVX2(SB), NOSPLIT, $0-40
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

// This finds each median a bit at a time, from the top. It needs no branch on the samples and no memory, so
// it beats a histogram even at the greatest size.
TEXT ·medianAVX2(SB), NOSPLIT, $0-64
	THREE_ROWS(n+0(FP), dst+8(FP), pix+16(FP), pitch+24(FP))
	MOVQ         channels+32(FP), BX
	MOVQ         size+40(FP), R9
	IMULQ        BX, R9 // the bytes of a square's line
	VMOVQ        rank+48(FP), X14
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
	LEAQ    (SI)(AX*1), R8
	ADDQ    R9, R8 // the end of a line
	MOVQ    size+40(FP), R11

batch:
	VPXOR   Y2, Y2, Y2
	VPXOR   Y3, Y3, Y3
	MOVQ    lines+56(FP), R12
	CMPQ    R11, R12
	CMOVQLT R11, R12
	SUBQ    R12, R11

line:
	MOVQ R8, R10
	SUBQ R9, R10

sample:
	COUNT(0(R10), Y0, Y2)
	COUNT(32(R10), Y1, Y3)
	ADDQ BX, R10
	CMPQ R10, R8
	JB   sample

	ADDQ DX, R8
	DECQ R12
	JNZ  line

	CARRY(Y2, Y4, Y5)
	CARRY(Y3, Y6, Y7)
	TESTQ R11, R11
	JNZ   batch

	DECIDE(Y0, Y4, Y5)
	DECIDE(Y1, Y6, Y7)
	VPSRLW $1, Y13, Y13
	DECQ   R13
	JNZ    bit

	VMOVDQU Y0, 0(DI)(AX*1)
	VMOVDQU Y1, 32(DI)(AX*1)
	NEXT(64, loop)
