package requests

import (
	"net/url"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"warmline/internal/regex"
	"warmline/internal/tools/compare/site"
)

// maxSamples bounds the texts that are made of one pattern.
const maxSamples = 6

// unsupported turns what PCRE has and regexp/syntax lacks into something near. The pattern itself judges the results.
var (
	lookaround  = regexp.MustCompile(`\(\?<?[=!](?:[^()\\]|\\.|\((?:[^()\\]|\\.)*\))*\)`)
	unsupported = strings.NewReplacer("(?>", "(?:", "++", "+", "*+", "*", "?+", "?", `\Z`, "$", `\h`, " ", `\\`, `\\`, `\+`, `\+`, `\*`, `\*`, `\?`, `\?`)
)

// samples returns texts for a pattern, one for each of its first alternatives. They need not all match.
func samples(re *regex.Regexp) (texts []string) {
	tree, err := syntax.Parse(unsupported.Replace(lookaround.ReplaceAllString(re.String(), "")), syntax.Perl)
	if err != nil {
		return nil
	}
	for choice := range maxSamples {
		var text strings.Builder
		spell(&text, tree, choice)
		if !slices.Contains(texts, text.String()) {
			texts = append(texts, text.String())
		}
	}
	return texts
}

// maxSample bounds what nested repeats can make.
const maxSample = 512

func spell(text *strings.Builder, re *syntax.Regexp, choice int) {
	times := 1
	switch re.Op {
	case syntax.OpLiteral:
		literal := string(re.Rune)
		if re.Flags&syntax.FoldCase != 0 {
			literal = strings.ToLower(literal)
		}
		text.WriteString(literal)
	case syntax.OpCharClass:
		text.WriteRune(member(re.Rune, choice))
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		text.WriteByte('x')
	case syntax.OpAlternate:
		spell(text, re.Sub[choice%len(re.Sub)], choice)
		return
	case syntax.OpQuest, syntax.OpStar:
		times = 1 - choice%2
	case syntax.OpRepeat:
		times = re.Min
	}
	for i := 0; i < times && text.Len() < maxSample; i++ {
		for _, sub := range re.Sub {
			spell(text, sub, choice)
		}
	}
}

// member picks a plain character of a class, which is given as pairs of bounds.
func member(class []rune, choice int) rune {
	var plain []rune
	for _, r := range "xabcdefghijklmnopqrstuvwyz1234567890ABCDEFGHIJKLMNOPQRSTUVWXYZ-_./" {
		for i := 0; i < len(class); i += 2 {
			if class[i] <= r && r <= class[i+1] {
				plain = append(plain, r)
			}
		}
	}
	switch {
	case len(plain) > 9: // a range, and not a list of alternatives
		return plain[0]
	case len(plain) > 0:
		return plain[choice%len(plain)]
	case len(class) > 0:
		return class[0]
	}
	return 'x'
}

// paths returns paths under a prefix that match a pattern.
func paths(re *regex.Regexp, prefix string) (found []string) {
	for _, text := range samples(re) {
		options := []string{path.Join(prefix, "x") + text, prefix + text, text, "/" + text, "/x/" + text}
		if !strings.HasPrefix(text, ".") {
			options[0] = strings.TrimSuffix(prefix, "/") + "/" + strings.TrimPrefix(text, "/")
		}
		i := slices.IndexFunc(options, func(uri string) bool { return strings.HasPrefix(uri, "/") && site.Matches(re, uri) })
		if i >= 0 {
			found = append(found, options[i])
		}
	}
	return found
}

// overlap returns a path that matches both patterns, given paths that match each, or "".
func overlap(a, b *regex.Regexp, forA, forB []string) string {
	for _, first := range forA[:min(2, len(forA))] {
		for _, second := range forB[:min(2, len(forB))] {
			for _, uri := range []string{first + path.Ext(second), strings.TrimSuffix(first, "/") + second, first} {
				if site.Matches(a, uri) && site.Matches(b, uri) {
					return uri
				}
			}
		}
	}
	return ""
}

// escapePath makes a target of a path.
func escapePath(uri string) string { return (&url.URL{Path: uri}).EscapedPath() }

// hostFor returns a host that a server_name matches, or "".
func hostFor(c *site.Config, name string) string {
	candidates := []string{strings.TrimPrefix(strings.ReplaceAll(name, "*", "www"), ".")}
	if strings.HasPrefix(name, "~") {
		re := c.Compile(name)
		candidates = slices.DeleteFunc(samples(re), func(host string) bool { return !site.Matches(re, host) })
	}
	if i := slices.IndexFunc(candidates, validHost.MatchString); i >= 0 {
		return candidates[i]
	}
	return ""
}

var validHost = regexp.MustCompile(`^(\w[\w.-]{0,252}|\[[\da-fA-F:.]{2,45}\])$`)
