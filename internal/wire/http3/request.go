package http3

var errUnexpectedFrame = &Violation{FrameUnexpected, "unexpected frame"}

// A Part is what some bytes of a request's stream turned out to be.
type Part uint8

// The parts.
const (
	// Framing is of no further use. So are unknown frames, and the trailer.
	Framing Part = iota
	// Head is some of the header's field section.
	Head
	// Body is some of the body.
	Body
)

type stage uint8

const (
	beforeHead stage = iota
	afterHead
	afterTrailer
)

// A RequestReader takes the frames of a request's stream apart.
type RequestReader struct {
	framer
	stage stage
}

// Read tells what the first n bytes of p are. n is 0 only if p is empty, or with an error.
func (r *RequestReader) Read(p []byte) (part Part, n int, err error) {
	if r.left > 0 {
		return r.part(), len(r.readPayload(p)), nil
	}
	n, whole := r.readHeader(p)
	switch {
	case !whole:
	case r.kind == Headers && r.stage != afterTrailer:
		r.stage++
	case r.kind == Data && r.stage == afterHead:
	case r.kind == Headers, r.kind == Data, r.kind == cancelPush, r.kind == Settings, r.kind == pushPromise,
		r.kind == GoAway, r.kind == maxPushID, r.kind.isHTTP2Only():
		return Framing, 0, errUnexpectedFrame
	}
	return Framing, n, nil
}

func (r *RequestReader) part() Part {
	switch {
	case r.kind == Data:
		return Body
	case r.kind == Headers && r.stage == afterHead:
		return Head
	}
	return Framing
}

// Awaits returns how many more bytes of a part the current frame has announced.
func (r *RequestReader) Awaits(part Part) int64 {
	if r.part() != part {
		return 0
	}
	return int64(r.left)
}

// HasHead tells that all of the header's field section has been read.
func (r *RequestReader) HasHead() bool { return r.stage != beforeHead && r.Awaits(Head) == 0 }

// HasTrailer tells that a second field section has begun.
func (r *RequestReader) HasTrailer() bool { return r.stage == afterTrailer }

// MayEnd tells that the stream is not in the middle of a frame.
func (r *RequestReader) MayEnd() bool { return r.left == 0 && r.held == 0 }
