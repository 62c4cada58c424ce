package results

import (
	"cmp"
	"slices"
	"strings"

	"warmline/internal/tools/compare/probe"
)

// A Rule recognizes a harmless difference that docs/differences.md lists.
type Rule struct {
	Why string
	// Section is the heading there, as an anchor.
	Section string
	// since is the release that changed nginx itself, or "" if warmline differs from every nginx.
	since   string
	applies func(p *pair, c Change) bool
}

func (c Change) is(part Part, name, old, new string) bool {
	return c.Aspect == Aspect{part, name} && c.Old == old && c.New == new
}

const olderNginx = "older-releases-of-nginx"

var rules = []*Rule{
	{
		Why: "Backends get HTTP/1.1, without \"Connection: close\", as from nginx 1.29.7 on.", Section: olderNginx, since: "1.29.7",
		applies: func(_ *pair, c Change) bool {
			return c.is(BackendProtocol, "", "HTTP/1.0", "HTTP/1.1") || c.is(BackendField, "Connection", "close", "")
		},
	},
	{
		Why: "Fields of one name are joined, as from nginx 1.23.0 on.", Section: olderNginx, since: "1.23.0",
		applies: func(_ *pair, c Change) bool {
			return c.Part == BackendField && strings.HasPrefix(c.Name, "HTTP_") && strings.ReplaceAll(c.Old, separator, ", ") == c.New
		},
	},
	{
		Why: "A backend gets exactly one Host, as in the newest nginx.", Section: olderNginx, since: "1.31.4",
		applies: func(_ *pair, c Change) bool {
			return c.Aspect == Aspect{BackendField, "Host"} && (c.Old == "" || strings.HasSuffix(c.Old, separator+c.New))
		},
	},
	{
		Why: "The server passes this request to itself for ever. Both fail it, with different statuses.", Section: "backend-connections",
		applies: func(p *pair, c Change) bool {
			return c.is(Status, "", "500 Internal Server Error", "502 Bad Gateway") && slices.Contains(p.loops, p.request.Host+p.request.Target)
		},
	},
	{
		Why: "The answer to a HEAD keeps the length that a gRPC backend gave.", Section: "backend-connections",
		applies: func(p *pair, c Change) bool {
			overHTTP2 := slices.ContainsFunc(p.new.Visits, func(v probe.Visit) bool { return v.Protocol == "HTTP/2.0" })
			return overHTTP2 && p.request.Method == "HEAD" && c.Aspect == Aspect{Field, "Content-Length"} && c.Old == "0" && c.New != ""
		},
	},
	{
		Why: "The service of auth_request is not told of a body that it does not get.", Section: "limits-access-filters-and-logs",
		applies: func(p *pair, c Change) bool {
			unsent := p.oldVisit != nil && p.oldVisit.Body == probe.NeverEnded && p.newVisit.Body == ""
			return unsent && (c.Part == BackendBody || c.Part == BackendField && strings.HasSuffix(strings.ToLower(c.Name), "length"))
		},
	},
}

func (p *pair) ruleFor(c Change) *Rule {
	for _, rule := range rules {
		if (rule.since == "" || before(p.OldVersion, rule.since)) && rule.applies(p, c) {
			return rule
		}
	}
	return nil
}

// before compares two versions.
func before(a, b string) bool {
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(x, y string) int {
		return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
	}) < 0
}
