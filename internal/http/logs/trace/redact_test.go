package trace

import (
	"testing"

	"warmline/internal/wire/header"
)

func TestOnlyHarmlessValuesAreShown(t *testing.T) {
	for _, c := range []struct{ name, value, want string }{
		{"accept", "text/html", "text/html"},
		{"X-FORWARDED-FOR", "192.0.2.1", "192.0.2.1"},
		{"X-Api-Key", "secret", "(hidden)"},
		{"Anything-New", "secret", "(hidden)"},
		{"Cookie", "a=secret", "(hidden)"},
		{"X-Original-URI", "/?secret", "(hidden)"},
		{"Sec-WebSocket-Protocol", "bearer, secret", "(hidden)"},
		{"Referer", "https://a.test/page?token=secret", "https://a.test/page?(hidden)"},
		{"Location", "https://me:se;c@ret@a.test/@me#secret", "https://(hidden)@a.test/@me#(hidden)"},
		{"Location", "//me:secret@a.test", "//(hidden)@a.test"},
		{"Location", "/login?next=https://a.test/secret", "/login?(hidden)"},
		{"Location", "/cart;jsessionid=secret", "/cart;(hidden)"},
		{"Origin", "https://a.test", "https://a.test"},
	} {
		if got, want := describe(header.List{header.New(c.name, c.value)}), ", "+c.name+`: "`+c.want+`"`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
