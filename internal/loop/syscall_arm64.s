#include "textflag.h"

TEXT ·systemCall(SB), NOSPLIT, $0-48
	MOVD number+0(FP), R8
	MOVD fd+8(FP), R0
	MOVD memory+16(FP), R1
	MOVD length+24(FP), R2
	MOVD argument+32(FP), R3
	MOVD ZR, R4
	MOVD ZR, R5
	SVC
	MOVD R0, ret+40(FP)
	RET
