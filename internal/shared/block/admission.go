package block

import "warmline/internal/engine"

// An Admission records how a client was let in. A connection outlives the
// configuration that admitted it, and stays only while a newer one would do the same.
type Admission struct {
	generation int32
	// server is the [Server.Index] of the one that the greeters chose.
	server int32
	steps  Steps
}

// Admit returns the admission of a client that has been through the address's greeters, if there are any.
func (a *Address) Admit(chosen *Server) Admission {
	return Admission{generation: int32(a.config.Generation()), server: int32(chosen.Index), steps: a.steps}
}

// Granted is false for the zero Admission.
func (ad Admission) Granted() bool { return ad.generation != 0 }

// IsCurrent tells that the client was let in by the configuration that its loop runs now.
func (ad Admission) IsCurrent(c *engine.Client) bool {
	return int(ad.generation) == c.Shard.Generation()
}

// Readmit brings an admission up to the address's configuration, and returns
// the server that greets the client there. It returns nil if the client must leave.
func (a *Address) Readmit(c *engine.Client, ad *Admission) *Server {
	if int(ad.generation) == a.config.Generation() {
		return a.blockServers[ad.server]
	}
	if ad.steps != a.steps {
		return nil
	}
	server := a.Default
	for _, greeter := range a.greeters {
		if greeter.Review != nil && server != nil {
			server = greeter.Review(c)
		}
	}
	if server != nil {
		*ad = a.Admit(server)
	}
	return server
}
