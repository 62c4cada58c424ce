#include "textflag.h"

TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVD spans_base+0(FP), R2
	MOVD spans_len+8(FP), R3
	CBZ  R3, done

span:
	LDP.P 16(R2), (R0, R1)
	AND   $-64, R0

line:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	CMP  R1, R0
	BLO  line
	SUB  $1, R3
	CBNZ R3, span

done:
	RET

TEXT ·goroutine(SB), NOSPLIT, $0-8
	MOVD g, ret+0(FP)
	RET

TEXT ·prefetchEach(SB), NOSPLIT, $0-24
	MOVD addresses_base+0(FP), R2
	MOVD addresses_len+8(FP), R3
	CBZ  R3, done

line:
	MOVD.P 8(R2), R0
	PRFM   (R0), PLDL1KEEP
	SUB    $1, R3
	CBNZ   R3, line

done:
	RET

TEXT ·wordAt(SB), NOSPLIT, $0-16
	MOVD address+0(FP), R0
	MOVD (R0), R0
	MOVD R0, ret+8(FP)
	RET
