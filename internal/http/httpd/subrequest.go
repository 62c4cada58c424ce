package httpd

import (
	"io"
	"strings"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// maxSubrequestDepth limits how deeply subrequests nest.
const maxSubrequestDepth = 50

// A HeadReceiver is a subrequest's destination that wants to see its header first.
type HeadReceiver interface {
	ReceiveHead(sub *Request) error
}

// A parentWriter passes a subrequest's body on without ending its parent's.
type parentWriter struct {
	sub  *Request
	dest BodyWriter
}

func (w *parentWriter) begin() error {
	if receiver, ok := w.dest.(HeadReceiver); ok {
		return receiver.ReceiveHead(w.sub)
	}
	return nil
}

func (w *parentWriter) Write(p []byte, mode Mode) error {
	if w.dest == nil {
		return nil
	}
	if mode == Last {
		mode = More
	}
	return w.dest.Write(p, mode)
}

// Subrequest returns a GET for another URI that shares the request's header,
// body and variables. Its body goes to dest; with a nil dest only its header is
// made. The caller may adjust it, then calls Run, reads Out and calls Release.
// It returns nil, having logged why, if subrequests nest too deeply.
func (r *Request) Subrequest(uri, args string, dest BodyWriter) *Request {
	if r.depth >= maxSubrequestDepth {
		r.Logf(logging.Error, `subrequests cycle while processing "%s"`, uri)
		return nil
	}
	sub := takeRequest(r.Client.Shard, r.home)
	sub.Open(sub, r.Common)
	sub.Shared = r.Shared
	sub.Parent = r
	sub.depth = r.depth + 1
	sub.Line = r.Line
	sub.Target = r.Target
	sub.Protocol = r.Protocol
	sub.Version = r.Version
	sub.Host = r.Host
	sub.Port = r.Port
	sub.spareIn = sub.In
	sub.In = r.In[:len(r.In):len(r.In)]
	sub.present = r.present
	sub.Method = "GET"
	sub.URI = uri
	sub.Args = args
	sub.Internal = true
	sub.toParent = parentWriter{sub, dest}
	sub.HeaderOnly = dest == nil
	sub.resumeAt = ServerRewrite
	sub.UseServer(r.Server)
	return sub
}

// Run serves a subrequest on its parent's task, and tells whether its response is complete.
func (r *Request) Run() bool {
	r.Serve(Next)
	if r.Core().LogSubrequest {
		r.Log()
	}
	return r.Complete()
}

// RunWithoutBody is Run for a subrequest that must neither send the client's body nor announce it.
func (r *Request) RunWithoutBody() bool {
	body := r.Body
	defer func() { r.Body = body }()
	r.Body = Body{Declared: -1, withheld: max(body.Length(), 0), continued: true}
	return r.Run()
}

// Background runs work on a task of its own, with a copy of the request that
// has no client and so may outlive it. The copy has the request's head, stored
// body and variables; work usually makes a subrequest of it.
func (r *Request) Background(work func(copied *Request)) {
	r.Client.Local() // asked for now, as the socket may close first
	copied := r.address.newRequest(r.Client, nil, r.Started)
	copied.Attach(noClient{}, noClient{})
	copied.copyFrom(r)
	for _, copier := range r.address.compiled.copiers {
		copier(r.Main, copied)
	}
	r.Loop.Go(loop.JobFunc(func(t *loop.Task) {
		defer copied.Release()
		copied.Task = t
		work(copied)
	}))
}

// OnBackground registers a function for each copy that [Request.Background] makes. It is for a module
// that invents a value once for a client's request, which the copy would otherwise invent anew.
func (b *Builder) OnBackground(copier func(original, copied *Request)) {
	b.compiled.copiers = append(b.compiled.copiers, copier)
}

func (r *Request) copyFrom(from *Request) {
	keep := func(s string) string { return r.Arena.Join(s) }
	r.Line = keep(from.Line)
	r.Method = keep(from.Method)
	r.Target = keep(from.Target)
	r.Protocol = keep(from.Protocol)
	r.URI = keep(from.URI)
	r.Args = keep(from.Args)
	r.Host = keep(from.Host)
	r.Port = keep(from.Port)
	r.Version = from.Version
	r.present = from.present
	r.SetRemote(from.Remote)
	r.Server = from.Server
	r.Loc = from.Loc
	r.copyRoute(from)
	for _, f := range from.In {
		r.In = append(r.In, header.Field{Name: keep(f.Name), Value: keep(f.Value), ID: f.ID})
	}
	r.CopyValues(&from.Session)
	r.Body.continued = true
	if from.Body.state != bodyStored {
		return
	}
	if file := from.Body.File; file.IsOpen() {
		duplicate, err := file.Duplicate()
		if err != nil {
			r.Fail()
			return
		}
		r.Body.File = TempFile{File: duplicate, Path: strings.Clone(file.Path)}
	}
	r.Body.memory.Append(r.Loop, from.Body.Memory())
	r.Body.state = bodyStored
	r.Body.received = from.Body.received
	r.Body.Declared = from.Body.Declared
}

// noClient is the Stream and Sink of a background request.
type noClient struct{}

func (noClient) TryReadBody([]byte) (int, error)               { return 0, io.EOF }
func (noClient) WriteInterim(int, header.List) error           { return nil }
func (noClient) WriteHead() error                              { return nil }
func (noClient) Write([]byte, Mode) error                      { return nil }
func (noClient) WriteFile(loop.File, int64, int64, Mode) error { return nil }
func (noClient) Cancelled() error                              { return nil }
func (noClient) TryWrite(a, b []byte, _ bool) (int, error)     { return len(a) + len(b), nil }
func (noClient) Flush() error                                  { return nil }

// AnswersError tells that the response is an error page in place of what was asked for.
func (r *Request) AnswersError() bool { return r.errors.status != 0 || r.errors.paged }
