package size

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"warmline/internal/tools/accesslog"
)

// maxAddresses limits the pairs of upstream and server in a log.
const maxAddresses = 50_000

// A Log collects the requests of access logs, and then replays them.
type Log struct {
	setup   Setup
	blocks  map[string]*block
	servers []*server
	// known finds a server's index by the upstream's name as logged, a space and the address.
	known map[string]uint32
	// workers numbers the process IDs; pids is the way back.
	workers map[int64]uint32
	pids    []int64
	store   store
	summary LogSummary
	notes   []string

	line    accesslog.Fields
	seen    accesslog.Fields
	clock   clock
	key     []byte
	pending []record
}

// NewLog returns an empty log.
func NewLog(setup Setup) (*Log, error) {
	return &Log{setup: setup, blocks: map[string]*block{}, known: map[string]uint32{}, workers: map[int64]uint32{}}, setup.check()
}

var errUnreadable = errors.New("the line does not fit the format")

func (l *Log) skip(name string, number int) {
	l.summary.Skipped++
	if l.summary.FirstSkipped == "" {
		l.summary.FirstSkipped = fmt.Sprintf("%s:%d", name, number)
	}
}

func (l *Log) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

// addLine takes a line. One without a newline may have been cut, and must not bring anything new.
func (l *Log) addLine(split accesslog.Splitter, line []byte, unended bool) error {
	f := &l.line
	*f = (accesslog.Fields{})
	if !split.Split(line, f) {
		return errUnreadable
	}
	for i := range f {
		if f[i] != nil {
			l.seen[i] = []byte{}
		}
	}
	stamp, times := f[accesslog.ExactTime], f[accesslog.UpstreamTimes]
	if stamp == nil {
		stamp = f[accesslog.AnyTime]
	}
	if times == nil {
		times = f[accesslog.RequestTime]
	}
	end, exact, ok := l.clock.read(stamp)
	if !ok || times == nil || unended && l.mayBeCut(line) {
		return errUnreadable
	}
	total, err := l.collect(times)
	if err != nil {
		return err
	}
	if len(l.pending) == 0 || string(f[accesslog.Status]) == "101" {
		l.summary.NotProxied++
		return nil
	}
	// A slow client mostly delays the end of a response, not the start of the request.
	if whole, ok := parseMillis(f[accesslog.RequestTime]); ok && whole <= math.MaxUint32 {
		total = max(total, whole)
	}
	start, worker := end-total, l.worker()
	for _, r := range l.pending {
		r.start = start
		r.worker = worker
		r.vague = !exact
		start += int64(r.duration)
		l.store.add(r)
	}
	l.summary.Replayed++
	l.summary.vague = l.summary.vague || !exact
	return nil
}

// mayBeCut tells whether the line ends in a value that we use, and that looks incomplete.
func (l *Log) mayBeCut(line []byte) bool {
	for kind, value := range l.line {
		if accesslog.Field(kind) == accesslog.Unwanted || value == nil || cap(value)-len(value) != cap(line)-len(line) {
			continue
		}
		switch accesslog.Field(kind) {
		case accesslog.ExactTime, accesslog.RequestTime, accesslog.UpstreamTimes:
			return bytes.LastIndexByte(value, '.') != len(value)-len(".000") || len(value) < len("0.000")
		case accesslog.UpstreamAddrs, accesslog.UpstreamName:
			last := string(value[bytes.LastIndexByte(value, ' ')+1:])
			return !slices.ContainsFunc(l.servers, func(s *server) bool { return s.name == last || s.block.name == last })
		case accesslog.WorkerID:
			pid, _ := parseNumber(value)
			_, known := l.workers[pid]
			return !known
		}
	}
	return false
}

// collect puts the line's attempts in l.pending, and returns their time together.
func (l *Log) collect(times []byte) (total int64, err error) {
	addrs, named := l.line[accesslog.UpstreamAddrs], l.line[accesslog.UpstreamAddrs] != nil
	for l.pending = l.pending[:0]; len(times) > 0; {
		var text, addr []byte
		text, times = cutItem(times)
		addr, addrs = cutItem(addrs)
		duration, ok := parseMillis(text)
		switch {
		case isAbsent(text):
		case !ok || duration > math.MaxUint32:
			return 0, errUnreadable
		case named && bytes.IndexByte(addr, ':') < 0: // "-", or the upstream's name where no server was live
		default:
			index, err := l.server(l.line[accesslog.UpstreamName], addr)
			if err != nil {
				return 0, err
			}
			l.pending = append(l.pending, record{duration: uint32(duration), server: index})
			total = total + duration
		}
	}
	return total, nil
}

func (l *Log) server(name, addr []byte) (uint32, error) {
	l.key = append(append(append(l.key[:0], name...), ' '), addr...)
	index, known := l.known[string(l.key)]
	if known {
		return index, nil
	}
	if len(l.known) >= maxAddresses {
		return 0, fmt.Errorf("the log names more than %d servers; is the format right?", maxAddresses)
	}
	blockName := string(name)
	if isAbsent(name) {
		blockName = l.setup.byAddress[string(addr)]
	}
	b := l.blocks[blockName]
	if b == nil {
		b = l.setup.newBlock(blockName)
		if len(addr) == 0 {
			b = l.setup.anonymousBlock(blockName)
		}
		l.blocks[blockName] = b
	}
	s := &server{block: b, index: anyServer}
	if len(addr) > 0 {
		s = b.addServer(string(addr))
	}
	hash := fnv.New64()
	hash.Write(l.key)
	index = uint32(len(l.servers))
	s.order = hash.Sum64()
	l.servers = append(l.servers, s)
	l.known[string(l.key)] = index
	return index, nil
}

// anyServer is the index of a stand-in for whichever of a block's servers has its turn.
const anyServer = -1

// worker returns 0 for any worker, or one of Workers by the client's connection, or after those a process.
func (l *Log) worker() uint32 {
	if pid, ok := parseNumber(l.line[accesslog.WorkerID]); ok && len(l.pids) < maxAddresses {
		index, known := l.workers[pid]
		if !known {
			index = uint32(l.setup.Workers + 1 + len(l.pids))
			l.pids = append(l.pids, pid)
			l.workers[pid] = index
		}
		return index
	}
	if id, ok := parseNumber(l.line[accesslog.ConnectionID]); ok {
		const scatter = 0x9e3779b97f4a7c15
		return 1 + uint32(uint64(id)*scatter>>32)%uint32(l.setup.Workers)
	}
	return 0
}

func (l *Log) workerOrder(index uint32) int64 {
	if i := int(index) - l.setup.Workers - 1; i >= 0 {
		return MaxWorkers + 1 + l.pids[i]
	}
	return int64(index)
}

// Replay runs all that was read. The order of the lines makes no difference.
func (l *Log) Replay() (*Report, error) {
	if l.summary.Replayed == 0 {
		return nil, l.whyEmpty()
	}
	var r replay
	random := rand.New(rand.NewPCG(1, 1))
	within := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for group := range l.store.groups {
		slices.SortFunc(group, l.compare)
		at := time.Duration(group[0].start) * time.Millisecond
		r.advance(at)
		for _, rec := range group {
			// Times are cut to the millisecond, or second. Spreading them keeps that from looking like bursts.
			start, end := within(time.Millisecond), within(time.Millisecond)+time.Duration(rec.duration)*time.Millisecond
			start, end = min(start, end), max(start, end)
			duration := end - start
			if rec.vague {
				start = within(time.Second)
			}
			s := l.servers[rec.server]
			idle := s.block.pool(cmp.Or(rec.worker, 1+random.Uint32N(uint32(l.setup.Workers))))
			if s.index == anyServer {
				s = s.block.inTurn(idle)
			}
			r.add(s, idle, at+start, duration)
		}
	}
	r.advance(math.MaxInt64)
	return l.report(), nil
}

func (l *Log) compare(a, b record) int {
	if a.duration != b.duration {
		return cmp.Compare(a.duration, b.duration)
	}
	return cmp.Or(cmp.Compare(l.servers[a.server].order, l.servers[b.server].order), cmp.Compare(l.workerOrder(a.worker), l.workerOrder(b.worker)))
}

func (l *Log) whyEmpty() error {
	switch s := l.summary; {
	case s.NotProxied > 0:
		return fmt.Errorf("none of the %d requests in the log went to a backend", s.NotProxied)
	case s.Skipped == 0:
		return errors.New("the log is empty")
	case slices.ContainsFunc(l.seen[:], func(f []byte) bool { return f != nil }) && lacking(&l.seen) != nil:
		return fmt.Errorf("%w\nIf it has them under other keys, give its log_format with --format or -c", lacking(&l.seen))
	}
	return fmt.Errorf("none of the %d lines fits the format, beginning with %s; check --format", l.summary.Skipped, l.summary.FirstSkipped)
}

func (l *Log) report() *Report {
	l.noteGaps()
	report := &Report{Log: &l.summary, Notes: l.notes}
	for _, name := range slices.Sorted(maps.Keys(l.blocks)) {
		b := l.blocks[name]
		if b.requests == 0 {
			continue
		}
		t := traffic{latency: b.busy / time.Duration(b.requests), rate: float64(b.requests) / max(b.last-b.first, time.Second).Seconds()}
		t.peak = max(t.rate, float64(b.busiest)/time.Minute.Seconds())
		setup := l.setup
		if l.pids != nil {
			setup.Workers = len(b.pools)
		}
		report.Upstreams = append(report.Upstreams, b.advise(setup, t))
	}
	slices.SortStableFunc(report.Upstreams, func(a, b Advice) int { return cmp.Compare(b.Requests, a.Requests) })
	return report
}

func (l *Log) noteGaps() {
	if l.summary.vague {
		l.note("The log has no $msec, so bursts within a second are not seen and the size may be too small.")
	}
	if l.seen[accesslog.UpstreamTimes] == nil {
		l.note("The log has no $upstream_response_time; $request_time stands in, so the size may be too large.")
	}
	if l.pids == nil {
		l.note("The log has no $pid; requests were spread evenly over --workers %d.", l.setup.Workers)
	}
	if l.seen[accesslog.UpstreamAddrs] == nil {
		l.note("The log has no $upstream_addr; requests went in turn to --servers %d.", l.setup.Servers)
	} else if b := l.blocks[""]; b != nil && len(b.servers) > 1 {
		l.note("%d servers are taken for one upstream. To tell upstreams apart, log $proxy_host or give the configuration with -c.", len(b.servers))
	}
}
