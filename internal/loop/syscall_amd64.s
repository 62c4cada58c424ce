#include "textflag.h"

TEXT ·systemCall(SB), NOSPLIT, $0-48
	MOVQ number+0(FP), AX
	MOVQ fd+8(FP), DI
	MOVQ memory+16(FP), SI
	MOVQ length+24(FP), DX
	MOVQ argument+32(FP), R10
	XORL R8, R8
	XORL R9, R9
	SYSCALL
	MOVQ AX, ret+40(FP)
	RET
