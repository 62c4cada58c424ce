package cache

import (
	"strings"

	"warmline/internal/diskcache"
	"warmline/internal/wire/header"
)

// maxSeconds, about 35,000 years, leaves room to add times.
const maxSeconds = 1 << 40

// A verdict is what a response's header says about caching it. Expires is 0 if it names no time.
type verdict struct {
	diskcache.Lifetime
	forbidden bool
}

// judge reads a header as nginx does: X-Accel-Expires outranks Cache-Control, which outranks Expires.
func judge(fields header.List, ignored header.Mask, now int64) verdict {
	var v verdict
	var control controls
	var accel, expires *header.Field
	for i := len(fields) - 1; i >= 0; i-- { // so that of repeated fields the first counts
		switch f := &fields[i]; {
		case ignored.Has(f.ID):
		case f.ID == header.SetCookie, f.ID == header.Vary && header.HasToken(f.Value, "*"):
			v.forbidden = true
		case f.ID == header.XAccelExpires:
			accel = f
		case f.ID == header.Expires:
			expires = f
		case f.ID == header.CacheControl:
			control.read(f.Value)
		}
	}
	v.WhileUpdating, v.OnError = control.whileUpdating.seconds, max(control.whileUpdating.seconds, control.onError.seconds)
	if accel != nil {
		text, absolute := strings.CutPrefix(accel.Value, "@")
		if n, ok := parseDelta(text); ok {
			if v.Expires, v.forbidden = n, v.forbidden || n == 0; !absolute {
				v.Expires += now
			}
			return v
		}
	}
	age := control.sharedAge
	if !age.given {
		age = control.age
	}
	switch {
	case control.forbidden:
		v.forbidden = true
	case age.given:
		v.Expires, v.forbidden = now+age.seconds, v.forbidden || age.seconds == 0
	case expires != nil:
		at, ok := header.ParseDate(expires.Value)
		v.Expires, v.forbidden = at, v.forbidden || !ok || at < now
	}
	return v
}

type delta struct {
	seconds int64
	given   bool
}

// controls is what matters here of Cache-Control.
type controls struct {
	forbidden                              bool
	age, sharedAge, whileUpdating, onError delta
}

func (c *controls) read(value string) {
	for item := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == ';' || r == ' ' || r == '\t' }) {
		var into *delta
		name, text, _ := strings.Cut(item, "=")
		switch is := func(known string) bool { return header.EqualFold(strings.Trim(name, `"`), known) }; {
		case is("no-cache"), is("no-store"), is("private"):
			c.forbidden = true
		case is("max-age"):
			into = &c.age
		case is("s-maxage"):
			into = &c.sharedAge
		case is("stale-while-revalidate"):
			into = &c.whileUpdating
		case is("stale-if-error"):
			into = &c.onError
		}
		if into != nil {
			seconds, ok := parseDelta(text)
			*into, c.forbidden = delta{seconds, true}, c.forbidden || !ok
		}
	}
}

func parseDelta(text string) (seconds int64, ok bool) {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return 0, false
		}
		seconds = min(seconds*10+int64(text[i]-'0'), maxSeconds)
	}
	return seconds, text != ""
}

// complete applies *_cache_valid where the header names no time, and tells whether the response may be stored.
func (v *verdict) complete(s *settings, status int, now int64) bool {
	if seconds := s.validFor(status); v.Expires == 0 && seconds > 0 {
		v.Expires = now + seconds
	}
	return !v.forbidden && v.Expires != 0
}
