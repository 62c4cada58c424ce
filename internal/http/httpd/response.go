package httpd

import (
	"strconv"
	"strings"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// A Response is the header of a response, as handlers and filters shape it.
type Response struct {
	Status int
	// StatusText is the code and reason from a backend. Whoever changes Status clears it.
	StatusText string
	// Charset, if set, is added to a ContentType that names none.
	ContentType, Charset string
	// AskedCharset is a backend's X-Accel-Charset.
	AskedCharset string
	// Length is the body's size, or -1 if that is not known.
	Length int64
	// Location is a redirect of our own, made absolute when sent. A backend's is in Header.
	Location string
	// Header has the other fields. Server and Date are added unless they are in it.
	Header, Trailer header.List
	// Omitted has Server or Date if that is left to a backend, which has not sent it.
	Omitted header.Mask

	// ExpectTrailer tells that Trailer may be filled before the Last write.
	ExpectTrailer bool
	// AllowRanges tells that the body is the same for every request, so parts of it may be served.
	AllowRanges bool
	// Streamed tells that the body is passed on as it arrives, so at most one range of it is served.
	Streamed bool
	// SkipConditionals leaves If-Modified-Since and its kin to the backend that has seen them.
	SkipConditionals bool
	// Tunnel tells that the connection stops being HTTP after this header.
	Tunnel bool
}

// Clear forgets everything about a response that will not be sent.
func (out *Response) Clear() {
	*out = Response{Length: -1, Header: out.Header[:0], Trailer: out.Trailer[:0]}
}

// ClearValidators removes what would be wrong for a body that a filter rewrites.
func (out *Response) ClearValidators() {
	out.Header.Delete(header.LastModified)
	out.Header.Delete(header.ETag)
	out.ClearLength()
}

// ClearLength is for a filter that changes the body's size.
func (out *Response) ClearLength() {
	out.Length = -1
	out.AllowRanges = false
	out.Header.Delete(header.AcceptRanges)
}

// WeakenETag is for a filter that changes the body's bytes but not its meaning. A weak tag still serves If-None-Match.
func (r *Request) WeakenETag() {
	switch tag := r.Out.Header.Find(header.ETag); {
	case tag == nil || strings.HasPrefix(tag.Value, "W/"):
	case strings.HasPrefix(tag.Value, `"`):
		tag.Value = r.Arena.Join("W/", tag.Value)
	default:
		r.Out.Header.Delete(header.ETag)
	}
}

// A Mode tells a writer what comes after the bytes it is given.
type Mode uint8

const (
	// More allows holding the bytes until the next write.
	More Mode = iota
	// Flush sends everything so far, because the next write may be long in coming.
	Flush
	// Last ends the body.
	Last
)

// A BodyWriter takes a response's body. It may park, and must not keep p.
type BodyWriter interface {
	Write(p []byte, mode Mode) error
}

// A FileWriter is a BodyWriter that can take a file without having it read first.
type FileWriter interface {
	BodyWriter
	WriteFile(f loop.File, offset, n int64, mode Mode) error
}

// A BodyFilter is a BodyWriter that passes what it makes to the next one. Embed a [Link] in it.
type BodyFilter interface {
	BodyWriter
	SetNext(BodyWriter)
}

// A Link is a filter's way to the client. Next is set once the header is sent.
type Link struct{ Next BodyWriter }

// SetNext implements [BodyFilter].
func (l *Link) SetNext(w BodyWriter) { l.Next = w }

// AddFilter is for a header filter that wants the body too. Filters see it in the order they were added.
func (r *Request) AddFilter(f BodyFilter) { r.filters = append(r.filters, f) }

// Filtered tells that an earlier header filter has asked for the body.
func (r *Request) Filtered() bool { return len(r.filters) > 0 }

// HeaderSent tells that the response has begun, and can no longer be replaced.
func (r *Request) HeaderSent() bool { return r.progress >= responseBegun }

// SendHeader runs the header filters and queues the header. On Next the
// handler writes the body, ending with the Last mode, and returns [Outcome].
// Anything else, such as Done for HEAD or 304, it must return.
func (r *Request) SendHeader() Result {
	out := &r.Out
	if r.errors.status != 0 {
		out.Status = r.errors.status
		out.StatusText = ""
	}
	for _, filter := range r.Loc.filters {
		if filter.ownOnly && out.SkipConditionals && !out.AllowRanges {
			continue
		}
		if res := filter.run(r); res != Next {
			return r.replaceResponse(res)
		}
	}
	r.completeHeader()
	if r.Failed() {
		return r.replaceResponse(StatusInternalServerError)
	}
	r.progress = responseBegun
	r.noteAnswer()
	if err := r.writeHead(); err != nil {
		return Abort
	}
	if r.HeaderOnly {
		return Outcome(r.Write(nil, Last))
	}
	for i := len(r.filters) - 1; i >= 0; i-- {
		r.filters[i].SetNext(r.writer)
		r.writer = r.filters[i]
	}
	return Next
}

// writeHead passes the header to the client or the parent request, which then gets the body too.
func (r *Request) writeHead() error {
	if r.Parent != nil {
		r.writer = &r.toParent
		return r.toParent.begin()
	}
	r.writer = r.stream
	if r.Outbox.rate.set || !r.Core().LimitRate.IsZero() {
		r.limitRate()
	}
	return r.stream.WriteHead()
}

// replaceResponse drops a response that a filter has refused.
func (r *Request) replaceResponse(res Result) Result {
	r.filters = r.filters[:0]
	r.HeaderOnly = false
	if res != StatusRangeNotSatisfiable { // its Content-Range must stay
		r.Out.Clear()
	}
	r.errors.refusals++
	if r.errors.refusals > 2 {
		return Abort // the error pages fail too
	}
	return res
}

// completeHeader applies the rules that hold whichever handler made the response.
func (r *Request) completeHeader() {
	out := &r.Out
	bodiless := out.Status == StatusNoContent || out.Status == StatusNotModified || out.Status < StatusOK && !out.Tunnel
	r.HeaderOnly = r.HeaderOnly || bodiless || r.Method == "HEAD"
	if out.Status == StatusNoContent && out.StatusText == "" {
		out.ContentType = ""
		out.Length = -1
	}
	if out.Location != "" {
		out.Location = r.absolute(out.Location)
		r.AddHeader(header.Field{Name: "Location", Value: out.Location, ID: header.Location})
	}
}

func (r *Request) absolute(location string) string {
	core := r.Core()
	if location[0] != '/' || !core.AbsoluteRedirect {
		return location
	}
	url := append(append(r.Arena.Begin(len(location)+len(r.Host)+64), r.Scheme()...), "://"...)
	local := r.Client.Local()
	switch {
	case core.ServerNameInRedirect:
		url = append(url, r.Server.Name()...)
	case r.Host != "":
		url = append(url, r.Host...)
	case local.IP.Addr().Is6():
		url = append(local.AppendHost(append(url, '[')), ']')
	default:
		url = local.AppendHost(url)
	}
	usual := uint16(80)
	if r.Scheme() == "https" {
		usual = 443
	}
	if port := local.IP.Port(); core.PortInRedirect && port != usual && port != 0 {
		url = strconv.AppendUint(append(url, ':'), uint64(port), 10)
	}
	return r.Arena.End(append(url, location...))
}

// ValueForBackend returns text from a variable as a field's value, on one line.
// Text that could begin another field fails the request, and gives "".
func (r *Request) ValueForBackend(name, value string) string {
	if header.SafeValue(value) {
		return value
	}
	if unfolded := header.Unfold(value); header.SafeValue(unfolded) {
		return unfolded
	}
	r.Logf(logging.Error, `the value for the "%s" header holds CR, LF or NUL from a variable`, name)
	r.Fail()
	return ""
}

// AddHeader adds a field whose value came from variables. It is unfolded, and any other CR, LF or NUL is percent-encoded.
func (r *Request) AddHeader(f header.Field) {
	f.Value = r.OneLine(f.Value)
	r.Out.Header = append(r.Out.Header, f)
}

var lineBreaks = strings.NewReplacer("\r", "%0D", "\n", "%0A", "\x00", "%00")

// OneLine returns a value that cannot split a response's header.
func (r *Request) OneLine(value string) string {
	if header.SafeValue(value) {
		return value
	}
	return lineBreaks.Replace(header.Unfold(value))
}

// Redirect sets the Location and returns the status, for the handler to return.
func (r *Request) Redirect(status Result, location string) Result {
	r.Out.Header.Delete(header.Location)
	r.Out.Location = location
	if location == "" { // nginx sends the field all the same
		r.Out.Header.Add(header.Location, "")
	}
	return status
}

// Write sends part of the body through the filters.
func (r *Request) Write(p []byte, mode Mode) error {
	err := r.writer.Write(p, mode)
	r.noteWrite(mode, err)
	return err
}

func (r *Request) noteWrite(mode Mode, err error) {
	r.progress = responseBegun
	if mode == Last && err == nil {
		r.progress = responseComplete
	}
}

// WriteFile sends part of a file as part of the body.
func (r *Request) WriteFile(f loop.File, offset, n int64, mode Mode) error {
	err := r.CopyFile(r.writer, f, offset, n, mode)
	r.noteWrite(mode, err)
	return err
}

// CopyFile gives part of a file to a writer, reading it unless that is a [FileWriter].
func (r *Request) CopyFile(w BodyWriter, f loop.File, offset, n int64, mode Mode) error {
	if direct, ok := w.(FileWriter); ok {
		return direct.WriteFile(f, offset, n, mode)
	}
	var chunk loop.Buffer
	defer chunk.Release(r.Loop)
	for n > 0 {
		size := r.ReadSize(int(min(n, FileChunk)))
		chunk.Release(r.Loop)
		room := chunk.Room(r.Loop, size)[:size]
		read, err := f.ReadAt(r.Task, room, offset)
		if err != nil {
			return r.Outbox.failFile(err)
		}
		offset = offset + int64(read)
		n = n - int64(read)
		if n == 0 {
			return w.Write(room[:read], mode)
		}
		err = w.Write(room[:read], More)
		if err != nil {
			return err
		}
		r.Task.Spend(read)
	}
	return w.Write(nil, mode)
}

// Outcome turns the error of a body's last write into a Result.
func Outcome(err error) Result {
	if err != nil {
		return Abort
	}
	return Done
}

// Send answers with a whole body from memory. An empty contentType is chosen by the URI's extension.
func (r *Request) Send(status int, contentType, body string) Result {
	if res := r.DiscardBody(); res != Next {
		return res
	}
	r.Out.Status = status
	r.Out.Length = int64(len(body))
	if contentType != "" {
		r.Out.ContentType = contentType
	}
	r.GuessContentType()
	if res := r.SendHeader(); res != Next {
		return res
	}
	return Outcome(r.Write(loop.Bytes(body), Last))
}

// GuessContentType sets the type from the URI's extension, unless there is one already.
func (r *Request) GuessContentType() {
	if r.Out.ContentType != "" {
		return
	}
	r.Out.ContentType = r.Core().DefaultType
	if dot := strings.LastIndexAny(r.URI, "./"); dot > 0 && r.URI[dot] == '.' && r.URI[dot-1] != '/' {
		if known, ok := r.Core().Types[r.Arena.Lower(r.URI[dot+1:])]; ok {
			r.Out.ContentType = known
		}
	}
}

// FullContentType returns the value of the Content-Type field.
func (r *Request) FullContentType() string {
	if r.Out.Charset == "" {
		return r.Out.ContentType
	}
	return r.typeWithCharset()
}

func (r *Request) typeWithCharset() string {
	if header.IndexFold(r.Out.ContentType, "charset=") >= 0 {
		return r.Out.ContentType
	}
	return r.Arena.Join(r.Out.ContentType, "; charset=", r.Out.Charset)
}

// ServerToken returns the value of the Server field.
func (r *Request) ServerToken() string {
	if r.Core().ServerTokens {
		return r.address.compiled.banner
	}
	return r.Config().Identity.Name
}

// SendInterim sends a 1xx response, such as early hints.
func (r *Request) SendInterim(status int, fields header.List) error {
	if r.Parent != nil || r.Version < http1.Version11 {
		return nil
	}
	return r.stream.WriteInterim(status, fields)
}
