package main

import (
	"fmt"
	"os"
	"strings"

	"warmline/internal/process"
	"warmline/internal/tools/quick"
)

const listenHelp = "`address` to listen on: PORT (on loopback), :PORT (everywhere), HOST:PORT or unix:PATH"

func runProxy(args []string) int {
	flags := newFlags("proxy", "ADDR... [--listen ADDR] [--domain NAME] [--print-config]",
		"Proxies to the backends (PORT, HOST:PORT or unix:PATH), with no configuration file.")
	listen := flags.String("listen", quick.DefaultListen, listenHelp)
	printOnly := flags.Bool("print-config", false, "print the configuration, as a start for your own, and exit")
	site := declareSiteFlags(flags)
	backends, status := parseFlags(flags, args)
	if status >= 0 {
		return status
	}
	if site.Domains != nil {
		return site.serve(flags, backends, *printOnly)
	}
	if err := checkUnused(flags); err != nil {
		return fail(2, err)
	}
	return serveQuickly(*listen, backends, *printOnly, func(string) {})
}

func runDemo(args []string) int {
	flags := newFlags("demo", "[--listen ADDR]", "Proxies to two built-in backends, which show the connection that each request used.")
	listen := flags.String("listen", quick.DefaultListen, listenHelp)
	if _, status := parseFlags(flags, args); status >= 0 {
		return status
	}
	var backends []string
	for _, name := range []string{"A", "B"} {
		addr, err := quick.DemoBackend(name)
		if err != nil {
			return fail(1, err)
		}
		backends = append(backends, addr)
	}
	return serveQuickly(*listen, backends, false, func(addr string) {
		fmt.Fprintf(os.Stderr, "Try it a few times:  curl http://%s/\n", addr)
	})
}

func serveQuickly(listen string, backends []string, printOnly bool, advise func(addr string)) int {
	addr, err := quick.Address(listen, "0.0.0.0")
	if err != nil {
		return fail(2, err)
	}
	config, err := quick.Config(addr, backends)
	if err != nil {
		return fail(2, err)
	}
	if printOnly {
		fmt.Print(config)
		return 0
	}
	return runBuiltIn(config, addr, backends, advise)
}

func runBuiltIn(config, addr string, backends []string, advise func(addr string)) int {
	statusAddr, err := quick.StatusAddress()
	if err != nil {
		return fail(1, err)
	}
	prefix, err := quick.NewPrefix(config)
	if err != nil {
		return fail(1, err)
	}
	defer func() { _ = os.RemoveAll(prefix) }()
	return process.Run(&process.Options{Program: "warmline", Prefix: prefix, ConfFile: quick.ConfFile, ConfText: config, StatusAddress: statusAddr,
		OnReady: func() {
			fmt.Fprintf(os.Stderr, "warmline is listening on %s, for %s. Ctrl-C stops it.\n", addr, strings.Join(backends, " and "))
			fmt.Fprintf(os.Stderr, "Its status page, open to this machine only:  http://%s/\n", statusAddr)
			fmt.Fprintf(os.Stderr, "The same in a terminal:  warmline status -p %s\n", prefix)
			advise(addr)
		}})
}
