package cache

import (
	"testing"

	"warmline/internal/wire/header"
)

func FuzzJudge(f *testing.F) {
	f.Add("max-age=60, stale-if-error=99999999999999999999", "Thu, 31 Dec 2093 23:55:55 GMT", "@5")
	f.Add(`no-cache="a, b";s-maxage=`, "0", "soon")
	f.Fuzz(func(t *testing.T, control, expires, accel string) {
		const now = 1_800_000_000
		fields := header.List{header.New("Cache-Control", control), header.New("Expires", expires)}
		if !judge(append(fields, header.New("Cache-Control", "private")), 0, now).forbidden {
			t.Fatal("a private response may be stored")
		}
		fields = append(fields, header.New("X-Accel-Expires", accel))
		if !judge(append(fields, header.New("Set-Cookie", "a=b")), 0, now).forbidden {
			t.Fatal("a response with a cookie may be stored")
		}
		if v := judge(fields, 0, now); !v.forbidden && (v.Expires < 0 || v.Expires+v.OnError < v.Expires || v.WhileUpdating < 0) {
			t.Fatalf("the times overflow: %+v", v)
		}
	})
}

func TestTimesThatAreGivenTwice(t *testing.T) {
	const now, forbidden = 1_800_000_000, -1
	for _, c := range []struct {
		fields  []string
		seconds int64
	}{
		{[]string{"max-age=600, max-age=1"}, 600},
		{[]string{"max-age=0, max-age=600"}, forbidden},
		{[]string{"max-age=0, s-maxage=600, s-maxage=1"}, 600},
		{[]string{"max-age=1", "max-age=600"}, 600},
		{[]string{"s-maxage=600", "max-age=1", "public"}, 1},
		{[]string{"max-age=0", "max-age=600"}, forbidden},
	} {
		var fields header.List
		for _, value := range c.fields {
			fields.Add(header.CacheControl, value)
		}
		if v := judge(fields, 0, now); v.forbidden != (c.seconds == forbidden) || !v.forbidden && v.Expires != now+c.seconds {
			t.Errorf("%q gives %+v", c.fields, v)
		}
	}
}
