package headers

import (
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

type expiryKind uint8

const (
	off expiryKind = iota
	epoch
	maximum
	relative
	daily
)

type expiry struct {
	kind    expiryKind
	seconds int64
}

type expires struct {
	fixed expiry
	// value is set if the argument has variables.
	value        *session.Template
	fromModified bool
}

func (s *settings) setExpires(b *httpd.Builder, c *conf.Call) (err error) {
	e, text := &expires{fromModified: len(c.Args) == 2}, c.Args[len(c.Args)-1]
	if e.fromModified && c.Args[0] != "modified" {
		return c.Invalid(c.Args[0])
	}
	s.expires = e
	if strings.Contains(text, "$") {
		e.value, err = b.Template(c, text)
		return err
	}
	var ok bool
	e.fixed, ok = parseExpiry(text, e.fromModified)
	if !ok {
		return c.Invalid(text)
	}
	if e.fixed.kind == off {
		s.expires = nil
	}
	return nil
}

func parseExpiry(text string, fromModified bool) (expiry, bool) {
	switch text {
	case "off":
		return expiry{kind: off}, !fromModified
	case "epoch":
		return expiry{kind: epoch}, !fromModified
	case "max":
		return expiry{kind: maximum}, !fromModified
	}
	if timeOfDay, ok := strings.CutPrefix(text, "@"); ok {
		d, ok := conf.ParseDuration(timeOfDay)
		return expiry{daily, int64(d / time.Second)}, ok && d <= 24*time.Hour && !fromModified
	}
	text, past := strings.CutPrefix(strings.TrimPrefix(text, "+"), "-")
	d, ok := conf.ParseDuration(text)
	if past {
		d = -d
	}
	return expiry{relative, int64(d / time.Second)}, ok
}

func (e *expires) apply(r *httpd.Request) {
	when, ok := e.fixed, true
	if e.value != nil {
		when, ok = parseExpiry(r.Expand(e.value), e.fromModified)
	}
	if !ok || when.kind == off {
		return
	}
	date, control := "Thu, 01 Jan 1970 00:00:01 GMT", "no-cache"
	if when.kind == maximum {
		date = "Thu, 31 Dec 2037 23:55:55 GMT"
		control = "max-age=315360000"
	} else if when.kind != epoch {
		now := r.Loop.Wall()
		at := e.deadline(r, when, now)
		date = r.Arena.End(header.AppendDate(r.Arena.Begin(32), at))
		if when.seconds >= 0 && at >= now.Unix() {
			control = r.Arena.Join("max-age=", r.Arena.Int(at-now.Unix()))
		}
	}
	r.Out.Header.Set(header.Expires, date)
	r.Out.Header.Set(header.CacheControl, control)
}

func (e *expires) deadline(r *httpd.Request, when expiry, now time.Time) int64 {
	if when.kind == daily {
		year, month, day := now.Date()
		at := time.Date(year, month, day, 0, 0, int(when.seconds), 0, time.Local)
		if !at.After(now) {
			at = at.AddDate(0, 0, 1)
		}
		return at.Unix()
	}
	if e.fromModified && when.seconds != 0 {
		if modified, ok := header.ParseDate(r.Out.Header.Get(header.LastModified)); ok {
			return modified + when.seconds
		}
	}
	return now.Unix() + when.seconds
}
