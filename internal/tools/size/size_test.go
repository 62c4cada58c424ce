package size

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"warmline/internal/tools/accesslog"
)

func setup() Setup {
	return Setup{Workers: 1, Servers: 1, Limits: DefaultLimits(), Ports: DefaultPorts}
}

func TestOnePassAgreesWithAPoolOfEachSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var unlimited idleList
		limited := make([][]int32, 7) // oldest first, for each size
		var busy []int32
		for range 200 {
			if n := len(busy); n > 0 && rapid.Bool().Draw(t, "ends") {
				i := rapid.IntRange(0, n-1).Draw(t, "request")
				unlimited.put(0, busy[i], 1)
				for size, idle := range limited {
					idle = append(idle, busy[i])
					limited[size] = idle[max(0, len(idle)-size):]
				}
				busy = slices.Delete(busy, i, i+1)
				continue
			}
			server := rapid.Int32Range(0, 3).Draw(t, "server")
			busy = append(busy, server)
			_, need := unlimited.take(server)
			for size, idle := range limited {
				i := len(idle) - 1
				for ; i >= 0 && idle[i] != server; i-- {
				}
				if found := need > 0 && need <= size; found != (i >= 0) {
					t.Fatalf("a pool of %d holds %v, but the request for %d is said to need %d", size, idle, server, need)
				} else if found {
					limited[size] = slices.Delete(idle, i, i+1)
				}
			}
		}
	})
}

func TestEstimateMatchesArithmetic(t *testing.T) {
	s := setup()
	s.Sizes = []int{10, 30}
	s.BackendWorkers = 30
	// Bursts that hardly ever overlap reuse exactly what the pool holds.
	report, err := Estimate(Load{Rate: 4000, Latency: time.Microsecond, Slowest: time.Microsecond, Burst: 40}, s)
	if err != nil {
		t.Fatal(err)
	}
	a := report.Upstreams[0]
	if a.Needed != 40 || a.Keepalive != 48 || math.Abs(a.Row(30).Reuse-0.75) > 0.005 || math.Abs(a.Row(10).TimeWait-180_000) > 1000 {
		t.Errorf("got %+v", a)
	}
	if text := strings.Join(a.Warnings, "\n"); !strings.Contains(text, `Ports run out with "keepalive 30" or less`) || !strings.Contains(text, "Backend workers run out") {
		t.Errorf("got the warnings:\n%s", text)
	}
}

// A request is what a log's line tells.
type request struct {
	end, took        int64
	pid              int
	upstream, server string
}

func sampleRequests(n int) (all []request) {
	random := rand.New(rand.NewPCG(2, 2))
	for i := range n {
		upstream := random.IntN(2)
		all = append(all, request{1_800_000_000_000 + int64(i), 5 + random.Int64N(60), 700 + random.IntN(2),
			[]string{"api", "web"}[upstream], fmt.Sprintf("127.0.0.%d:808%d", 1+random.IntN(3), upstream)})
	}
	return all
}

func seconds(ms int64) string { return fmt.Sprintf("%d.%03d", ms/1000, ms%1000) }

var variable = regexp.MustCompile(`\$(\w+|\{\w+\})`)

func render(all []request, format string) (lines []string) {
	for _, r := range all {
		lines = append(lines, variable.ReplaceAllStringFunc(format, func(name string) string {
			switch at := time.UnixMilli(r.end).UTC(); name {
			case "$msec":
				return seconds(r.end)
			case "$time_local":
				return at.Format("02/Jan/2006:15:04:05 -0700")
			case "$request_time", "$upstream_response_time":
				return seconds(r.took)
			case "$pid":
				return fmt.Sprint(r.pid)
			case "$proxy_host":
				return r.upstream
			case "$upstream_addr":
				return r.server
			case "$request":
				return "GET /a HTTP/1.1"
			}
			return `a, \"msec\": \\`
		})+"\n")
	}
	return lines
}

func replayText(s Setup, name, text, format string) (*Report, error) {
	log, err := NewLog(s)
	if err == nil {
		err = log.Read(name, strings.NewReader(text), format)
	}
	if err != nil {
		return nil, err
	}
	return log.Replay()
}

func mustReplay(t *testing.T, text, format string) *Report {
	t.Helper()
	report, err := replayText(setup(), "log", text, format)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestLogsAsPeopleSaveThemGiveTheSameAnswer(t *testing.T) {
	requests := sampleRequests(3000)
	lines := render(requests, SuggestedFormat)
	clean := strings.Join(lines, "")
	want := mustReplay(t, clean, "")
	if len(want.Upstreams) != 2 || want.Log.Replayed != 3000 || want.Upstreams[0].Workers != 2 || want.Upstreams[0].Servers != 3 {
		t.Fatalf("got %+v", want)
	}
	shuffled := slices.Clone(lines)
	rand.New(rand.NewPCG(3, 3)).Shuffle(len(lines), reflect.Swapper(shuffled))
	const (
		bare  = `$msec $request $upstream_response_time $pid $proxy_host $upstream_addr`
		busy  = `$remote_addr [$time_local] "$request" "$http_user_agent" t=$msec,$pid,$proxy_host,$upstream_addr,$upstream_response_time`
		plain = `{"ua":"$http_user_agent", "tags":["msec"], "msec" : $msec,"pid":"$pid","up":{"proxy_host":"$proxy_host",` +
			`"upstream_addr":"$upstream_addr"},"upstream_response_time":"$upstream_response_time"}`
	)
	in := func(format string) string { return strings.Join(render(requests, format), "") }
	renamed := strings.ReplaceAll(plain, `"upstream_`, `"u_`)
	for name, c := range map[string]struct {
		text, format string
		skipped      int64
	}{
		"CRLF and BOM":      {"\xef\xbb\xbf" + strings.ReplaceAll(clean, "\n", "\r\n"), "", 0},
		"blank lines":       {"\n" + strings.Join(lines, " \n\n"), "", 0},
		"out of order":      {strings.Join(shuffled, ""), "", 0},
		"no final newline":  {strings.TrimSuffix(in(bare), "\n"), bare, 0},
		"cut last line":     {clean + lines[0][:len(lines[0])-4], "", 1},
		"cut in an address": {in(bare) + "1800000003.000 GET / HTTP/1.1 0.010 700 api 127.0.0.1:80", bare, 1},
		"junk":              {clean + "\xff\xfejunk\n" + strings.Repeat("x", 3*accesslog.MaxLine) + "\n", "", 2},
		"truncated in use":  {"\x00\x00\x00" + clean, "", 0},
		"not proxied":       {clean + `1800000001.000 700 0.000 - "-" "-"` + "\n" + `1800000001.000 700 0.000 api "api" "0.000"` + "\n", "", 0},
		"gzipped twice":     {zipped(strings.Join(lines[:9], "")) + zipped(strings.Join(lines[9:], "")), "", 0},
		"its own format":    {in(busy), busy, 0},
		"JSON":              {in(plain) + `{"msec":18`, "", 1},
		"JSON by format":    {in(renamed), renamed, 0},
	} {
		got := mustReplay(t, c.text, c.format)
		if !reflect.DeepEqual(got.Upstreams, want.Upstreams) || got.Log.Skipped != c.skipped {
			t.Errorf("%s: got %+v, %+v\nwant %+v", name, got.Log, got.Upstreams, want.Upstreams)
		}
	}
	cut := mustReplay(t, zipped(clean)[:9000], "")
	if cut.Log.Replayed == 0 || !strings.Contains(strings.Join(cut.Notes, ""), "cut short") {
		t.Errorf("half a gzipped log gave %+v, %v", cut.Log, cut.Notes)
	}
}

func TestAFirstLineMayBeCutAnywhere(t *testing.T) {
	const object = `{"msec":$msec,"up":{"upstream_response_time":"$upstream_response_time"}}`
	for written, format := range map[string]string{SuggestedFormat: "", object: "", "$msec $request_time": "$msec $request_time"} {
		lines := render(sampleRequests(20), written)
		rest := strings.Join(lines[1:], "")
		want := mustReplay(t, rest, format)
		for cut := 1; cut < len(lines[0])-1; cut++ {
			got := mustReplay(t, lines[0][cut:]+rest, format)
			if !reflect.DeepEqual(got.Upstreams, want.Upstreams) || got.Log.Skipped != 1 {
				t.Fatalf("after %q: got %+v, %+v\nwant %+v", lines[0][cut:], got.Log, got.Upstreams, want.Upstreams)
			}
		}
	}
}

func TestPortsRunOutWithoutAPool(t *testing.T) {
	report, err := Estimate(Load{Rate: 1000, Latency: time.Microsecond, Slowest: time.Microsecond, Burst: 1}, setup())
	if err != nil || !strings.HasPrefix(strings.Join(report.Upstreams[0].Warnings, ""), "Ports run out without a pool: ") {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestEachAttemptOfALineIsARequest(t *testing.T) {
	for _, format := range []string{`$msec $upstream_addr $upstream_response_time $status`, `$msec,$upstream_addr,$upstream_response_time,$status`} {
		line := strings.NewReplacer("$msec", "1800000000.000", "$upstream_addr", "[::1]:1, unix:/s, [::1]:2 : [::1]:1",
			"$upstream_response_time", "0.100, -, 0.200 : 0.300", "$status", "200").Replace(format)
		a := mustReplay(t, line+"\n", format).Upstreams[0]
		if a.Requests != 3 || a.Servers != 2 || math.Abs(a.Latency-0.2) > 0.002 {
			t.Errorf("%s: got %+v", line, a)
		}
	}
}

func TestStoreSortsAcrossRuns(t *testing.T) {
	var s store
	random := rand.New(rand.NewPCG(4, 4))
	const n = 2*runLength + 5
	for _, i := range random.Perm(n) {
		s.add(record{start: int64(i/2 - 9), duration: uint32(i), server: uint32(i % 300), worker: 7, vague: i%2 == 0})
	}
	seen := 0
	for group := range s.groups {
		for _, r := range group {
			if i := int(r.duration); i/2 != seen/2 || r != (record{int64(i/2 - 9), uint32(i), uint32(i % 300), 7, i%2 == 0}) {
				t.Fatalf("record %d is %+v", seen, r)
			}
			seen++
		}
	}
	if seen != n {
		t.Errorf("%d records of %d came back", seen, n)
	}
}

func TestUselessLogsNameTheCause(t *testing.T) {
	requests := sampleRequests(2)
	for _, c := range []struct{ written, format, want string }{
		{accesslog.Combined, "", "$upstream_response_time"},
		{accesslog.Combined, "combined", "lacks $upstream_response_time"},
		{"$request_time", "$request_time", "lacks $msec"},
		{`{"msec":$msec}`, "", "lacks $upstream_response_time"},
		{"$msec", "main", `no log_format is named "main"`},
		{accesslog.Combined, SuggestedFormat, "none of the 2 lines fits the format, beginning with log:1"},
		{`$msec 1 0.001 - "-" "-"`, "", "none of the 2 requests in the log went to a backend"},
		{"\xff\xfe1\x00", "", "UTF-16"},
		{"", "", "empty"},
	} {
		if _, err := replayText(setup(), "log", strings.Join(render(requests, c.written), ""), c.format); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q as %q: got %v, want %q", c.written, c.format, err, c.want)
		}
	}
}

type oneFile string

func (f oneFile) Glob(string) ([]string, error)   { return nil, fs.ErrNotExist }
func (f oneFile) ReadFile(string) ([]byte, error) { return []byte(f), nil }

func TestConfigurationGivesFormatWorkersAndUpstreams(t *testing.T) {
	const format = `[$time_local] $upstream_addr $upstream_response_time`
	s := setup()
	err := s.ReadConfig(oneFile("\xef\xbb\xbfworker_processes 3;\r\nhttp { lua_thing on;\r\n"+`
		log_format timed escape=json '[$time_local] ' '$upstream_addr $upstream_response_time';
		access_log other.log; server { access_log /var/log/api.log timed buffer=4k; }
		upstream api { server 127.0.0.1:8080; server 127.0.0.2:8080; server 127.0.0.3:8080; keepalive 5; keepalive_requests 10; } }`), "nginx.conf")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.Join(render(sampleRequests(3000), format), "")
	report, err := replayText(s, "old/api.log.2.gz", text, "")
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	report.WriteText(&out)
	for _, want := range []string{"upstream api: keepalive", "each of 3 workers", "as written", `"keepalive_requests 10"`, "no $msec", "3 servers are taken for one"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
	_, err = replayText(s, "standard input", text, "")
	if err == nil || !strings.Contains(err.Error(), "several formats (combined, timed)") {
		t.Errorf("got %v", err)
	}
}

func TestReadingALineDoesNotAllocate(t *testing.T) {
	log, _ := NewLog(setup())
	for format, split := range map[string]accesslog.Splitter{
		SuggestedFormat: accesslog.NewTextFormat(SuggestedFormat), `{"msec":"$msec","request_time":$request_time,"x":"y"}`: accesslog.JSONFormat{},
	} {
		line := []byte(strings.TrimSpace(render(sampleRequests(1), format)[0]))
		if n := testing.AllocsPerRun(1000, func() { _ = log.addLine(split, line, false) }); n > 0 || log.summary.Replayed == 0 {
			t.Errorf("%s: %v allocations, %+v", format, n, log.summary)
		}
	}
}

func FuzzLog(f *testing.F) {
	f.Add(strings.Join(render(sampleRequests(3), SuggestedFormat), ""), "")
	f.Add(`{"msec":1.5,"a":[{"b":"\""}],"upstream_response_time":"0.1, 0.2"}`+"\n", "")
	f.Add("1.000 a:1, b:2 0.001 : 9\n", "$msec $upstream_addr $request_time")
	f.Fuzz(func(t *testing.T, text, format string) {
		report, err := replayText(setup(), "log", text, format)
		if err != nil {
			return
		}
		for _, a := range report.Upstreams {
			for i, row := range a.Rows {
				if !(row.Reuse >= 0 && row.Reuse < 1) || i > 0 && row.Reuse < a.Rows[i-1].Reuse {
					t.Errorf("got the rows %+v", a.Rows)
				}
			}
		}
		report.WriteText(io.Discard)
	})
}
