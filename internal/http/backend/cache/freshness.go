package cache

import (
	"cmp"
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
	for i := range fields {
		switch f := &fields[i]; {
		case ignored.Has(f.ID):
		case f.ID == header.SetCookie, f.ID == header.Vary && header.HasToken(f.Value, "*"):
			v.forbidden = true
		case f.ID == header.XAccelExpires && accel == nil:
			accel = f
		case f.ID == header.Expires && expires == nil:
			expires = f
		case f.ID == header.CacheControl:
			control.add(parseControls(f.Value))
		}
	}
	v.WhileUpdating = control.whileUpdating.seconds
	v.OnError = max(control.whileUpdating.seconds, control.onError.seconds)
	if accel != nil {
		text, absolute := strings.CutPrefix(accel.Value, "@")
		if n, ok := parseDelta(text); ok {
			v.Expires = n
			v.forbidden = v.forbidden || n == 0
			if !absolute {
				v.Expires += now
			}
			return v
		}
	}
	switch {
	case control.forbidden:
		v.forbidden = true
	case control.age.given:
		v.Expires = now + control.age.seconds
	case expires != nil:
		at, ok := header.ParseDate(expires.Value)
		v.Expires = at
		v.forbidden = v.forbidden || !ok || at < now
	}
	return v
}

type delta struct {
	seconds int64
	given   bool
}

// controls is what matters here of Cache-Control.
type controls struct {
	forbidden                   bool
	age, whileUpdating, onError delta
}

// add takes in a later field, whose times replace the earlier ones.
func (c *controls) add(later controls) {
	c.forbidden = c.forbidden || later.forbidden
	c.age = cmp.Or(later.age, c.age)
	c.whileUpdating = cmp.Or(later.whileUpdating, c.whileUpdating)
	c.onError = cmp.Or(later.onError, c.onError)
}

// parseControls reads one field. Of a time that is given twice, the first counts.
func parseControls(value string) (c controls) {
	var sharedAge delta
	for item := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == ';' || r == ' ' || r == '\t' }) {
		var into *delta
		name, text, _ := strings.Cut(item, "=")
		switch is := func(known string) bool { return header.EqualFold(strings.Trim(name, `"`), known) }; {
		case is("no-cache"), is("no-store"), is("private"):
			c.forbidden = true
		case is("max-age"):
			into = &c.age
		case is("s-maxage"):
			into = &sharedAge
		case is("stale-while-revalidate"):
			into = &c.whileUpdating
		case is("stale-if-error"):
			into = &c.onError
		}
		if into != nil && !into.given {
			seconds, ok := parseDelta(text)
			*into = delta{seconds, true}
			c.forbidden = c.forbidden || !ok
		}
	}
	c.age = cmp.Or(sharedAge, c.age)
	c.forbidden = c.forbidden || c.age.given && c.age.seconds == 0
	return c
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
