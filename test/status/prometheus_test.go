package status

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"warmline/test/certs"
	"warmline/test/scenario"
)

const monitoring = "../../packaging/monitoring/"

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command(scenario.Need(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	text, err := os.ReadFile(monitoring + "dashboard.json")
	scenario.Must(t, err)
	scenario.Must(t, json.Unmarshal(text, &dashboard))
	grafana := strings.NewReplacer("$instance", ".*", "$upstream", ".*", "$site", ".*", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, grafana.Replace(target.Expr))
		}
	}
	for _, v := range dashboard.Templating.List {
		if v.Type == "query" {
			queries = append(queries, regexp.MustCompile(`label_values\((\w+), (\w+)\)`).ReplaceAllString(v.Query, `$1{$2!=""}`))
		}
	}
	return queries
}

func hasData(t *testing.T, addr, query string) bool {
	c := scenario.Dial(t, addr)
	defer c.Close()
	response := c.Get("/api/v1/query?query=" + url.QueryEscape(query))
	if response.Status == 503 { // it is still starting
		return false
	}
	var answer struct {
		Data struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	scenario.Must(t, json.Unmarshal([]byte(response.WantStatus(200).Body), &answer))
	return len(answer.Data.Result) > 0 && string(answer.Data.Result[0].Value[1]) != `"NaN"`
}

func TestPrometheusScrapesAndTheDashboardHasData(t *testing.T) {
	scenario.Differs(t, "nginx has no such status")
	prometheus := scenario.Need(t, "prometheus")
	p := scenario.Config[*scenario.Backend]{
		Data: scenario.Serve(t, answerOK), Files: map[string]string{"site.pem": certs.SelfSigned("a.test").Bundle()},
		HTTP: `upstream app { server {{.Addr}}; keepalive_requests 3; }
			proxy_cache_path cache keys_zone=pages:1m; proxy_cache pages; limit_req_zone $host zone=slow:32k rate=1r/m;` + site + `
			server { listen {{listen}}; listen {{listen "tls"}} ssl; server_name a.test; limit_req zone=slow;
				ssl_certificate site.pem; ssl_certificate_key site.pem; }`,
	}.Start(t)
	p.Get("/", "Host: a.test")
	p.Get("/", "Host: a.test").WantStatus(503)
	handshake, err := tls.Dial("tcp", p.AddrOf("tls"), &tls.Config{InsecureSkipVerify: true})
	scenario.Must(t, err)
	_ = handshake.Close()
	rules, err := filepath.Abs(monitoring + "alerts.yml")
	scenario.Must(t, err)
	p.WriteFile("prometheus.yml", fmt.Sprintf(`{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [%q],
scrape_configs: [{job_name: warmline, metrics_path: /status, static_configs: [{targets: [%q]}]}]}`, rules, p.Addr()))
	addr := scenario.FreeAddr(t)
	scenario.Run(t, addr, exec.Command(prometheus, "--web.listen-address="+addr,
		"--config.file="+p.Path("prometheus.yml"), "--storage.tsdb.path="+p.Path("tsdb")))
	get(p, "/", 60)
	t.Parallel() // only now: Prometheus takes seconds to find its target, which other tests can use

	queries := append(dashboardQueries(t), `ALERTS{alertname="WarmlineAdvice", kind="retired_early"}`)
	if len(queries) < 20 {
		t.Fatalf("found only %d queries", len(queries))
	}
	text, err := os.ReadFile(rules)
	scenario.Must(t, err)
	for _, query := range append(queries, regexp.MustCompile(`warmline_\w+`).FindAllString(string(text), -1)...) {
		scenario.Eventually(t, "data for "+query, func() bool {
			get(p, "/", 1)
			return hasData(t, addr, query)
		})
	}
	promtool(t, p.Get("/status").Body, "check", "metrics")
	promtool(t, "", "check", "rules", rules)
}

func TestAlertsFireOnWhatTheVerdictsSay(t *testing.T) {
	begin(t)
	promtool(t, "", "test", "rules", "testdata/alerts_test.yml")
}
