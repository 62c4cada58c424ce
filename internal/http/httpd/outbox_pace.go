package httpd

import (
	"time"

	"warmline/internal/loop"
)

// A pace is limit_rate and limit_rate_after.
type pace struct{ rate, after int64 }

// allowance returns how many of the pending bytes may be sent now, and sets the timer if that is none.
func (o *Outbox) allowance(pending int64) int {
	const mostAtOnce = 2 << 20
	pending = min(pending, mostAtOnce)
	if o.pace.rate == 0 || pending == 0 {
		return int(pending)
	}
	now, rate := o.r.Loop.Now(), float64(o.pace.rate)
	allowed := rate*((now-o.r.Started).Seconds()+1) + float64(o.pace.after-o.sent)
	worthSending := float64(min(pending, o.pace.rate/20+1))
	if allowed >= worthSending {
		return int(min(allowed, float64(pending)))
	}
	o.stuck = loop.Never
	o.timer.Set(now + time.Duration((worthSending-allowed)/rate*float64(time.Second)) + time.Millisecond)
	return 0
}

// A rateOverride replaces limit_rate for one request.
type rateOverride struct {
	bytes int64
	set   bool
}

// SetRate overrides limit_rate. 0 lifts the limit.
func (r *Request) SetRate(bytesPerSecond int64) { r.Outbox.rate = rateOverride{bytesPerSecond, true} }

func (r *Request) limitRate() {
	if !r.Outbox.rate.set {
		r.Outbox.rate.bytes = r.Size(r.Core().LimitRate)
	}
	if r.Outbox.rate.bytes > 0 {
		r.Outbox.pace = pace{r.Outbox.rate.bytes, r.Size(r.Core().LimitRateAfter)}
	}
}
