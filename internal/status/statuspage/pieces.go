package statuspage

import (
	"bufio"
	"io"
	"iter"
	"sync"

	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/status/kernel"
)

// reporters keeps a flood of requests for the status from taking every core.
var reporters = loop.Threads{Limit: 2, NewestFirst: true}

// pieceSize bounds what a response holds in memory, and what the loop sends before it serves others.
const pieceSize = 64 << 10

var pieceBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, pieceSize) }}

// A piece is a part of a body. Its bytes are good until the next is asked for.
type piece struct {
	bytes []byte
	mode  httpd.Mode
}

// A pieceWriter passes on what is written to it, and fails once no more is wanted.
type pieceWriter struct {
	yield func(piece) bool
	mode  httpd.Mode
}

func (w *pieceWriter) Write(p []byte) (int, error) {
	if !w.yield(piece{p, w.mode}) {
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}

// inPieces yields what write writes.
func inPieces(write func(io.Writer)) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		out := &pieceWriter{yield, httpd.More}
		buffer := pieceBuffers.Get().(*bufio.Writer)
		defer pieceBuffers.Put(buffer)
		defer buffer.Reset(nil)
		buffer.Reset(out)
		write(buffer)
		out.mode = httpd.Last
		_ = buffer.Flush() // it fails only if the client has left
	}
}

// sendPieces answers with what write writes. That runs off the loop, and only as fast as the client reads.
func sendPieces(r *httpd.Request, contentType string, write func(io.Writer)) httpd.Result {
	next, stop := iter.Pull(inPieces(write))
	defer reporters.Go(stop)
	var p piece
	fetch := func() {
		kernel.Yield() // this thread may have been working without a pause since the first piece
		var more bool
		p, more = next()
		if !more {
			p.mode = httpd.Last
		}
	}
	if err := reporters.Run(r.Task, fetch); err != nil {
		return r.NotRun(err, "the status report")
	}
	if p.mode == httpd.Last {
		return r.Send(httpd.StatusOK, contentType, loop.View(p.bytes))
	}
	if res := r.DiscardBody(); res != httpd.Next {
		return res
	}
	r.Out.Status = httpd.StatusOK
	r.Out.ClearLength()
	r.Out.ContentType = contentType
	if res := r.SendHeader(); res != httpd.Next {
		return res
	}
	for {
		if err := r.Write(p.bytes, p.mode); err != nil || p.mode == httpd.Last {
			return httpd.Outcome(err)
		}
		reporters.RunAlways(r.Task, fetch)
	}
}
