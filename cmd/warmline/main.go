// Command warmline is a reverse proxy that runs an nginx.conf unchanged.
//
// Appliances often have certificates with a negative serial number, which OpenSSL accepts.
//
//go:debug x509negativeserial=1
package main

import (
	"os"

	"warmline/internal/process"
	"warmline/internal/tools/compare/side"
)

// A subcommand is a first argument that is not a flag.
type subcommand struct {
	name, summary string
	// run gets the arguments after the name, and returns the exit status.
	run func(args []string) int
}

func subcommands() []subcommand {
	return []subcommand{
		{"proxy", "proxy to the given backends, with no configuration file", runProxy},
		{"demo", "proxy to two built-in backends", runDemo},
		{"compare", "show what warmline, or an edit, would change, without touching the live server", runCompare},
		{"check", "say which locations reuse their backend connections, also under nginx", runCheck},
		{"switch", "put warmline in the place of a running nginx, or nginx back", runSwitch},
		{"status", "show whether clients are served, and what to change", runStatus},
		{"drain", "take a server out of an upstream gracefully", runDrain},
		{"size", "recommend a keepalive size, from figures or an access log", runSize},
		{"upgrade", "replace the running server with the installed binary", runUpgrade},
	}
}

func main() {
	if process.IsWorker() {
		os.Exit(process.RunWorker())
	}
	if side.IsSide() {
		os.Exit(side.Main())
	}
	for _, sub := range subcommands() {
		if len(os.Args) > 1 && os.Args[1] == sub.name {
			os.Exit(sub.run(os.Args[2:]))
		}
	}
	os.Exit(runServer(os.Args[1:]))
}
