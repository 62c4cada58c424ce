#include "textflag.h"

TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVQ  spans_base+0(FP), SI
	MOVQ  spans_len+8(FP), CX
	TESTQ CX, CX
	JEQ   done

span:
	MOVQ (SI), AX
	MOVQ 8(SI), BX
	ANDQ $-64, AX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	CMPQ       AX, BX
	JCS        line
	ADDQ       $16, SI
	DECQ       CX
	JNE        span

done:
	RET

TEXT ·goroutine(SB), NOSPLIT, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET

TEXT ·prefetchEach(SB), NOSPLIT, $0-24
	MOVQ  addresses_base+0(FP), SI
	MOVQ  addresses_len+8(FP), CX
	TESTQ CX, CX
	JEQ   done

line:
	MOVQ       (SI), AX
	PREFETCHT0 (AX)
	ADDQ       $8, SI
	DECQ       CX
	JNE        line

done:
	RET

TEXT ·wordAt(SB), NOSPLIT, $0-16
	MOVQ address+0(FP), AX
	MOVQ (AX), AX
	MOVQ AX, ret+8(FP)
	RET
