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

// BY_ALPHA multiplies the colours of four 16-bit pixels by their alpha, and takes 1<<15 off each word.
#define BY_ALPHA(words) \
	VPSHUFB Y10, words, Y13;   \
	VPOR    Y11, Y13, Y13;     \
	VPMULLW Y13, words, words; \
	VPXOR   Y12, words, words

// LOAD_BY_ALPHA does so for eight pixels of the row at an offset.
#define LOAD_BY_ALPHA(offset, low, high) \
	MOVQ       offset, R10;      \
	VMOVDQU    (SI)(R10*1), low; \
	VPUNPCKHBW Y15, low, high;   \
	VPUNPCKLBW Y15, low, low;    \
	BY_ALPHA(low);               \
	BY_ALPHA(high)

// STORE_FLOATS stores the sums of pixels i and i+4.
#define STORE_FLOATS(i, x, y) \
	VCVTDQ2PD    x, Y4;                \
	VEXTRACTI128 $1, y, x;             \
	VCVTDQ2PD    x, Y5;                \
	VMOVUPD      Y4, (32*i)(DI)(AX*8); \
	VMOVUPD      Y5, (32*i+128)(DI)(AX*8)

TEXT ·weighByAlphaAVX2(SB), NOSPLIT, $0-64
	THREE_ROWS(n+0(FP), sums+8(FP), pix+16(FP), offsets+24(FP))
	MOVQ           spread+56(FP), R8
	VBROADCASTI128 (R8), Y10
	VPCMPEQD       Y11, Y11, Y11
	VPSRLQ         $63, Y11, Y11
	VPSLLQ         $48, Y11, Y11 // alpha itself is multiplied by 1
	SPLAT(0x80008000, X12, Y12)
	VMOVQ          bias+48(FP), X14
	VPBROADCASTD   X14, Y14
	VPXOR          Y15, Y15, Y15
	MOVQ           weights+32(FP), R8
	MOVQ           pairs+40(FP), R9
	ADDQ           R9, R9

loop:
	START_SUMS
	XORQ BX, BX

pair:
	LOAD_BY_ALPHA(0(DX)(BX*8), Y4, Y6)
	LOAD_BY_ALPHA(8(DX)(BX*8), Y8, Y9)
	PAIR_WORDS
	VPBROADCASTD (R8)(BX*2), Y9
	ADD_PAIRS(Y9)
	ADDQ         $2, BX
	CMPQ         BX, R9
	JB           pair

	STORE_FLOATS(0, X0, Y0)
	STORE_FLOATS(1, X1, Y1)
	STORE_FLOATS(2, X2, Y2)
	STORE_FLOATS(3, X3, Y3)
	ADDQ $32, SI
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
