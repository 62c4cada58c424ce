// Package quick writes the configuration for "warmline proxy", and has the backends of "warmline demo".
package quick

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"warmline/internal/netaddr"
)

// DefaultListen is where the proxy listens unless told.
const DefaultListen = "127.0.0.1:8080"

// template takes the level of the log, the backends, what precedes the server, and how that begins.
const template = `daemon off;
worker_processes auto;
error_log stderr %s;

events {
    worker_connections 16384;
}

http {
    log_format brief '$remote_addr "$request" $status $body_bytes_sent $request_time $upstream_addr';
    access_log /dev/stdout brief;

    # An ordinary request must not say "Connection: close", or nothing would be reused.
    map $http_upgrade $connection_upgrade {
        default upgrade;
        ''      '';
    }

    map $http_host $forwarded_host {
        default $http_host;
        ''      $server_addr;
    }

    upstream app {
%s    }

%s    server {
%s        client_max_body_size 0;

        location / {
            proxy_pass http://app;
            proxy_set_header Host $forwarded_host;
            proxy_set_header X-Real-IP $remote_addr;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            proxy_set_header X-Forwarded-Host $forwarded_host;
            proxy_set_header X-Forwarded-Proto $scheme;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection $connection_upgrade;
            proxy_read_timeout 1h;
        }
    }
}
`

// Config returns the configuration of a proxy that listens on an address from [Address], for backends as typed.
func Config(listen string, backends []string) (string, error) {
	servers, err := serverLines(backends, []string{listen})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(template, "warn", servers, "", listenLines([]string{listen}, "")), nil
}

func listenLines(addrs []string, parameters string) (lines string) {
	for _, addr := range addrs {
		lines += "        listen " + addr + parameters + ";\n"
	}
	return lines
}

// serverLines returns the content of the upstream block. own are the proxy's addresses.
func serverLines(backends, own []string) (string, error) {
	if len(backends) == 0 {
		return "", errors.New("name at least one backend, such as 127.0.0.1:3000")
	}
	var servers strings.Builder
	for _, typed := range backends {
		backend, err := Address(typed, "127.0.0.1")
		if err != nil {
			return "", err
		}
		if slices.Contains(own, backend) || slices.Contains(own, strings.Replace(backend, "127.0.0.1:", "0.0.0.0:", 1)) {
			return "", fmt.Errorf("the proxy would pass requests to itself on %s; choose another address with --listen", backend)
		}
		fmt.Fprintf(&servers, "        server %s;\n", backend)
	}
	return servers.String(), nil
}

// Address reads "3000", ":3000", "host:3000", "http://host:3000/" or "unix:path".
// A lone port is on loopback; after a lone colon it is on emptyHost.
func Address(typed, emptyHost string) (string, error) {
	text := typed
	if rest, ok := strings.CutPrefix(text, "http://"); ok {
		text = strings.TrimSuffix(rest, "/")
	}
	if _, isPort := netaddr.ParsePort(text); isPort {
		text = "127.0.0.1:" + text
	} else if strings.HasPrefix(text, ":") {
		text = emptyHost + text
	}
	e, err := netaddr.ParseEndpoint(text)
	switch {
	case strings.Contains(text, "://"):
		err = errors.New("only http:// works without a configuration file")
	case strings.ContainsAny(text, " \t\r\n;{}\"'\\#$"):
		err = errors.New("it has a character that no address has")
	case err == nil && strings.Trim(text, "0123456789") == "":
		err = netaddr.ErrInvalidPort
	}
	if err != nil {
		return "", fmt.Errorf("%q is not an address (%w); write PORT, HOST:PORT or unix:PATH", typed, err)
	}
	e.Port = cmp.Or(e.Port, 80)
	return e.String(), nil
}
