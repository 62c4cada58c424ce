package check

import (
	"fmt"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/wire/header"
)

const (
	setHeader      = "proxy_set_header"
	clearField     = "`proxy_set_header Connection \"\";`"
	upgradeMapping = "`map $http_upgrade $connection_upgrade { default upgrade; '' ''; }`"
)

// fields returns the proxy_set_header directives for a name in a block, which may be nil.
func fields(s *scope, name string) (found []*conf.Node) {
	for i := 0; s != nil && i < len(s.all(setHeader)); i++ {
		if n := s.all(setHeader)[i]; len(n.Args) == 2 && strings.EqualFold(n.Args[0], name) {
			found = append(found, n)
		}
	}
	return found
}

// httpCauses returns what makes the request ask the backend to close, and the choices that led there.
func (r *request) httpCauses() (causes []Finding, when []string) {
	fallback := "1.1"
	if r.Target == OldNginx {
		fallback = "1.0"
	}
	version, versionLine := r.scope.setting("proxy_http_version", fallback)
	switch {
	case version == "2" && r.Target == OldNginx:
		return []Finding{r.finding(Rejected, versionLine.Pos, "nginx speaks HTTP/2 to backends only from 1.29.4, and will not start.",
			"Write `proxy_http_version 1.1;`.")}, nil
	case version == "2":
		return nil, nil
	}
	block := r.scope.nearest(setHeader)
	written, asksToKeep := fields(block, "Connection"), false
	if len(written) == 0 && r.Target == OldNginx {
		causes = append(causes, r.closeByDefault(block))
	}
	for _, n := range written {
		v := r.expand(n.Args[1], atPass)
		if v.open() {
			v = r.guessConnection(v, version)
		}
		when = union(when, v.when)
		asksToKeep = asksToKeep || header.HasToken(v.text, "keep-alive")
		if header.HasToken(v.text, "close") {
			causes = append(causes, r.closeAsWritten(n, v, block))
		} else if strings.EqualFold(n.Args[1], "upgrade") {
			r.warn(r.finding(FixedUpgrade, n.Pos, "Every request says `Connection: upgrade`, not only WebSocket handshakes. "+
				"Most backends keep the connection all the same, but some close it or refuse the request.",
				"Write "+upgradeMapping+" in the `http` block, and `proxy_set_header Connection $connection_upgrade;`."))
		}
	}
	if version == "1.0" {
		causes = append(causes, r.oldVersion(versionLine, asksToKeep)...)
	}
	return causes, when
}

// guessConnection decides a Connection field that the client supplies.
func (r *request) guessConnection(v value, version string) value {
	token, source := "close", v.written()
	if version == "1.0" {
		token = "keep-alive"
	}
	if r.choose(2) == 0 {
		return value{text: token, when: union(v.when, []string{fmt.Sprintf("`%s` is \"%s\"", source, token)})}
	}
	return value{when: union(v.when, []string{fmt.Sprintf("`%s` is not \"%s\"", source, token)})}
}

func (r *route) oldVersion(written *conf.Node, asksToKeep bool) []Finding {
	f := r.finding(HTTP10, r.blame("proxy_http_version"), "Requests go out as HTTP/1.0, so the backend closes.", "Write `proxy_http_version 1.1;`.")
	if asksToKeep {
		f.Summary = "HTTP/1.0 with `Connection: keep-alive` is reused only if the backend honours it, answers in HTTP/1.1 and gives a length."
		r.warn(f)
		return nil
	}
	if written == nil {
		f.Summary = "Requests go out as HTTP/1.0 by default, so the backend closes."
	}
	return []Finding{f}
}

func (r *route) closeByDefault(block *scope) Finding {
	if block == nil {
		return r.finding(ConnectionClose, r.pass.Pos, "Requests say `Connection: close` by default.", "Write "+clearField+".")
	}
	for outer := block.parent.nearest(setHeader); outer != nil; outer = outer.parent.nearest(setHeader) {
		if lost := fields(outer, "Connection"); len(lost) > 0 && !header.HasToken(lost[0].Args[1], "close") {
			return r.finding(HeadersDiscarded, block.first(setHeader).Pos,
				fmt.Sprintf("This `proxy_set_header` discards all inherited ones, among them `Connection` at %s, so requests say `Connection: close`.", lost[0].Pos),
				"Repeat the outer ones in this block, or at least write "+clearField+".")
		}
	}
	return r.finding(ConnectionClose, block.first(setHeader).Pos, "Requests say `Connection: close` by default.",
		"Write "+clearField+" beside the other `proxy_set_header` lines.")
}

func (r *route) closeAsWritten(n *conf.Node, v value, block *scope) Finding {
	switch {
	case v.key != nil:
		key := *v.key
		if key == "" {
			key = "''"
		}
		return r.finding(ConnectionClose, v.at, fmt.Sprintf("`%s` becomes `close`, and is sent as `Connection`.", n.Args[1]),
			fmt.Sprintf("Write `%s '';` in its place.", key))
	case v.at.File != nil:
		return r.finding(ConnectionClose, v.at, fmt.Sprintf("`%s` becomes `close`, and is sent as `Connection`.", n.Args[1]),
			"Write `''` in place of `close`.")
	}
	summary, fix := "Requests say `Connection: close`.", "Write "+clearField+"."
	if strings.Contains(n.Args[1], "$") {
		summary = fmt.Sprintf("`%s` is sent as `Connection`, and may be `close`.", n.Args[1])
	}
	if len(fields(block, "Upgrade")) > 0 {
		fix = "Write " + upgradeMapping + " in the `http` block, and `proxy_set_header Connection $connection_upgrade;`."
	}
	return r.finding(ConnectionClose, n.Pos, summary, fix)
}

// warnOfLostHeaders names the inherited fields that an inner proxy_set_header drops, unless a cause has said so.
func (r *route) warnOfLostHeaders(said bool) {
	block := r.scope.nearest(setHeader)
	if block == nil || said || block.parent.nearest(setHeader) == nil {
		return
	}
	var lost []string
	for _, n := range block.parent.nearest(setHeader).all(setHeader) {
		if len(n.Args) == 2 && len(fields(block, n.Args[0])) == 0 && !slices.Contains(lost, n.Args[0]) {
			lost = append(lost, n.Args[0])
		}
	}
	if len(lost) > 0 {
		r.warn(r.finding(HeadersDiscarded, block.first(setHeader).Pos,
			"This `proxy_set_header` discards the inherited `"+strings.Join(lost, "`, `")+"`.", "Repeat them in this block, if they are wanted."))
	}
}
