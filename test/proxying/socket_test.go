package proxying_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestBackendSocketsHaveTheBuffersOfTheirLocation(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "the directives are newer than the reference")
	ss := scenario.Need(t, "ss")
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		out, _ := exec.Command(ss, "-Htmn", "state", "established", "src", r.RemoteAddr).CombinedOutput() // a failure shows in the body
		_, _ = w.Write(out)
	})
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }
		server {
			listen {{listen}}; proxy_socket_sndbuf 10k; proxy_socket_rcvbuf 20k;
			location /fixed { proxy_pass http://app; }
			location /adaptive { proxy_pass http://app; proxy_socket_sndbuf 0; proxy_socket_rcvbuf 0; }
		}`, backend)
	for path, fixed := range map[string]bool{"/fixed": true, "/adaptive": false} {
		memory := p.Get(path).WantStatus(200).Body // the kernel doubles each size
		if strings.Contains(memory, ",tb20480,") != fixed || strings.Contains(memory, ",rb40960,") != fixed {
			t.Errorf("%s: ss says %s", path, memory)
		}
	}
}
