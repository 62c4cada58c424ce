#include "textflag.h"

TEXT ·compareAndSwap(SB), NOSPLIT, $0-25
	MOVD word+0(FP), R0
	MOVD from+8(FP), R1
	MOVD to+16(FP), R2

again:
	LDAXR (R0), R3
	CMP   R1, R3
	BNE   done
	STLXR R2, (R0), R3
	CBNZ  R3, again

done:
	CSET EQ, R0
	MOVB R0, ret+24(FP)
	RET
