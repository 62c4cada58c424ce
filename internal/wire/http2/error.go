package http2

import "fmt"

// A Code is the reason in RST_STREAM or GOAWAY.
type Code uint32

// The codes that are sent or acted on.
const (
	NoError          Code = 0
	ProtocolError    Code = 1
	InternalError    Code = 2
	FlowControlError Code = 3
	StreamClosed     Code = 5
	FrameSizeError   Code = 6
	RefusedStream    Code = 7
	Cancel           Code = 8
	CompressionError Code = 9
	EnhanceYourCalm  Code = 11
)

// A Violation is something that the peer should not have sent.
type Violation struct {
	Code Code
	// What follows "client sent " or "upstream sent " in a log.
	What string
}

func (v *Violation) Error() string { return v.What }

// Violatef returns a Violation.
func Violatef(code Code, format string, args ...any) *Violation {
	return &Violation{code, fmt.Sprintf(format, args...)}
}
