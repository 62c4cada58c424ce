package status

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"warmline/internal/status"
	"warmline/test/scenario"
)

func TestTomcatsRequestLimit(t *testing.T) {
	scenario.Differs(t, "nginx has no such status")
	catalina, addr := scenario.Need(t, "/usr/share/tomcat10/bin/catalina.sh"), scenario.FreeAddr(t)
	host, port, _ := strings.Cut(addr, ":")
	p := scenario.Config[string]{Data: addr, HTTP: `upstream app { server {{.}}; }` + site, Files: map[string]string{
		"tomcat/conf/server.xml": fmt.Sprintf(`<Server port="-1"><Service name="Catalina"><Connector address="%s" port="%s"/>
			<Engine name="Catalina" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine></Service></Server>`, host, port),
	}}.Start(t)
	cmd := exec.Command(catalina, "run")
	cmd.Env = append(os.Environ(), "CATALINA_BASE="+p.Path("tomcat"), "CATALINA_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
	scenario.Run(t, addr, cmd)
	t.Parallel() // only now: among the other tests, Java would get too little of the processor to start
	provoke(t, p, status.BackendRequestLimit, "closes each connection after 100 requests.*maxKeepAliveRequests", func() {
		c := p.Dial()
		defer c.Close()
		for range 100 {
			c.Get("/").WantStatus(404) // it has no application
		}
	})
}
