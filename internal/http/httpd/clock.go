package httpd

import (
	"net/http"
	"strconv"
	"time"

	"warmline/internal/loop"
)

// A clock has the current second in the formats that requests need.
type clock struct {
	validUntil           loop.Instant
	date, local, iso8601 string
}

func (w *Worker) currentClock() *clock {
	c := &w.clock
	if w.Now() >= c.validUntil {
		now := w.Wall()
		c.validUntil = w.After(time.Second - time.Duration(now.Nanosecond()))
		c.date = now.UTC().Format(http.TimeFormat)
		c.local = now.Format("02/Jan/2006:15:04:05 -0700")
		c.iso8601 = now.Format("2006-01-02T15:04:05-07:00")
	}
	return c
}

// Date returns the value of the Date field.
func (w *Worker) Date() string { return w.currentClock().date }

// AppendSeconds appends a duration as nginx logs it: seconds, to the millisecond.
func AppendSeconds(dst []byte, d time.Duration) []byte {
	ms := max(d.Milliseconds(), 0)
	return appendThreeDigits(append(strconv.AppendInt(dst, ms/1000, 10), '.'), int(ms%1000))
}
