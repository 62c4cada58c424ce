//go:build system

package system_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"warmline/test/scenario"
)

const chart = "../../packaging/helm/warmline"

// startCluster runs an API server without nodes, and points helm and kubectl at it.
func startCluster(t *testing.T) {
	dir, store, api := selfSigned(t), scenario.FreeAddr(t), scenario.FreeAddr(t)
	scenario.Run(t, store, exec.Command(scenario.Need(t, "etcd"), "--data-dir", dir+"/etcd", "--listen-peer-urls", "http://"+scenario.FreeAddr(t),
		"--listen-client-urls", "http://"+store, "--advertise-client-urls", "http://"+store))
	scenario.Must(t, os.WriteFile(dir+"/tokens", []byte("secret,admin,1,system:masters\n"), 0o600))
	server := scenario.Run(t, api, exec.Command(scenario.Need(t, "kube-apiserver"), "--etcd-servers=http://"+store,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--secure-port="+portOf(api),
		"--tls-cert-file="+dir+"/cert.pem", "--tls-private-key-file="+dir+"/key.pem", "--token-auth-file="+dir+"/tokens",
		"--service-account-issuer=https://localhost", "--service-account-key-file="+dir+"/cert.pem",
		"--service-account-signing-key-file="+dir+"/key.pem", "--service-cluster-ip-range=10.0.0.0/24"))
	t.Setenv("KUBECONFIG", dir+"/config")
	t.Setenv("HOME", dir)
	run(t, "kubectl", "config", "set-cluster", "c", "--server=https://"+api, "--certificate-authority="+dir+"/cert.pem")
	run(t, "kubectl", "config", "set-credentials", "u", "--token=secret")
	run(t, "kubectl", "config", "set-context", "c", "--cluster=c", "--user=u", "--namespace=shop")
	run(t, "kubectl", "config", "use-context", "c")
	for deadline := time.Now().Add(3 * time.Minute); exec.Command("kubectl", "get", "--raw", "/readyz").Run() != nil; time.Sleep(time.Second) {
		if server.Exited() || time.Now().After(deadline) {
			t.Fatal(server.Output())
		}
	}
	run(t, "kubectl", "create", "namespace", "shop")
	run(t, "kubectl", "label", "namespace", "shop", "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	run(t, "kubectl", "create", "serviceaccount", "default")
}

func field(t *testing.T, kind, path string) string {
	return run(t, "kubectl", "get", kind, "front-warmline", "-o", "jsonpath={"+path+"}")
}

func TestTheChart(t *testing.T) {
	binary := scenario.Binary(t)
	startCluster(t)
	var served [2]*scenario.Backend
	for i := range served {
		served[i] = scenario.ServeAt(t, fmt.Sprintf("127.0.0.%d:9000", 11+i), &http.Server{Handler: http.HandlerFunc(hello)})
	}
	const service = "app.shop.svc.cluster.local"
	values := "backend.port=9000,termination.delaySeconds=1,resolver=" + nameServer(t, service+",127.0.0.11", service+",127.0.0.12")
	said := run(t, "helm", "install", "front", chart, "--set", values)
	firstConfig := field(t, "configmap", `.data.nginx\.conf`)
	said += run(t, "helm", "upgrade", "front", chart, "--set", values+",metrics.enabled=true,autoscaling.enabled=true")
	if strings.Contains(strings.ToLower(said), "warning") {
		t.Fatal(said)
	}
	run(t, "kubectl", "get", "hpa/front-warmline", "pdb/front-warmline", "service/front-warmline-metrics")

	// The level is enforced on pods, and no controller runs to make them.
	spec := field(t, "deployment", ".spec.template.spec")
	createPod := func(name, spec string) error {
		cmd := exec.Command("kubectl", "create", "-f", "-")
		cmd.Stdin = strings.NewReader(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "` + name + `"}, "spec": ` + spec + "}")
		return cmd.Run()
	}
	scenario.Must(t, createPod("ours", spec))
	if createPod("root", strings.Replace(spec, `"runAsNonRoot":true`, `"runAsNonRoot":false`, 1)) == nil {
		t.Fatal("the level is not enforced")
	}

	k := &kubelet{t: t, binary: binary, config: firstConfig}
	scenario.Must(t, json.Unmarshal([]byte(spec), &k.spec))
	replicas := []*replica{k.start(), k.start()}
	load := scenario.StartLoad(t, k.serve(), 16, func(c *scenario.Client) *scenario.Response { return c.Post("/", "order") })
	load.Advance(500)

	k.config = field(t, "configmap", `.data.nginx\.conf`)
	replicas[0].mount(k.config)
	scenario.Eventually(t, "the new configuration", func() bool { return replicas[0].probe("/metrics") == 200 })

	for _, old := range replicas {
		k.start()
		k.stop(old)
		load.Advance(500)
	}
	load.Stop()
	if served[0].Accepted.Load() == 0 || served[1].Accepted.Load() == 0 {
		t.Fatal("a backend of the headless Service got nothing")
	}
}

func TestTheChartListensOnBothFamilies(t *testing.T) {
	rendered := run(t, "helm", "template", chart, "--show-only", "templates/configmap.yaml", "--set", "resolver=127.0.0.1")
	_, config, _ := strings.Cut(rendered, "nginx.conf: |\n")
	p := scenario.Config[struct{}]{Files: map[string]string{"chart.conf": config}}.Write(t)
	scenario.Run(t, "[::1]:8081", p.Command("-c", "chart.conf"))
	for _, host := range []string{"127.0.0.1", "[::1]"} {
		scenario.Dial(t, host+":8081").Get("/healthz").WantStatus(204)
		scenario.Dial(t, host+":8080").Get("/").WantStatus(502)
	}
	if strings.Contains(run(t, "helm", "template", chart, "--set", "ipv6=false"), "[::]") {
		t.Error("ipv6=false has no effect")
	}
}

// A kubelet runs the pod's container as local processes, and stands in for the Service.
type kubelet struct {
	t              *testing.T
	binary, config string
	spec           struct {
		Containers []struct {
			Args           []string
			ReadinessProbe struct{ HTTPGet struct{ Path string } }
			LivenessProbe  struct{ HTTPGet struct{ Path string } }
			Lifecycle      struct {
				PreStop struct{ Sleep struct{ Seconds int } }
			}
		}
	}
	started int

	mu        sync.Mutex
	endpoints []string
}

type replica struct {
	*scenario.Process
	t       *testing.T
	ip, dir string
}

// mount swaps a link, as for a ConfigMap. Each replica listens on a loopback address of its own.
func (r *replica) mount(config string) {
	version := scenario.Dir(r.t)
	config = regexp.MustCompile(`listen \[::\]:\d+;`).ReplaceAllString(config, "") // loopback has one IPv6 address
	scenario.Must(r.t, os.WriteFile(version+"/nginx.conf", []byte(strings.ReplaceAll(config, "listen ", "listen "+r.ip+":")), 0o644))
	scenario.Must(r.t, os.Symlink(version, r.dir+"/next"))
	scenario.Must(r.t, os.Rename(r.dir+"/next", r.dir+"/live"))
}

func (r *replica) probe(path string) int {
	c := scenario.Dial(r.t, r.ip+":8081")
	defer c.Close()
	return c.Get(path).Status
}

func (k *kubelet) start() *replica {
	const user = 65532
	k.started++
	r, container := &replica{t: k.t, ip: fmt.Sprint("127.0.1.", k.started), dir: scenario.Dir(k.t)}, k.spec.Containers[0]
	r.mount(k.config)
	scenario.Must(k.t, os.Chown(r.dir, user, user))
	args := strings.NewReplacer("/etc/warmline", r.dir, "/var/lib/warmline", r.dir).Replace(strings.Join(container.Args, " "))
	cmd := exec.Command(k.binary, strings.Fields(args)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	r.Process = scenario.Run(k.t, r.ip+":8081", cmd)
	if r.probe(container.ReadinessProbe.HTTPGet.Path) != 204 || r.probe(container.LivenessProbe.HTTPGet.Path) != 204 {
		k.t.Fatal("a probe fails")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.endpoints = append(k.endpoints, r.ip)
	return r
}

// stop takes the replica out of the Service some time after its termination has begun, as a cluster does.
func (k *kubelet) stop(r *replica) {
	delay := time.Duration(k.spec.Containers[0].Lifecycle.PreStop.Sleep.Seconds) * time.Second
	time.Sleep(delay / 2)
	k.mu.Lock()
	k.endpoints = slices.DeleteFunc(k.endpoints, func(ip string) bool { return ip == r.ip })
	k.mu.Unlock()
	time.Sleep(delay / 2)
	r.Signal(syscall.SIGQUIT)
	if r.Wait() != 0 {
		k.t.Fatal(r.Output())
	}
}

func (k *kubelet) serve() (addr string) {
	return scenario.Listen(k.t, "", func(p *scenario.Peer) {
		k.mu.Lock()
		pod, err := net.Dial("tcp", k.endpoints[p.Number%len(k.endpoints)]+":8080")
		k.mu.Unlock()
		if err == nil {
			go func() {
				_, _ = io.Copy(pod, p.TCPConn)
				_ = pod.Close()
			}()
			_, _ = io.Copy(p.TCPConn, pod)
		}
	}).Addr
}
