#include "textflag.h"

TEXT ·compareAndSwap(SB), NOSPLIT, $0-25
	MOVQ word+0(FP), BX
	MOVQ from+8(FP), AX
	MOVQ to+16(FP), CX
	LOCK
	CMPXCHGQ CX, (BX)
	SETEQ    ret+24(FP)
	RET
