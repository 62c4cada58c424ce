package ssi

import (
	"errors"
	"strings"

	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

var errCutShort = errors.New("an included response is incomplete")

// A use is what becomes of an included body.
type use uint8

const (
	intoPage use = iota
	// intoPageOrStub puts a block in place of an error or an empty body.
	intoPageOrStub
	intoVariable
)

// included receives a subrequest's response.
type included struct {
	sub  *httpd.Request
	next httpd.BodyWriter
	use  use
	// captured is the body, if it is for a variable.
	captured []byte
	written  bool
}

// Write implements [httpd.BodyWriter].
func (in *included) Write(p []byte, mode httpd.Mode) error {
	switch {
	case in.use == intoPageOrStub && in.sub.AnswersError():
		return nil
	case in.use != intoVariable:
		in.written = in.written || len(p) > 0
		return in.next.Write(p, mode)
	case int64(len(in.captured)+len(p)) > in.sub.Core().SubrequestBufferSize:
		in.sub.Logf(logging.Error, "too big subrequest response: see subrequest_output_buffer_size")
		return errCutShort
	}
	in.captured = append(in.captured, p...)
	return nil
}

func (p *page) include(c *command) error {
	variable, captures := c.get("set")
	stubName, hasStub := c.get("stub")
	d := p.document()
	stub, stubKnown := d.blocks[stubName]
	switch wait, given := c.get("wait"); {
	case given && !strings.EqualFold(wait, "yes") && !strings.EqualFold(wait, "no"):
		return failf(`invalid value "%s" in the "wait" parameter`, wait)
	case captures && hasStub:
		return failf(`"set" and "stub" cannot be used together in "include" SSI command`)
	case hasStub && !stubKnown:
		return failf(`"stub"="%s" for "include" not found`, stubName)
	}
	uri, args, err := p.target(c)
	if err != nil {
		return err
	}
	sub := p.r.Subrequest(uri, args, &p.included)
	if sub == nil {
		return failf(`"%s" is not included`, uri)
	}
	defer sub.Release()
	p.included = included{sub: sub, next: p.Next, use: intoPage}
	if captures {
		p.included.use = intoVariable
	} else if hasStub {
		p.included.use = intoPageOrStub
	}
	if !sub.Run() {
		p.r.Outbox.Retract()
		return errCutShort
	}
	switch {
	case captures && sub.Out.Status >= 300:
		return d.store(&d.variables, strings.ToLower(variable), "")
	case captures:
		return d.store(&d.variables, strings.ToLower(variable), loop.View(p.included.captured))
	case hasStub && !p.included.written:
		stubPage := pages.Get(sub)
		stubPage.begin(sub, p.settings)
		stubPage.Next = p.Next
		return stubPage.scanner.feed(loop.Bytes(stub), true, stubPage)
	}
	return nil
}

func (p *page) target(c *command) (uri, args string, err error) {
	virtual, isVirtual := c.get("virtual")
	file, isFile := c.get("file")
	if isVirtual == isFile {
		return "", "", failf(`"include" SSI command needs either "virtual" or "file"`)
	}
	target, err := p.expand(virtual + file)
	if err != nil {
		return "", "", err
	}
	var folder string
	if !strings.HasPrefix(target, "/") {
		folder = p.r.URI[:strings.LastIndexByte(p.r.URI, '/')+1]
	}
	uri, args, safe := p.r.SafeURI(p.r.Arena.Join(target))
	if !safe {
		return "", "", failf(`"%s" is not included`, target)
	}
	return p.r.Arena.Join(folder, uri), args, nil
}
