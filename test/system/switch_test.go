//go:build system

package system_test

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/scenario"
)

// The versions that the two servers give in the Server field.
const (
	servedByNginx    = "1.22"
	servedByWarmline = "1.31"
)

const (
	siteAddr = "127.0.0.1:80"
	siteFile = "/etc/nginx/sites-enabled/default"
	// quickSwitch is for the tests that are not about the comparison.
	quickSwitch = "warmline switch --no-compare --trial 500ms"
	quickBack   = "warmline switch --back --trial 500ms"
	// traces lists all that a switch may change.
	traces = "ls /usr/sbin /var/lib/warmline / | grep -i 'nginx\\|switch'; sha256sum /usr/sbin/nginx; dpkg-divert --list"
)

func installDeb(version string) string {
	return "dpkg -i /mnt/warmline_" + version + "_" + runtime.GOARCH + ".deb"
}

// A site is a machine with both packages, and a configuration that proxies to a backend of the test's.
type site struct {
	*machine
	// release lets requests for /slow be answered.
	release func()
	before  string
}

func newSite(t *testing.T, init, packages, listenOptions string) *site {
	released := make(chan struct{})
	s := &site{machine: boot(t, init, packages), release: sync.OnceFunc(func() { close(released) })}
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			w.(http.Flusher).Flush()
			<-released
		}
		hello(w, r)
	})
	t.Cleanup(s.release)
	s.run("rm " + siteFile + "; " + installDeb("1.0.0"))
	s.write(siteFile, fmt.Sprintf(`server { listen %s %s; access_log off;
		location / { proxy_pass http://%s; proxy_buffering off; } }`, siteAddr, listenOptions, backend.Addr))
	s.before = s.run(traces)
	return s
}

// wantServer waits until the program, and every process that accepts clients, is that server.
func (s *site) wantServer(version string) {
	s.t.Helper()
	wantText(s.t, s.run("nginx -v 2>&1; nginx -t 2>&1"), "nginx/"+version, "test is successful")
	s.await("test $(/proc/$(cat /run/nginx.pid)/exe -V 2>&1 | grep -c warmline) " + map[string]string{servedByNginx: "= 0", servedByWarmline: "!= 0"}[version])
	for range 20 {
		c := scenario.Dial(s.t, siteAddr)
		wantText(s.t, c.Get("/").Want(200, "hello").Header.Get("Server"), "nginx/"+version)
		c.Close()
	}
}

func (s *site) wantNoTrace() {
	s.t.Helper()
	if after := s.run(traces); after != s.before {
		s.t.Fatalf("before:\n%s\nafter:\n%s", s.before, after)
	}
}

// startLoad runs clients that send a POST on each new connection, and never repeat one, beside clients that keep theirs.
// Those repeat a GET that meets the close of an idle connection, as browsers do, since nginx gives no notice of that.
func startLoad(t *testing.T) (stop func()) {
	var stopped atomic.Bool
	var done atomic.Int64
	var clients sync.WaitGroup
	for i := range 8 {
		keeps := i%2 == 0
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: !keeps}, Timeout: 30 * time.Second}
		clients.Go(func() {
			defer client.CloseIdleConnections()
			for ; !stopped.Load(); time.Sleep(2 * time.Millisecond) { // the pause keeps the local ports from running out
				if err := fetch(client, map[bool]string{true: "GET", false: "POST"}[keeps]); err != nil {
					t.Errorf("a request failed after %d good ones: %v", done.Load(), err)
					return
				}
				done.Add(1)
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		clients.Wait()
		t.Logf("%d requests were answered", done.Load())
	})
	t.Cleanup(stop)
	scenario.Eventually(t, "the load to begin", func() bool { return done.Load() > 100 })
	return stop
}

func fetch(client *http.Client, method string) error {
	request, _ := http.NewRequest(method, "http://"+siteAddr, nil)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || string(body) != "hello" {
		return fmt.Errorf("%s: status %d, body %.100q, error %v", method, response.StatusCode, body, err)
	}
	return nil
}

func TestSwitch(t *testing.T) {
	debianRoot(t)
	packages := scenario.Dir(t)
	for _, version := range []string{"1.0.0", "1.0.1"} {
		run(t, "../../packaging/release", version, packages, runtime.GOARCH)
	}
	for name, c := range map[string]struct {
		init, listenOptions, start string
		test                       func(*site)
	}{
		"under systemd":                {withSystemd, "", "systemctl start nginx", thereAndBack},
		"from the init script":         {withoutSystemd, "", "/etc/init.d/nginx start", thereAndBack},
		"started without its path":     {withoutSystemd, "", "nginx", thereAndBack},
		"with reuseport":               {withoutSystemd, "reuseport", "/usr/sbin/nginx", thereAndBack},
		"as a service":                 {withSystemd, "", "systemctl start nginx", asAService},
		"packages under systemd":       {withSystemd, "", "systemctl start nginx", packagesComeAndGo},
		"packages without systemd":     {withoutSystemd, "", "/etc/init.d/nginx start", packagesComeAndGo},
		"failures under systemd":       {withSystemd, "", "systemctl start nginx", failuresLeaveNginx},
		"failures without systemd":     {withoutSystemd, "", "/usr/sbin/nginx", failuresLeaveNginx},
		"with a request that lasts":    {withSystemd, "", "systemctl start nginx", longRequestsSurvive},
		"comparing first":              {withoutSystemd, "", "/usr/sbin/nginx", comparesFirst},
		"with nginx stopped":           {withoutSystemd, "", "true", whileStopped},
		"with nginx built from source": {withoutSystemd, "", "true", ownLayout},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.init, packages, c.listenOptions)
			s.run(c.start)
			c.test(s)
		})
	}
}

func thereAndBack(s *site) {
	stop := startLoad(s.t)
	defer stop()
	wantText(s.t, s.run("warmline switch --dry-run"), "2. Compare", "Make /usr/sbin/nginx a link to /usr/sbin/warmline", "nothing was changed")
	s.wantNoTrace()
	for range 2 {
		s.run(quickSwitch)
		s.wantServer(servedByWarmline)
		wantText(s.t, s.run("warmline switch"), "is warmline already")
		wantText(s.t, s.run("warmline switch --back --dry-run"), "Put nginx back", "nothing was changed")
		wantText(s.t, s.run("nginx -s reload; warmline status --json"), `"reloads": 1`)
		// warmline gives notice before it closes a connection, so these clients need never repeat a request.
		strict := scenario.StartLoad(s.t, siteAddr, 2, scenario.Getting("/"))
		strict.Advance(100)
		s.run(quickBack)
		strict.Stop()
		s.wantServer(servedByNginx)
		s.wantNoTrace()
	}
	wantText(s.t, s.run(quickBack), "no switch")
}

const systemdFollows = `test "$(systemctl show -P MainPID nginx)" = "$(cat /run/nginx.pid)"; systemctl is-active nginx`

func asAService(s *site) {
	s.run(quickSwitch)
	s.await(systemdFollows)
	wantText(s.t, s.run("systemctl reload nginx; warmline status --json"), `"reloads": 1`)
	s.run("mv /var/log/nginx/error.log /tmp; invoke-rc.d nginx rotate")
	s.await("test -e /var/log/nginx/error.log")
	s.run("systemctl restart nginx")
	s.wantServer(servedByWarmline)
	s.run(quickBack)
	s.await(systemdFollows)
	s.wantServer(servedByNginx)
	s.run("systemctl stop nginx; ! grep -sx nginx /proc/[0-9]*/comm")
}

func packagesComeAndGo(s *site) {
	stop := startLoad(s.t)
	defer stop()
	s.run(quickSwitch)
	s.run("dpkg -i /var/cache/apt/archives/nginx_*.deb")
	s.await("test ! -e /run/nginx.pid.oldbin")
	s.wantServer(servedByWarmline)
	s.run(installDeb("1.0.1"))
	s.wantServer(servedByWarmline)
	wantText(s.t, s.run("/proc/$(cat /run/nginx.pid)/exe -V 2>&1"), "warmline/1.0.1")

	s.write("/etc/nginx/conf.d/own.conf", "upstream own { server 127.0.0.1:1; keepalive auto; }")
	wantText(s.t, s.refuse("dpkg -r warmline"), "nginx cannot run this configuration", "own.conf:1")
	s.wantServer(servedByWarmline)
	s.run("rm /etc/nginx/conf.d/own.conf; dpkg -r warmline; mkdir -p /var/lib/warmline")
	s.wantServer(servedByNginx)
	s.wantNoTrace()
	if changed := s.run("dpkg --verify nginx"); changed != "" {
		s.t.Fatal(changed)
	}
}

func failuresLeaveNginx(s *site) {
	stop := startLoad(s.t)
	defer stop()
	master := s.run("cat /run/nginx.pid")
	wantRefusal := func(script string, parts ...string) {
		s.t.Helper()
		wantText(s.t, s.refuse(script), append(parts, "Everything is as it was before")...)
		s.run("rm -f /etc/nginx/conf.d/*; test $(cat /run/nginx.pid) = " + master)
		s.await("! grep -sq warmline /proc/[1-9]*/maps")
		s.wantServer(servedByNginx)
		s.wantNoTrace()
	}
	s.write("/etc/nginx/conf.d/lua.conf", "lua_shared_dict a 1m;")
	wantRefusal(quickSwitch, "lua.conf:1")

	// A test of the configuration takes an address in use for the running server's.
	s.write("/etc/nginx/conf.d/taken.conf", "server { listen "+scenario.Serve(s.t, hello).Addr+"; }")
	wantRefusal(quickSwitch, "warmline did not start", "Address already in use")

	// The trial is under way once the successor is the only child that nginx has left.
	duringTrial := func(action string) string {
		return `children() { grep -ls "^PPid:.$1$" /proc/[0-9]*/status | cut -d/ -f3; }
			warmline switch --no-compare --trial 30s &
			until successor=$(children ` + master + `) && [ "$successor" = "$(cat /run/nginx.pid 2>/dev/null)" ]; do kill -0 $!; sleep 0.1; done
			` + action + "; wait $!"
	}
	wantRefusal(duringTrial("kill -HUP $!"), "hangup")
	wantRefusal(duringTrial("kill -KILL $successor"), "it has ended")
	stop() // the requests that a killed worker holds are lost
	wantRefusal(duringTrial("kill -KILL $(children $successor)"), "warmline is not healthy")
}

func longRequestsSurvive(s *site) {
	var responses []*http.Response
	for _, command := range []string{quickSwitch, quickBack} {
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + siteAddr + "/slow")
		scenario.Must(s.t, err)
		defer func() { _ = response.Body.Close() }()
		responses = append(responses, response) //nolint:bodyclose // deferred above
		s.run(command)
	}
	s.wantServer(servedByNginx)
	s.release()
	for _, response := range responses {
		if body, err := io.ReadAll(response.Body); err != nil || string(body) != "hello" {
			s.t.Errorf("from %s: %q, %v", response.Header.Get("Server"), body, err)
		}
	}
	s.await(systemdFollows + "; ! grep -sqa 'shutting dow[n]' /proc/[0-9]*/cmdline")
	s.wantServer(servedByNginx)
}

func comparesFirst(s *site) {
	stop := startLoad(s.t)
	defer stop()
	// An nginx that was patched answers otherwise than warmline.
	s.run("sed -i s/Forbidden/Verboten!/g /usr/sbin/nginx")
	s.write("/etc/nginx/conf.d/denied.conf", "server { listen 127.0.0.1:81; location / { deny all; } }")
	wantText(s.t, s.refuse("warmline switch"), "would behave differently", "denied.conf:1", "Everything is as it was before")
	s.wantServer(servedByNginx)
	wantText(s.t, s.run("rm /etc/nginx/conf.d/denied.conf; warmline switch"), "nothing differs")
	s.wantServer(servedByWarmline)
}

func whileStopped(s *site) {
	s.write("/tmp/foreground", "#!/bin/sh\nexec /usr/sbin/nginx -g 'daemon off;'")
	s.run("/tmp/foreground >/dev/null 2>&1 &")
	s.await("test -s /run/nginx.pid")
	wantText(s.t, s.refuse(quickSwitch), "daemon off")
	s.run("nginx -s stop")
	s.await("test ! -e /run/nginx.pid")
	wantText(s.t, s.run(quickSwitch), "none was started")
	s.run("nginx")
	s.wantServer(servedByWarmline)
	s.run("nginx -s stop")
	s.await("test ! -e /run/nginx.pid")
	s.run("dpkg -r --force-depends nginx")
	wantText(s.t, s.run(quickBack+"; test ! -L /usr/sbin/nginx; ! dpkg-divert --list | grep nginx"), "nginx is not installed")
}

// ownLayout switches an nginx that no package owns, and whose default configuration is another.
func ownLayout(s *site) {
	s.run(`mkdir /opt/sbin; sed 's,/etc/nginx/nginx.conf,/etc/nginx/other.conf,g' /usr/sbin/nginx >/opt/sbin/nginx; chmod +x /opt/sbin/nginx
		mv /etc/nginx/nginx.conf /etc/nginx/other.conf; ln -sf /opt/sbin/nginx /usr/sbin/nginx; /usr/sbin/nginx`)
	stop := startLoad(s.t)
	defer stop()
	wantText(s.t, s.run(quickSwitch), "Test /etc/nginx/other.conf", "/opt/sbin/nginx is warmline now", "dpkg does not own")
	s.wantServer(servedByWarmline)
	wantText(s.t, s.run("nginx -s reload; nginx -V 2>&1"), "--conf-path=/etc/nginx/other.conf")
	s.run(quickBack)
	s.wantServer(servedByNginx)
	if left := s.run("ls /opt/sbin"); strings.Contains(left, ".") {
		s.t.Fatal(left)
	}
}
