package pool_test

import (
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func TestGETIsRetriedWhenReusedConnectionDies(t *testing.T) {
	t.Parallel()
	origin := scenario.Origin(t,
		scenario.Conn(scenario.Reply(200, "first"), scenario.ReadThenClose()),
		scenario.Conn(scenario.Reply(200, "second")),
	)
	client := scenario.Start(t, `
		upstream app { server {{.Addr}}; keepalive 4; }
		server { listen {{listen}}; location / { proxy_pass http://app; } }`, origin).Dial()

	client.Get("/").Want(200, "first")
	client.Get("/").Want(200, "second")
	origin.WantConnections(2)
}
