//go:build !purego

#include "textflag.h"

// LINE copies 64 bytes, and fetches those that the next turn of the outer loop will need.
#define LINE(at) \
	PREFETCHT1 at(SI)(DX*1)   \
	VMOVDQU    at(SI), Y0     \
	VMOVDQU    (at+32)(SI), Y1 \
	VMOVNTDQ   Y0, at(DI)     \
	VMOVNTDQ   Y1, (at+32)(DI)

// func streamAVX(dst, src *byte, n int)
TEXT ·streamAVX(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ $16384, DX

pages:
	SUBQ    $16384, CX
	CMOVQEQ CX, DX     // Nothing follows the last pages.
	MOVQ    $64, BX

lines:
	LINE(0)
	LINE(4096)
	LINE(8192)
	LINE(12288)
	ADDQ  $64, SI
	ADDQ  $64, DI
	DECQ  BX
	JNZ   lines
	ADDQ  $12288, SI
	ADDQ  $12288, DI
	TESTQ CX, CX
	JNZ   pages

	// Such stores are not ordered with later ones, such as the one that tells another core that the copy is done.
	SFENCE
	VZEROUPPER
	RET
