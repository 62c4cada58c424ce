package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"warmline/internal/process"
	"warmline/internal/status/statuspage"
	"warmline/internal/tools/quick"
)

const usage = `Usage: %[1]s [-?hvVtTq] [-s signal] [-p prefix] [-e filename] [-c filename] [-g directives]

Options:
  -?,-h         : this help
  -v            : show version and exit
  -V            : show version and build details, then exit
  -t            : test configuration and exit
  -T            : test configuration, dump it and exit
  -q            : suppress non-error messages during configuration testing
  -s signal     : send signal to the running server: stop, quit, reopen, reload
  -p prefix     : set prefix path (default: %[2]s/)
  -e filename   : set the error log for the time before the configuration's is open
  -c filename   : set configuration file (default: %[3]s)
  -g directives : set global directives out of configuration file

Commands (each takes --help):
`

// optionalModules are those that warmline has, and that nginx has only if it is built with them.
const optionalModules = "--with-http_ssl_module --with-http_v2_module --with-http_realip_module " +
	"--with-http_addition_module --with-http_sub_module --with-http_gunzip_module --with-http_gzip_static_module " +
	"--with-http_auth_request_module --with-http_random_index_module --with-http_secure_link_module " +
	"--with-http_slice_module --with-http_stub_status_module"

// serverFlags are nginx's flags, which may be joined ("-tq") and may touch their values ("-cFILE").
type serverFlags struct {
	process.Options
	signal string
	// switches holds the letters of the flags that take no value.
	switches string
}

func parseServerFlags(args []string) (*serverFlags, error) {
	f := &serverFlags{Options: process.Options{Program: os.Args[0]}}
	values := map[byte]*string{'p': &f.Prefix, 'c': &f.ConfFile, 'e': &f.ErrorLog, 'g': &f.Globals, 's': &f.signal}
	long := map[string]string{"--help": "-h", "--version": "-v"}
	for len(args) > 0 {
		letters, ok := strings.CutPrefix(cmp.Or(long[args[0]], args[0]), "-")
		if !ok {
			return nil, fmt.Errorf(`invalid option: "%s"`, args[0])
		}
		for args = args[1:]; letters != ""; {
			letter := letters[0]
			letters = letters[1:]
			switch {
			case strings.IndexByte("?hvVtTq", letter) >= 0:
				f.switches += string(letter)
			case values[letter] == nil:
				return nil, fmt.Errorf(`invalid option: "%c"`, letter)
			case letters != "":
				*values[letter], letters = letters, ""
			case len(args) == 0:
				return nil, fmt.Errorf(`option "-%c" requires parameter`, letter)
			default:
				*values[letter], args = args[0], args[1:]
			}
		}
	}
	if _, known := process.Signals[f.signal]; f.signal != "" && !known {
		return nil, fmt.Errorf(`invalid option: "-s %s"`, f.signal)
	}
	return f, nil
}

func (f *serverFlags) has(letters string) bool { return strings.ContainsAny(f.switches, letters) }

func runServer(args []string) int {
	f, err := parseServerFlags(args)
	if err != nil {
		name := (&process.Options{Program: os.Args[0]}).Identity().Name
		fmt.Fprintf(os.Stderr, "%s: %v; try %[1]s -h\n", name, err)
		return 1
	}
	err = f.adoptSwitch()
	if err != nil {
		return fail(1, err)
	}
	if f.has("?hvV") {
		f.printAbout()
	}
	if f.has("tT") || !f.has("?hvV") && f.signal == "" { // a slip in it must not keep a server from being stopped
		f.StatusAddress, err = statusAddress()
		if err != nil {
			return fail(1, err)
		}
	}
	switch {
	case f.has("tT"):
		var dump io.Writer
		if f.has("T") {
			dump = os.Stdout
		}
		return process.Test(&f.Options, f.has("q"), dump)
	case f.has("?hvV"):
		return 0
	case f.signal != "":
		return process.Signal(&f.Options, process.Signals[f.signal])
	}
	return process.Run(&f.Options)
}

// statusAddress returns the address that the environment names for the status, or "".
func statusAddress() (string, error) {
	typed := os.Getenv(statuspage.AddressVariable)
	if typed == "" {
		return "", nil
	}
	addr, err := quick.Address(typed, "0.0.0.0")
	if err != nil {
		return "", fmt.Errorf("%s: %w", statuspage.AddressVariable, err)
	}
	return addr, nil
}

func (f *serverFlags) printAbout() {
	id := f.Identity()
	fmt.Fprintf(os.Stderr, "%[1]s version: %[1]s/%[2]s\n", id.Name, id.Version)
	if f.has("V") {
		fmt.Fprintf(os.Stderr, "built by %s as warmline/%s, following nginx %s\n", runtime.Version(), process.Version, id.NginxVersion)
		paths := defaultPaths(f.Program)
		// Tools such as certbot look for these words.
		fmt.Fprintf(os.Stderr, "TLS SNI support enabled\nconfigure arguments: --prefix=%s --conf-path=%s %s\n",
			paths.Prefix, paths.ConfFile, optionalModules)
	}
	if f.has("?h") {
		fmt.Fprintf(os.Stderr, usage, id.Name, process.DefaultPrefix, process.DefaultConfFile)
		for _, sub := range subcommands() {
			fmt.Fprintf(os.Stderr, "  %-13s : %s\n", sub.name, sub.summary)
		}
	}
}
