//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "vector_amd64.h"

// ORDER leaves the greater bytes in high, and the lesser in a spare register. That takes the place of low, which
// becomes the next spare one.
#define ORDER(low, high, spare) \
	VPMINUB high, low, spare; \
	VPMAXUB high, low, high

// MIDDLE leaves the middle one of three in b.
#define MIDDLE(a, b, c) \
	VPMINUB a, b, Y15; \
	VPMAXUB a, b, b;   \
	VPMINUB c, b, b;   \
	VPMAXUB Y15, b, b

// SORT_3 leaves three registers in order.
#define SORT_3(low, mid, high) \
	VPMINUB low, mid, Y15;  \
	VPMAXUB low, mid, mid;  \
	VPMINUB high, Y15, low; \
	VPMAXUB high, Y15, Y15; \
	VPMAXUB Y15, mid, high; \
	VPMINUB Y15, mid, mid

// LINE loads the address of line i of the square at SI, whose offsets are at DX.
#define LINE(i, to) \
	MOVQ (8*i)(DX), to; \
	ADDQ SI, to

// The next two are ways to load samples. LOAD_VISIBLE takes the centres in Y13 for transparent pixels, and needs
// zeros in Y14.
#define LOAD(from, to) VMOVDQU from, to
#define LOAD_VISIBLE(from, to) \
	VMOVDQU   from, to;     \
	VPCMPEQB  Y14, to, Y15; \
	VBLENDVPS Y15, Y13, to, to

// SORT_COLUMN loads and sorts the column that is at bytes into the lines at R10 to R12.
#define SORT_COLUMN(load, at, low, mid, high) \
	load((R10)(at*1), low);  \
	load((R11)(at*1), mid);  \
	load((R12)(at*1), high); \
	SORT_3(low, mid, high)

// MEDIAN_OF_9 stores the medians of the squares whose columns are at AX, R8 and R9.
#define MEDIAN_OF_9(load) \
	SORT_COLUMN(load, AX, Y0, Y1, Y2); \
	SORT_COLUMN(load, R8, Y3, Y4, Y5); \
	SORT_COLUMN(load, R9, Y6, Y7, Y8); \
	VPMAXUB    Y3, Y0, Y0;             \
	VPMAXUB    Y6, Y0, Y0;             \
	MIDDLE(Y1, Y4, Y7);                \
	VPMINUB    Y5, Y2, Y2;             \
	VPMINUB    Y8, Y2, Y2;             \
	MIDDLE(Y0, Y4, Y2);                \
	VMOVDQU    Y4, (DI)(AX*1);         \
	PREFETCHT0 AHEAD(R12)(AX*1);       \
	PREFETCHT0 AHEAD(DI)(AX*1)

TEXT ·medianOf9AVX2(SB), NOSPLIT, $0-40
	THREE_ROWS(n+0(FP), dst+8(FP), pix+16(FP), lines+24(FP))
	MOVQ step+32(FP), BX
	LINE(0, R10); LINE(1, R11); LINE(2, R12)

loop:
	LEAQ (AX)(BX*1), R8
	LEAQ (AX)(BX*2), R9
	MEDIAN_OF_9(LOAD)
	NEXT(32, loop)

TEXT ·visibleMedianOf9AVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), dst+8(FP), pix+16(FP), lines+24(FP))
	LINE(0, R10); LINE(1, R11); LINE(2, R12)
	VPXOR Y14, Y14, Y14

loop:
	LEAQ    4(AX), R8
	LEAQ    8(AX), R9
	VMOVDQU (R11)(R8*1), Y13
	MEDIAN_OF_9(LOAD_VISIBLE)
	NEXT(32, loop)

// RANK is the place in sorted line i that belongs to the position in AX.
#define RANK(i, base) ((i)*const_sortedPitch)(base)(AX*1)

#define STORE_5(i, a, b, c, d, e) \
	VMOVDQU a, RANK(i, DI);   \
	VMOVDQU b, RANK(i+1, DI); \
	VMOVDQU c, RANK(i+2, DI); \
	VMOVDQU d, RANK(i+3, DI); \
	VMOVDQU e, RANK(i+4, DI)

// SORT_5 loads, sorts and stores the columns at AX in the lines at R9 to R13.
#define SORT_5(load) \
	load((R9)(AX*1), Y0); load((R10)(AX*1), Y1); load((R11)(AX*1), Y2);         \
	load((R12)(AX*1), Y3); load((R13)(AX*1), Y4);                               \
	PREFETCHT0 AHEAD(R13)(AX*1);                                                \
	ORDER(Y0, Y3, Y5); ORDER(Y1, Y4, Y0); ORDER(Y5, Y2, Y1); ORDER(Y0, Y3, Y5); \
	ORDER(Y1, Y5, Y0); ORDER(Y2, Y4, Y1); ORDER(Y5, Y1, Y2); ORDER(Y3, Y4, Y5); \
	ORDER(Y1, Y5, Y3);                                                          \
	STORE_5(0, Y0, Y2, Y3, Y5, Y4)

TEXT ·sortColumnsAVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), sorted+8(FP), pix+16(FP), lines+24(FP))
	LINE(0, R9); LINE(1, R10); LINE(2, R11); LINE(3, R12); LINE(4, R13)

loop:
	SORT_5(LOAD)
	NEXT(32, loop)

TEXT ·sortVisibleColumnsAVX2(SB), NOSPLIT, $0-40
	THREE_ROWS(n+0(FP), sorted+8(FP), pix+16(FP), lines+24(FP))
	LINE(0, R9); LINE(1, R10); LINE(2, R11); LINE(3, R12); LINE(4, R13)
	MOVQ  centres+32(FP), BX
	VPXOR Y14, Y14, Y14

loop:
	VMOVDQU (BX)(AX*1), Y13
	SORT_5(LOAD_VISIBLE)
	NEXT(32, loop)

#define LOAD_5(base, a, b, c, d, e) \
	VMOVDQU RANK(0, base), a; \
	VMOVDQU RANK(1, base), b; \
	VMOVDQU RANK(2, base), c; \
	VMOVDQU RANK(3, base), d; \
	VMOVDQU RANK(4, base), e

TEXT ·mergeColumnsAVX2(SB), NOSPLIT, $0-24
	MOVQ n+0(FP), CX
	MOVQ sorted+8(FP), DI
	MOVQ step+16(FP), SI
	ADDQ DI, SI
	XORQ AX, AX

loop:
	LOAD_5(DI, Y0, Y1, Y2, Y3, Y4)
	LOAD_5(SI, Y5, Y6, Y7, Y8, Y9)

	// This is Batcher's odd-even merge.
	ORDER(Y0, Y5, Y10); ORDER(Y4, Y9, Y0); ORDER(Y0, Y5, Y4); ORDER(Y2, Y7, Y0)
	ORDER(Y0, Y4, Y2); ORDER(Y7, Y5, Y0); ORDER(Y1, Y6, Y7); ORDER(Y3, Y8, Y1)
	ORDER(Y1, Y6, Y3); ORDER(Y7, Y2, Y1); ORDER(Y3, Y4, Y7); ORDER(Y6, Y0, Y3)
	ORDER(Y8, Y5, Y6)
	STORE_5(5, Y10, Y1, Y2, Y7, Y4)
	STORE_5(10, Y3, Y0, Y6, Y5, Y9)
	NEXT(32, loop)

// CROSS compares rank i of the first pair of columns with rank 9-i of the second.
#define CROSS(i, low, high) \
	VMOVDQU RANK(5+i, SI), Y6;   \
	VMOVDQU RANK(14-i, R8), Y7; \
	VPMINUB Y7, Y6, low;       \
	VPMAXUB Y7, Y6, high

// CROSS_MORE does so too, and keeps the greatest of the lesser samples and the least of the greater ones.
#define CROSS_MORE(i, low, high) \
	CROSS(i, Y8, Y9);     \
	VPMAXUB Y8, low, low; \
	VPMINUB Y9, high, high

// BOUND lowers Y5 to the greater of a register and a rank of the last column.
#define BOUND(y, i) \
	VPMAXUB RANK(i, R9), y, y; \
	VPMINUB y, Y5, Y5

// Of the 20 samples in the two pairs of columns, only the middle six can be the median. Crossing the pairs gives the
// lesser ten as a run that rises and then falls. So its three greatest are neighbours, and one of them is among the
// places 0, 3, 6 and 9, one among 1, 4 and 7, and one among the rest. The same holds for the greater ten.
TEXT ·medianOf25AVX2(SB), NOSPLIT, $0-32
	THREE_ROWS(n+0(FP), dst+8(FP), sorted+16(FP), step+24(FP))
	LEAQ (SI)(DX*2), R8
	LEAQ (SI)(DX*4), R9

loop:
	CROSS(0, Y0, Y3); CROSS_MORE(3, Y0, Y3); CROSS_MORE(6, Y0, Y3); CROSS_MORE(9, Y0, Y3)
	CROSS(1, Y1, Y4); CROSS_MORE(4, Y1, Y4); CROSS_MORE(7, Y1, Y4)
	CROSS(2, Y2, Y5); CROSS_MORE(5, Y2, Y5); CROSS_MORE(8, Y2, Y5)
	SORT_3(Y0, Y1, Y2)
	SORT_3(Y3, Y4, Y5)

	// The median of these six and the last column is the least bound on any six of them.
	BOUND(Y0, 4); BOUND(Y1, 3); BOUND(Y2, 2); BOUND(Y3, 1); BOUND(Y4, 0)
	VMOVDQU Y5, (DI)(AX*1)
	PREFETCHT0 AHEAD(DI)(AX*1)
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
	MOVQ (DX)(BX*8), R10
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
