//go:build !purego

#include "textflag.h"

// func unstuffVectors(dst *byte, src []byte) (written, read int)
TEXT ·unstuffVectors(SB), NOSPLIT, $0-48
	MOVQ    dst+0(FP), DI
	MOVQ    src_base+8(FP), SI
	MOVQ    src_len+16(FP), CX
	SUBQ    $16, CX
	XORQ    AX, AX                 // written
	XORQ    BX, BX                 // read
	PCMPEQB X1, X1                 // 16 times 0xff

loop:
	CMPQ     BX, CX
	JGE      done
	MOVOU    (SI)(BX*1), X0
	MOVOU    X0, (DI)(AX*1)

	// PREFETCHW 2048(DI)(AX*1), which the assembler lacks. The destination is rarely in this core's cache.
	LONG $0x078c0d0f
	LONG $2048

	PCMPEQB  X1, X0
	PMOVMSKB X0, DX
	TESTL    DX, DX
	JNZ      found
	ADDQ     $16, AX
	ADDQ     $16, BX
	JMP      loop

found:
	BSFL DX, DX
	ADDQ DX, AX
	ADDQ DX, BX
	CMPB 1(SI)(BX*1), $0
	JNE  done                      // a marker
	INCQ AX
	ADDQ $2, BX
	JMP  loop

done:
	MOVQ AX, written+32(FP)
	MOVQ BX, read+40(FP)
	RET
