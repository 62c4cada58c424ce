package status

import (
	"fmt"

	"warmline/internal/metric"
	"warmline/internal/upstream/pool"
)

// Traffic is the account of a server, or of all in an upstream.
type Traffic struct {
	Active int `json:"active"`
	Idle   int `json:"idle"`
	Queued int `json:"queued"`
	// Total is counted since the server was added, and InWindow during the report's window.
	Total    pool.Counters `json:"-"`
	InWindow pool.Counters `json:"-"`
	// Times is a server's response times in the window, or nil.
	Times *metric.Spread `json:"-"`

	Service

	// The rest is derived by [Report.Complete].
	Requests      int64        `json:"requests"`
	Reused        int64        `json:"reused"`
	FailedDials   int64        `json:"failed_dials"`
	Dials         Breakdown    `json:"dials"`
	Closes        Breakdown    `json:"closes"`
	Failures      Breakdown    `json:"failures"`
	Retries       Breakdown    `json:"retries"`
	ConnectTime   Histogram    `json:"connect_time"`
	ResponseTime  Histogram    `json:"response_time"`
	Responses     metric.Codes `json:"responses"`
	SentBytes     int64        `json:"sent_bytes"`
	ReceivedBytes int64        `json:"received_bytes"`
	Duration      Histogram    `json:"duration"`
	Recent        Recent       `json:"recent"`
}

// A Histogram counts durations. The first bucket ends at 250 µs, each next one at twice that, and the last never.
type Histogram struct {
	Count   int64                 `json:"count"`
	Sum     Seconds               `json:"sum_seconds"`
	Buckets [metric.Buckets]int64 `json:"buckets"`
}

func histogram(h *metric.Histogram) Histogram {
	return Histogram{Count: h.Count(), Sum: Seconds(h.Micros) / 1e6, Buckets: h.Counts}
}

var (
	dialReasons  = namesOfAll[pool.DialReason](len(pool.Counters{}.Dials))
	closeReasons = namesOfAll[pool.CloseReason](len(pool.Counters{}.Closes))
	faultNames   = namesOfAll[pool.Fault](len(pool.Counters{}.Failures))
)

func (t *Traffic) add(other *Traffic) {
	t.Active += other.Active
	t.Idle += other.Idle
	t.Queued += other.Queued
	t.Total.Add(&other.Total, 1)
	t.InWindow.Add(&other.InWindow, 1)
	t.Service.add(&other.Service)
	if other.Times != nil {
		t.Times.Add(other.Times, 1)
	}
}

func (t *Traffic) derive(window Seconds) {
	c := &t.Total
	t.Requests = c.Requests
	t.Reused = c.Reused
	t.FailedDials = c.FailedDials
	t.Dials = Breakdown{dialReasons, c.Dials[:]}
	t.Closes = Breakdown{closeReasons, c.Closes[:]}
	t.Failures = Breakdown{faultNames, c.Failures[:]}
	t.Retries = Breakdown{faultNames, c.Retries[:]}
	t.ConnectTime = histogram(&c.ConnectTime)
	t.ResponseTime = histogram(&c.ResponseTime)
	t.Duration = histogram(&c.Duration)
	t.Responses = c.Responses
	t.SentBytes = c.Sent
	t.ReceivedBytes = c.Received
	t.Service.derive(serverOutcomes)
	t.Recent = Summarize(&t.InWindow, t.Times, window)
	t.Recent.Unserved = t.Windowed.Unserved()
}

// Complete fills in what follows from the servers' counters: sums, rates and verdicts.
func (r *Report) Complete(scratch *Scratch) {
	var atBackends int64
	var times metric.Spread
	for i := range r.Upstreams {
		u := &r.Upstreams[i]
		u.Keepalive = describe(&u.Policy)
		u.Where = Printable(u.Policy.Where)
		times = metric.Spread{}
		u.Traffic = Traffic{Queued: u.Waiting, Times: &times}
		for j := range u.Servers {
			u.Servers[j].derive(r.Window)
			u.add(&u.Servers[j].Traffic)
		}
		u.derive(r.Window)
		u.Times = nil
		atBackends += u.Hanging
	}
	r.Clients.Hanging = max(r.Clients.Hanging, atBackends)
	r.Clients.derive(clientOutcomes)
	r.Verdicts = judge(r, scratch)
}

// describe returns the arguments of the keepalive directive that is in force.
func describe(p *pool.Policy) string {
	switch {
	case p.Sessions:
		return "off"
	case p.PerLocation:
		return fmt.Sprint(p.Size, " local")
	case !p.Auto:
		return fmt.Sprint(p.Size)
	}
	text := "auto"
	if p.Min > 0 {
		text += fmt.Sprint(" min=", p.Min)
	}
	if p.Max > 0 {
		text += fmt.Sprint(" max=", p.Max)
	}
	return text
}
