package loading_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"slices"
	"strings"
	"testing"

	"warmline/internal/conf"
	"warmline/test/scenario"
)

// Numbers that are multiplied, added or allocated without a check end a request with a panic, or the worker.
var extremes = []string{"0", "1", "9007199254740992", "9223372036854775807"}

// numericSettings returns each directive of a server that takes only numbers, with each extreme.
func numericSettings() (lines []string) {
	for _, e := range directives() {
		words := strings.Fields(e.Syntax)
		numeric := !slices.ContainsFunc(words, func(word string) bool {
			return !slices.Contains([]string{"number", "size", "time", "rate", "level", "length", "timeout"}, word)
		})
		if e.In&conf.Server == 0 || e.Support != conf.Implemented || len(words) == 0 || !numeric {
			continue
		}
		// The other protocols share the relay's code with these two.
		if family, _, _ := strings.Cut(e.Name, "_"); slices.Contains([]string{"uwsgi", "scgi", "grpc", "memcached", "tunnel"}, family) {
			continue
		}
		for _, value := range extremes {
			lines = append(lines, e.Name+strings.Repeat(" "+value, len(words))+";")
			if len(words) == 2 {
				lines = append(lines, e.Name+" 8 "+value+";", e.Name+" "+value+" 4k;")
			}
		}
	}
	return lines
}

func TestExtremeNumbersHarmNoWorker(t *testing.T) {
	scenario.Differs(t, "the directives are warmline's")
	page := strings.Repeat("<!--# echo var=\"host\" -->text\n", 400)
	answer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, page)
	})
	listener, err := net.Listen("tcp", scenario.FreeAddr(t))
	scenario.Must(t, err)
	defer func() { _ = listener.Close() }()
	go func() { _ = fcgi.Serve(listener, answer) }()
	shared := fmt.Sprintf(`proxy_cache_path cache keys_zone=z:1m; proxy_cache z; proxy_cache_key $host$uri; proxy_cache_valid 1m;
		proxy_cache_lock on; gzip on; ssi on; upstream web { server %s max_fails=0; } upstream cgi { server %s max_fails=0; }`,
		scenario.Serve(t, answer).Addr, listener.Addr())

	// Each server is the default of a socket of its own, since that one's settings apply to the request's header.
	const server = `server { listen unix:%s/%d; %s
		location /proxy { proxy_pass http://web; }
		location /fastcgi { fastcgi_pass cgi; fastcgi_param REQUEST_METHOD $request_method; fastcgi_param SERVER_PROTOCOL HTTP/1.1; } }` + "\n"
	lines, sockets := numericSettings(), scenario.Dir(t)
	servers := func() (text string) {
		for n, line := range lines {
			text += fmt.Sprintf(server, sockets, n, line)
		}
		return text
	}
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return load(t, "events { } http { "+shared+fmt.Sprintf(server, sockets, 0, line)+"}") != nil
	})
	if len(lines) < 100 {
		t.Fatalf("only %d settings load", len(lines))
	}
	p := scenario.Config[struct{}]{HTTP: shared + servers(), Files: map[string]string{"page.html": page}, Alerts: true}.Start(t)
	worker := p.Worker()
	for n, line := range lines {
		for _, request := range []string{
			scenario.Request("GET", "/page.html", "", "Accept-Encoding: gzip", "Connection: close"),
			scenario.Request("GET", fmt.Sprint("/proxy/", n), "", "Connection: close"),
			scenario.Request("POST", "/proxy", page, "Connection: close"),
			scenario.Request("POST", "/fastcgi", page, "Connection: close"),
		} {
			// Any answer will do, or none: under "limit_rate 1" the header alone takes minutes.
			c := scenario.Dial(t, fmt.Sprintf("unix:%s/%d", sockets, n)).Send(request)
			if !strings.Contains(line, "limit_rate 1;") {
				_, _ = io.Copy(io.Discard, c.Reader)
			}
			c.Close()
		}
		if log := p.File("error.log") + p.Output(); strings.Contains(log, "panic") || strings.Contains(log, "fatal error") {
			t.Fatalf("a fault under %s", line)
		}
	}
	if p.Worker() != worker {
		t.Fatal("the worker was replaced")
	}
}
