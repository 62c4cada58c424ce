package ssi

import (
	"cmp"
	"strings"

	"warmline/internal/regex"
	"warmline/internal/session"
)

// variable prefers the document's own variables to the server's.
func (p *page) variable(name string) (string, bool) {
	if len(name) == 1 && name[0]-'0' < 10 {
		if group := int(name[0] - '0'); group < len(p.captures) {
			return p.captures[group], true
		}
	}
	name = strings.ToLower(name)
	if value, ok := p.document().variables[name]; ok {
		return value, true
	}
	return p.r.Lookup(name)
}

func endsName(c rune) bool {
	return c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z')
}

// expand replaces the variables in text. The result may be a part of it.
func (p *page) expand(text string) (string, error) {
	if !strings.ContainsAny(text, `$\`) {
		return text, nil
	}
	var out strings.Builder
	for rest := text; rest != ""; {
		switch c := rest[0]; {
		case c == '\\' && len(rest) > 1 && strings.Contains(`\'"$`, rest[1:2]):
			out.WriteByte(rest[1])
			rest = rest[2:]
		case c == '$':
			from, braced := strings.CutPrefix(rest[1:], "{")
			rest = strings.TrimLeftFunc(from, func(c rune) bool { return !endsName(c) })
			name, closed := from[:len(from)-len(rest)], true
			if braced {
				rest, closed = strings.CutPrefix(rest, "}")
			}
			if name == "" || !closed {
				return "", failf(`invalid variable name in "%s"`, text)
			}
			value, _ := p.variable(name)
			out.WriteString(value)
			if out.Len() > maxStored {
				return "", failf(`too long value of "%s"`, text)
			}
		default:
			out.WriteByte(c)
			rest = rest[1:]
		}
	}
	return out.String(), nil
}

// A branch is an "if" whose "endif" has not come.
type branch struct{ visible, taken, inElse bool }

const maxBranches = 64

func (p *page) visible() bool { return len(p.branches) == 0 || p.branches[len(p.branches)-1].visible }

func (p *page) branch(c *command) error {
	if c.name == "if" && len(p.branches) < maxBranches {
		p.branches = append(p.branches, branch{taken: !p.visible()})
	} else if c.name == "if" || len(p.branches) == 0 || c.name != "endif" && p.branches[len(p.branches)-1].inElse {
		return failf(`invalid context of SSI command: "%s"`, c.name)
	}
	b := &p.branches[len(p.branches)-1]
	var err error
	switch expression, _ := c.get("expr"); {
	case c.name == "endif":
		p.branches = p.branches[:len(p.branches)-1]
	case c.name == "else":
		b.visible = !b.taken
		b.inElse = true
	case b.taken:
		b.visible = false
	default:
		b.visible, err = p.holds(expression)
		b.taken = b.visible
	}
	return err
}

// holds evaluates "a", "a = b", "a != b" or the same with /pattern/ for b.
func (p *page) holds(expression string) (bool, error) {
	end := strings.IndexAny(expression, " !=")
	if end < 0 {
		end = len(expression)
	}
	left, err := p.expand(expression[:end])
	rest := strings.TrimLeft(expression[end:], " ")
	if err != nil || rest == "" {
		return left != "", err
	}
	rest, negated := strings.CutPrefix(rest, "!")
	rest, compares := strings.CutPrefix(rest, "=")
	rest = strings.TrimLeft(rest, " ")
	isPattern := len(rest) > 1 && rest[0] == '/'
	if !compares || isPattern && !strings.HasSuffix(rest, "/") {
		return false, failf(`invalid expression in "%s"`, expression)
	}
	if isPattern {
		rest = rest[1 : len(rest)-1]
	} else if strings.HasPrefix(rest, `\/`) {
		rest = rest[1:]
	}
	right, err := p.expand(rest)
	equal := left == right
	if isPattern && err == nil {
		equal, err = p.match(right, left)
	}
	return err == nil && equal != negated, err
}

// match works off the loop, as the pattern has yet to be compiled.
func (p *page) match(pattern, subject string) (matched bool, err error) {
	var re *regex.Regexp
	var spans []int
	dropped := session.Matchers.Run(p.r.Task, func() {
		re, err = regex.Compile(pattern, false)
		if err == nil {
			spans, matched, err = re.MatchOffLoop(subject, nil)
		}
	})
	if err := cmp.Or(dropped, err); err != nil {
		return false, failf(`pcre2_match() failed: %v using "%s"`, err, pattern)
	}
	if matched {
		p.captures = p.captures[:0]
	}
	for group, d := 0, p.document(); 2*group < len(spans) && err == nil; group++ {
		value := strings.Clone(subject[max(spans[2*group], 0):max(spans[2*group+1], 0)])
		p.captures = append(p.captures, value)
		if re.Names()[group] != "" {
			err = d.store(&d.variables, strings.ToLower(re.Names()[group]), value)
		}
	}
	return matched, err
}
