package check

import (
	"fmt"
	"regexp"
	"strings"
)

// A destination is where a request is passed.
type destination struct {
	address string
	// upstream is nil unless the address names a block.
	upstream *upstream
	secure   bool
	when     []string
}

var (
	// pathStart finds the end of an address: the variables here begin with "/" or "?", or are empty.
	pathStart = regexp.MustCompile(`[/?]|\$\{(request_uri|uri|document_uri|is_args|fastcgi_script_name)\}`)
	// trailingGroups are captures after a name, which people use for the path.
	trailingGroups = regexp.MustCompile(`^([^$]+)\$\{\d\}`)
)

func (r *request) destination() destination {
	url := r.expand(r.pass.Args[0], atPass)
	to := destination{when: url.when}
	if scheme, rest, found := strings.Cut(url.text, "://"); found {
		url.text = rest
		to.secure = strings.HasSuffix(strings.ToLower(scheme), "s") || strings.Contains(scheme, "$")
	}
	if path, isUnix := strings.CutPrefix(url.text, "unix:"); isUnix {
		path, _, _ = strings.Cut(path, ":")
		to.address = value{text: "unix:" + path}.written()
		return to
	}
	if at := pathStart.FindStringIndex(url.text); at != nil {
		url.text = url.text[:at[0]]
	}
	if m := trailingGroups.FindStringSubmatch(url.text); m != nil && r.upstreams[strings.ToLower(m[1])] != nil {
		url.text = m[1]
	}
	to.address = url.written()
	if !url.open() {
		to.upstream = r.upstreams[strings.ToLower(url.text)]
		return to
	}
	candidates := r.upstreamsLike(url.text)
	if i := r.choose(len(candidates) + 1); i < len(candidates) {
		to.upstream = candidates[i]
		to.when = union(to.when, []string{fmt.Sprintf("`%s` is \"%s\"", to.address, candidates[i].name)})
	} else if i > 0 {
		to.when = union(to.when, []string{fmt.Sprintf("`%s` names no `upstream` block", to.address)})
	}
	return to
}

// upstreamsLike returns the blocks whose name an address with variables could be.
func (c *checker) upstreamsLike(address string) (found []*upstream) {
	address = strings.ToLower(address)
	prefix, suffix := address[:strings.IndexByte(address, '$')], address[strings.LastIndexAny(address, "$}")+1:]
	if strings.Contains(address, ":") {
		return nil
	}
	for _, u := range c.inOrder {
		if name := strings.ToLower(u.name); strings.HasPrefix(name, prefix) && strings.HasSuffix(name[len(prefix):], suffix) {
			found = append(found, u)
		}
	}
	return found
}
