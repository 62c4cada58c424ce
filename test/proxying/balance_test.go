package proxying_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"warmline/test/scenario"
)

// named runs backends that answer with their letters. A request for /hold waits until the test ends.
func named(t *testing.T, letters string) (addrs []string, holding chan string) {
	holding = make(chan string, 16)
	for _, letter := range strings.Split(letters, "") {
		addrs = append(addrs, scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hold" {
				holding <- letter
				<-r.Context().Done()
			}
			if r.URL.RawQuery == "fail="+letter {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, letter)
		}).Addr)
	}
	return addrs, holding
}

// balanced runs an upstream block, in which A, B and C are servers and NOBODY refuses connections.
func balanced(t *testing.T, upstream, location string) (*scenario.Proxy, chan string) {
	t.Helper()
	t.Parallel()
	addrs, holding := named(t, "abc")
	upstream = strings.NewReplacer("NOBODY", `{{listen "nobody"}}`, "A", addrs[0], "B", addrs[1], "C", addrs[2]).Replace(upstream)
	return scenario.Start(t, `upstream app { `+upstream+` }
		server { listen {{listen}}; add_header Tried $upstream_status always; location / { proxy_pass http://app; `+location+` } }`,
		scenario.None), holding
}

func wantTurns(t *testing.T, p *scenario.Proxy, target, want string) {
	t.Helper()
	got, c := "", p.Dial()
	for range want {
		got += c.Get(target).WantStatus(200).Body
	}
	if got != want {
		t.Fatalf("servers %q, want %q", got, want)
	}
}

func TestWeightsInterleave(t *testing.T) {
	p, _ := balanced(t, "zone z 64k; server A weight=5; server B; server C; server NOBODY down;", "")
	wantTurns(t, p, "/", "aabacaaaabacaa")
}

func TestAFailedServerRestsAndTheBackupServes(t *testing.T) {
	p, _ := balanced(t, "server NOBODY max_fails=2 fail_timeout=1h; server A backup;", "")
	for _, tried := range []string{"502, 200", "502, 200", "200"} {
		p.Get("/").Want(200, "a").WantHeader("Tried", tried)
	}
}

func TestStatusesMoveARequestOnWithinItsTries(t *testing.T) {
	p, _ := balanced(t, "server A max_fails=0; server NOBODY max_fails=0; server B backup;",
		"proxy_next_upstream error http_503; proxy_next_upstream_tries 2;")
	p.Get("/?fail=a").WantStatus(502).WantHeader("Tried", "503, 502")
}

func TestAPOSTMovesOnOnlyIfItWasNotSent(t *testing.T) {
	p, _ := balanced(t, "server NOBODY; server A; server B backup;", "proxy_next_upstream error http_503;")
	p.Dial().Post("/?fail=a", "body").Want(503, "a").WantHeader("Tried", "502, 503")
}

func TestLeastConnAvoidsTheBusy(t *testing.T) {
	p, holding := balanced(t, "least_conn; server A; server B;", "")
	p.Dial().Send(scenario.Request("GET", "/hold", ""))
	wantTurns(t, p, "/", strings.Repeat(map[string]string{"a": "b", "b": "a"}[<-holding], 4))
}

func TestMaxConns(t *testing.T) {
	p, holding := balanced(t, "random; server A max_conns=1; server B max_conns=1;", "")
	for range 2 {
		p.Dial().Send(scenario.Request("GET", "/hold", ""))
		<-holding
	}
	p.Get("/").WantStatus(502)
}

func TestHashesChooseAsNginxDoes(t *testing.T) {
	t.Parallel()
	reference := scenario.Reference(t)
	addrs, _ := named(t, "abcde")
	config := scenario.Config[[]string]{Data: addrs, HTTP: `
		{{define "servers"}}{{range $i, $a := .}}server {{$a}} {{if eq $i 1}}weight=3{{else if eq $i 2}}down{{end}};{{end}}{{end}}
		upstream plain { hash $arg_k; {{template "servers" .}} }
		upstream ring { hash $arg_k consistent; {{template "servers" .}} }
		upstream client { ip_hash; {{template "servers" .}} }
		server { listen {{listen}}; set_real_ip_from 127.0.0.1; location / { proxy_pass http://$arg_u; } }`}
	ours := config.Start(t).Dial()
	config.Nginx = reference
	theirs := config.Start(t).Dial()
	for _, upstream := range []string{"plain", "ring", "client"} {
		for i := range 200 {
			target, from := fmt.Sprintf("/?u=%s&k=key%d", upstream, i), fmt.Sprintf("X-Real-IP: 10.%d.%d.1", i, i*7%256)
			ours.Get(target, from).Want(200, theirs.Get(target, from).Body)
		}
	}
}

func TestLoopsShareTheBalance(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "each of its workers balances alone")
	addrs, _ := named(t, "abc")
	p := scenario.Config[[]string]{Main: "worker_processes 4;", Data: addrs, HTTP: `
		upstream app { server {{index . 0}} weight=5; server {{index . 1}} weight=3; server {{index . 2}} weight=2; }
		server { listen {{listen}}; keepalive_requests 10000; location / { proxy_pass http://app; } }`}.Start(t)
	var mu sync.Mutex
	var all sync.WaitGroup
	counts := map[string]int{}
	// A hundred clients spill over to every loop. Two of them make half of the requests.
	for i := range 102 {
		c, requests := p.Dial(), 50
		if i%51 == 0 {
			requests = 2500
		}
		all.Go(func() {
			for range requests {
				letter := c.Get("/").Body
				mu.Lock()
				counts[letter]++
				mu.Unlock()
			}
		})
	}
	all.Wait()
	for letter, share := range map[string]int{"a": 5000, "b": 3000, "c": 2000} {
		if off := counts[letter] - share; max(off, -off) > share/50 {
			t.Fatalf("requests by server: %v", counts)
		}
	}
}
