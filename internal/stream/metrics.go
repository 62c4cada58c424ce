package stream

import (
	"slices"
	"strconv"

	"warmline/internal/metric"
)

// metrics are the block's own counters. Those of its upstreams are the pool's.
type metrics struct{ open, ended, bytes *metric.Counter }

// The values of the label of metrics.bytes.
const (
	fromClients = iota
	toClients
)

var countedStatuses = []Status{StatusOK, StatusBadRequest, StatusForbidden, StatusInternalError, StatusBadGateway, StatusUnavailable}

func (b *Builder) declareMetrics() *metrics {
	var statuses []string
	for _, status := range countedStatuses {
		statuses = append(statuses, strconv.Itoa(int(status)))
	}
	return &metrics{
		open: b.Metric(metric.Spec{
			Name: "stream_sessions", Help: "Open sessions of the stream block.", Label: "protocol", Values: []string{"tcp", "udp"},
		}),
		ended: b.Metric(metric.Spec{
			Name: "stream_ended_sessions_total", Help: "Sessions of the stream block that have ended, by status.", Label: "status", Values: statuses,
		}),
		bytes: b.Metric(metric.Spec{
			Name: "stream_bytes_total", Help: "Bytes from and to clients of the stream block.", Label: "direction", Values: []string{"received", "sent"},
		}),
	}
}

func (s *Session) countOpen(change int64) {
	s.service.metrics.open.Add(s.Loop.ID, int(s.Client.Network()), change)
}

func (s *Session) countEnd() {
	s.service.metrics.ended.Add(s.Loop.ID, slices.Index(countedStatuses, s.status), 1)
	if s.outcome == metric.Served {
		s.outcome = metric.OutcomeOfStatus(int(s.status))
	}
	s.Client.Shard.Stats.Outcomes.Count(s.outcome, s.Loop.Now())
}

// CountAs overrides what the session's status says about the service.
func (s *Session) CountAs(outcome metric.Outcome) { s.outcome = outcome }

func (s *Session) countReceived(n int) {
	s.received += int64(n)
	s.service.metrics.bytes.Add(s.Loop.ID, fromClients, int64(n))
}

func (s *Session) countSent(n int) {
	s.sent += int64(n)
	s.service.metrics.bytes.Add(s.Loop.ID, toClients, int64(n))
}
