package proxy

import (
	"cmp"
	"strconv"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/escape"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// A field is one proxy_set_header.
type field struct {
	name  string
	id    header.ID
	value *session.Template
	// at is the file and line of a Connection field.
	at string
}

func (m *Module) parseField(c *conf.Call) (f field, err error) {
	f.name = c.Args[0]
	f.id = header.Identify(f.name)
	if f.id == header.Connection {
		f.at = c.String()
	}
	if err := checkFieldName(c); err != nil {
		return f, err
	}
	f.value, err = m.b.Template(c, header.Unfold(c.Args[1]))
	return f, err
}

// checkFieldName lets a slip such as "X-Real-IP:" through, as nginx does, unless it could hide where a request ends.
func checkFieldName(c *conf.Call) error {
	name, value := c.Args[0], c.Args[1]
	if _, ok := http1.CheckName(name); ok {
		return nil
	}
	problem := c.Errorf(`invalid header name "%s"`, name).Hint("write the name without a colon or spaces")
	meant, _, _ := strings.Cut(name, ":")
	id := header.Identify(strings.TrimSpace(meant))
	frames := id == header.ContentLength || id == header.TransferEncoding
	if value != "" && (frames || !header.SafeValue(name)) {
		return problem
	}
	c.Warn(problem)
	return nil
}

// A fieldPlan is how a location builds the request's header.
type fieldPlan struct {
	// host is the last Host that is written, or nil.
	host *session.Template
	// set leaves out Host, and the fields that are always empty.
	set []field
	// written has the known fields that proxy_set_header names.
	written header.Mask
	// withheld are the client's fields that are not passed on.
	withheld    header.Set
	closeCauses []pool.CloseCause
}

func newFieldPlan(s *settings) *fieldPlan {
	plan := &fieldPlan{closeCauses: s.closeCauses()}
	names := []string{"Host", "Connection", "Proxy-Connection", "Content-Length", "Transfer-Encoding",
		"TE", "Keep-Alive", "Expect", "Upgrade"}
	for _, f := range s.fields {
		names = append(names, f.name)
		plan.written |= header.MaskOf(f.id)
		if f.id == header.Host {
			plan.host = f.value
		} else if f.value.Source != "" {
			plan.set = append(plan.set, f)
		}
	}
	plan.withheld = header.NewSet(names...)
	return plan
}

// A codec speaks HTTP/1 for one request.
type codec struct {
	x      *relay.Exchange
	route  *route
	target target
	// method is what was sent, which decides whether the response has a body.
	method string
	// asksClose tells that the request did not ask for the connection to be kept.
	asksClose bool
	// unsafe tells that the backend may not read the request exactly to its end.
	unsafe  bool
	scanned int
	// hinted counts the bytes of early hints.
	hinted    int64
	dechunker http1.Dechunker
}

var codecs = httpd.NewSlot[codec]()

// Reset implements [session.State].
func (c *codec) Reset() {
	c.dechunker.Reset()
	*c = codec{dechunker: c.dechunker}
}

// AppendRequest implements [relay.Codec].
func (c *codec) AppendRequest(dst []byte) []byte {
	r, rt := c.x.R, c.route
	c.unsafe = false
	c.chooseMethod()
	c.x.Upload.Method = c.method
	dst = append(append(dst, c.method...), ' ')
	start := len(dst)
	dst = c.appendURI(dst)
	c.x.URI = loop.View(dst[start:])
	c.asksClose = rt.version == http1.Version10
	if c.asksClose {
		dst = append(dst, " HTTP/1.0\r\n"...)
	} else {
		dst = append(dst, " HTTP/1.1\r\n"...)
	}
	var body string
	length := r.Body.Length()
	if rt.body != nil {
		body = r.Expand(rt.body)
		length = int64(len(body))
		c.x.Upload.HasBody = body != ""
	} else if c.x.Upload.Omit {
		length = min(length, 0)
	}
	dst = c.appendOwnFields(dst, length)
	for i := range c.x.Fields {
		if f := &c.x.Fields[i]; !rt.plan.withheld.Has(f) {
			dst = http1.AppendField(dst, f.Name, f.Value)
			c.noteSent(f.ID, f.Value)
		}
	}
	return append(append(dst, "\r\n"...), body...)
}

func (c *codec) chooseMethod() {
	r := c.x.R
	c.method = cmp.Or(c.x.Method, r.Method)
	if c.route.method == nil || c.x.Method != "" {
		return
	}
	c.method = r.Expand(c.route.method)
	if _, ok := http1.CheckName(c.method); !ok {
		r.Logf(logging.Error, `invalid method "%s" from proxy_method`, c.method)
		r.Fail()
	}
	c.x.Upload.Unreplayable = c.x.Upload.Unreplayable || relay.Unreplayable(c.method)
}

// AppendURL implements [relay.Locator].
func (c *codec) AppendURL(dst []byte) []byte {
	dst = append(dst, "http"...)
	if c.target.secure {
		dst = append(dst, 's')
	}
	dst = append(dst, "://"...)
	if header.HasPrefixFold(c.target.address, "unix:") {
		return c.appendURI(append(append(dst, c.target.address...), ':'))
	}
	return c.appendURI(append(dst, c.target.host...))
}

// appendURI escapes whatever variables and rewrites may have put there, so that the line stays one line.
func (c *codec) appendURI(dst []byte) []byte {
	r, rt, uri := c.x.R, c.route, c.target.uri
	switch {
	case uri == "" && r.TargetValid:
		return append(dst, r.Target...)
	case uri != "" && rt.url != nil:
		if uri[0] == '?' {
			dst = append(dst, '/')
		}
		return escape.Line.Append(dst, uri)
	}
	start, path := len(dst), r.URI
	if uri != "" && r.LocationValid {
		dst = escape.Line.Append(dst, uri)
		path = path[min(len(rt.replaced), len(path)):]
	}
	if r.EncodedURI || r.Internal {
		dst = escape.Path.Append(dst, path)
	} else {
		dst = escape.Line.Append(dst, path)
	}
	if len(dst) == start {
		r.Logf(logging.Error, "zero length URI to proxy")
		r.Fail()
	}
	if r.Args != "" {
		dst = escape.Line.Append(append(dst, '?'), r.Args)
	}
	return dst
}

// appendOwnFields appends the fields that the proxy sets. length is that of the body sent, or -1.
func (c *codec) appendOwnFields(dst []byte, length int64) []byte {
	r, plan, upload := c.x.R, c.route.plan, &c.x.Upload
	upload.Framed = !upload.Omit && r.Body.Streaming() && r.Body.Unsized
	if host := c.host(); host != "" {
		dst = http1.AppendField(dst, "Host", host)
	}
	declared := int64(0)
	for i := range plan.set {
		f := &plan.set[i]
		value := fieldValue(r, f.name, f.value)
		if value == "" {
			continue
		}
		dst = http1.AppendField(dst, f.name, value)
		c.noteSent(f.id, value)
		if f.id == header.ContentLength {
			declared, _ = header.ParseLength(value)
		}
	}
	if !plan.written.Has(header.ContentLength) && length >= 0 {
		dst = append(strconv.AppendInt(append(dst, "Content-Length: "...), length, 10), "\r\n"...)
		declared = length
	}
	if !plan.written.Has(header.TransferEncoding) && upload.Framed {
		dst = append(dst, "Transfer-Encoding: chunked\r\n"...)
	}
	// A backend may leave such a body unread, or wait for more, and then mistake the next request.
	hasBody := length > 0 || upload.Framed
	c.unsafe = c.unsafe || declared != max(length, 0) || hasBody && (c.method == "GET" || c.method == "HEAD") ||
		upload.Framed && plan.written.Has(header.TransferEncoding)
	return dst
}

// host returns the value of Host. Only HTTP/1.0 may go without one.
func (c *codec) host() string {
	r, written := c.x.R, c.route.plan.host
	if written == nil {
		return c.target.host
	}
	host := fieldValue(r, "Host", written)
	if host == "" && c.route.version != http1.Version10 {
		return c.target.host
	}
	return host
}

// fieldValue expands a value of proxy_set_header. Line breaks that the directive itself writes are sent, as by nginx.
func fieldValue(r *httpd.Request, name string, t *session.Template) string {
	value := r.Expand(t)
	if t.IsConstant() || header.SafeValue(value) {
		return value
	}
	texts := make([]string, len(t.Parts))
	for i := range t.Parts {
		texts[i], _ = t.Parts[i].Get(&r.Session)
		if t.Parts[i].Text == "" {
			texts[i] = r.ValueForBackend(name, texts[i])
		}
	}
	return r.Join(texts)
}

// noteSent records what a field that is sent means for the connection.
func (c *codec) noteSent(id header.ID, value string) {
	switch id {
	case header.Connection:
		if c.asksClose {
			c.asksClose = !header.HasToken(value, "keep-alive")
		} else {
			c.asksClose = header.HasToken(value, "close")
		}
	case header.Authorization, header.ProxyAuthorization:
		c.x.Upload.Personal = c.x.Upload.Personal || relay.AuthenticatesConnection(strings.TrimLeft(value, " "))
	case header.TransferEncoding:
		c.unsafe = true
	}
}

// AppendBody implements [relay.Codec].
func (c *codec) AppendBody(dst, p []byte, last bool) []byte {
	if len(p) > 0 {
		dst = append(append(http1.AppendChunkSize(dst, int64(len(p))), p...), "\r\n"...)
	}
	if last {
		dst = append(dst, "0\r\n\r\n"...)
	}
	return dst
}
