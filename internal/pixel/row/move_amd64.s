//go:build !purego

#include "textflag.h"
#include "vector_amd64.h"

TEXT ·shuffleAVX2(SB), NOSPLIT, $0-56
	THREE_ROWS(n+0(FP), dst+8(FP), src+16(FP), dstStep+24(FP))
	MOVQ    srcStep+32(FP), BX
	MOVQ    order+40(FP), R8
	MOVQ    ones+48(FP), R9
	VMOVDQU (R8), X14
	VMOVDQU (R9), X15

loop:
	VMOVDQU (SI), X0
	VPSHUFB X14, X0, X0
	VPOR    X15, X0, X0
	VMOVDQU X0, (DI)
	ADDQ    DX, DI
	ADDQ    BX, SI
	NEXT(1, loop)
