// Package syslog is the "syslog:" destination of error_log and access_log.
package syslog

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
)

var facilities = []string{"kern", "user", "mail", "daemon", "auth", "intern", "lpr", "news", "uucp", "clock", "authpriv",
	"ftp", "ntp", "audit", "alert", "cron", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"}

const (
	scheme      = "syslog:"
	defaultPort = 514
	longestTag  = 32
)

// Declare adds the destination to a load.
func Declare(b *engine.Builder) {
	b.LogScheme(scheme, func(c *conf.Call, destination string) (logging.Sink, error) {
		o, err := parse(b, c, destination)
		if err != nil {
			return nil, err
		}
		rt := b.Runtime
		return engine.Keep(b, c.Name+" "+destination+" "+o.Server.String(), func() *logging.Syslog {
			s := logging.NewSyslog(o, len(rt.Shards))
			s.Trouble = func(err error) {
				rt.ErrorLog().Printf(logging.Error, "send() to syslog at %s failed (%s), lines are being lost", o.Server, conf.Cause(err))
			}
			return s
		}), nil
	})
}

func parse(b *engine.Builder, c *conf.Call, destination string) (o logging.SyslogOptions, err error) {
	// The tag stays nginx's, as the rules of syslog servers sort by it.
	server, tag, anonymous, severity := "", "nginx", false, int(logging.Info)
	o.Facility = slices.Index(facilities, "local7")
	err = c.Params(strings.Split(strings.TrimSuffix(strings.TrimPrefix(destination, scheme), ","), ","), conf.Params{
		"server=":    conf.Into(&server, conf.ParseText),
		"facility=":  conf.Into(&o.Facility, oneOf(facilities)),
		"severity=":  conf.Into(&severity, oneOf(logging.LevelNames[:])),
		"tag=":       conf.Into(&tag, parseTag),
		"nohostname": conf.Present(&anonymous),
	})
	if err != nil {
		return o, err
	}
	o.Origin = tag
	if !anonymous {
		host, _ := os.Hostname()
		o.Origin = strings.ToLower(host) + " " + tag
	}
	if c.Name == "access_log" {
		o.Severity = new(logging.Level(severity))
	}
	o.Server, err = resolve(b, c, server)
	return o, err
}

func resolve(b *engine.Builder, c *conf.Call, server string) (netaddr.Addr, error) {
	const hint = "write, for example, syslog:server=unix:/dev/log or syslog:server=192.0.2.1:514"
	if server == "" {
		return netaddr.Addr{}, c.Errorf("no syslog server specified").Hint(hint)
	}
	endpoint, err := netaddr.ParseEndpoint(server)
	if err != nil {
		return netaddr.Addr{}, c.Errorf(`%v in syslog server "%s"`, err, server).Hint(hint)
	}
	endpoint.Port = cmp.Or(endpoint.Port, defaultPort)
	addrs, ok := b.Resolve(endpoint)
	if !ok {
		return netaddr.Addr{}, c.Errorf(`host not found in syslog server "%s"`, server).Hint(hint)
	}
	return addrs[0], nil
}

func oneOf(words []string) func(string) (int, bool) {
	return func(word string) (int, bool) {
		i := slices.Index(words, word)
		return i, i >= 0
	}
}

func parseTag(tag string) (string, bool) {
	return tag, len(tag) <= longestTag && strings.Trim(strings.ToLower(tag), "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}
