package standin

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// page is long enough to be compressed, and has what filters commonly look for.
var page = "<html><head><title>Stand-in</title></head><body>\n" +
	strings.Repeat("<p><a href=\"http://localhost/\">A stand-in backend sent this.</a></p>\n", 20) + "</body></html>\n"

// A reply is a response, whatever the protocol.
type reply struct {
	status int
	header http.Header
}

// replyTo answers with 200, or with the status that the request's [probe.ReplyField] names.
func replyTo(asked, host string) reply {
	r := reply{http.StatusOK, http.Header{
		"Content-Type": {"text/html"}, "Content-Length": {strconv.Itoa(len(page))}, "X-Powered-By": {"stand-in"},
		"Server": {"stand-in"}, "Etag": {`"stand-in"`}, "Last-Modified": {"Wed, 01 Jan 2020 00:00:00 GMT"},
	}}
	if status, err := strconv.Atoi(asked); err == nil && status >= 300 && status < 600 {
		r.status = status
	}
	if r.status == http.StatusFound {
		r.header.Set("Location", "http://"+host+"/moved/")
		r.header.Set("Set-Cookie", "session=1; Domain=localhost; Path=/")
		r.header.Set("Cache-Control", "private")
	}
	return r
}

// text renders the reply, given how its first line starts.
func (r reply) text(start, method string) []byte {
	var out bytes.Buffer
	fmt.Fprintf(&out, "%s %d %s\r\n", start, r.status, http.StatusText(r.status))
	_ = r.header.Write(&out)
	out.WriteString("\r\n")
	if method != http.MethodHead {
		out.WriteString(page)
	}
	return out.Bytes()
}
