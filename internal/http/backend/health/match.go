package health

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/relay"
	"warmline/internal/loop"
	"warmline/internal/regex"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// A match is a match block, with a test for each line.
type match struct{ tests []test }

func (m *match) testAll(s *session.Session, resp *relay.Response, body []byte) error {
	for _, test := range m.tests {
		if err := test(s, resp, body); err != nil {
			return err
		}
	}
	return nil
}

func (m *module) addMatch(_ *struct{}, c *conf.Call) error {
	if m.matches[c.Args[0]] != nil {
		return c.Errorf(`duplicate match "%s"`, c.Args[0])
	}
	block := &match{}
	m.matches[c.Args[0]] = block
	parsers := map[string]func(*conf.Node) (test, error){
		"status": parseStatus, "header": m.parseHeader, "body": m.parseBody, "require": m.parseRequire,
	}
	for _, line := range c.Block {
		parse := parsers[line.Name]
		if parse == nil || line.IsBlock {
			return line.Errorf(`unknown match test "%s"`, line.Name).Hint("write status, header, body or require")
		} else if len(line.Args) == 0 {
			return line.Errorf(`invalid number of arguments in "%s" directive`, line.Name)
		}
		test, err := parse(line)
		if err != nil {
			return err
		}
		block.tests = append(block.tests, test)
	}
	return nil
}

type statusRange struct{ low, high int }

func parseStatus(line *conf.Node) (test, error) {
	args, negated := line.Args, line.Args[0] == "!" && len(line.Args) > 1
	if negated {
		args = args[1:]
	}
	var ranges []statusRange
	for _, arg := range args {
		from, to, isRange := strings.Cut(arg, "-")
		if !isRange {
			to = from
		}
		low, _ := conf.ParseNumber(from)
		high, _ := conf.ParseNumber(to)
		if low < 100 || high < low || high > 999 {
			return nil, line.Errorf(`invalid status "%s"`, arg).Hint("write codes or ranges, such as 200 301-303")
		}
		ranges = append(ranges, statusRange{low, high})
	}
	return statusTest(negated, ranges), nil
}

func statusTest(negated bool, ranges []statusRange) test {
	return func(_ *session.Session, resp *relay.Response, _ []byte) error {
		if slices.ContainsFunc(ranges, func(r statusRange) bool { return r.low <= resp.Status && resp.Status <= r.high }) == negated {
			return fmt.Errorf("its status is %d", resp.Status)
		}
		return nil
	}
}

// A comparison is an operator with its right side.
type comparison struct {
	text    string
	pattern *regex.Regexp
	negated bool
}

func (m *module) parseComparison(line *conf.Node, operator, operand string) (c comparison, err error) {
	c.text = operand
	c.negated = strings.HasPrefix(operator, "!")
	switch operator {
	case "=", "!=":
	case "~", "!~":
		re, err := m.b.Regex(line.Pos, operand, false)
		if err != nil {
			return c, err
		}
		c.pattern = re.Regexp
	default:
		return c, line.Errorf(`invalid operator "%s"`, operator).Hint("write =, !=, ~ or !~")
	}
	return c, nil
}

// holds is false for a pattern that runs out of time, whichever way it was meant.
func (c comparison) holds(s *session.Session, subject string) bool {
	matched := subject == c.text
	var err error
	if c.pattern != nil {
		_, matched, err = session.MatchOffLoop(s.Task, c.pattern, subject)
	}
	return err == nil && matched != c.negated
}

func (m *module) parseHeader(line *conf.Node) (_ test, err error) {
	args, wanted := line.Args, true
	var compare *comparison
	switch {
	case len(args) == 2 && args[0] == "!":
		args = args[1:]
		wanted = false
	case len(args) == 3:
		compare = new(comparison)
		*compare, err = m.parseComparison(line, args[1], args[2])
	case len(args) != 1:
		err = line.Errorf(`invalid number of arguments in "header" directive`).Hint("write NAME, ! NAME, or NAME, an operator and a value")
	}
	failure := fmt.Errorf("it fails the test: header %s", strings.Join(line.Args, " "))
	return func(s *session.Session, resp *relay.Response, _ []byte) error {
		found := slices.ContainsFunc(resp.Header, func(f header.Field) bool {
			return header.EqualFold(f.Name, args[0]) && (compare == nil || compare.holds(s, f.Value))
		})
		if found != wanted {
			return failure
		}
		return nil
	}, err
}

func (m *module) parseBody(line *conf.Node) (test, error) {
	if len(line.Args) != 2 || !strings.HasSuffix(line.Args[0], "~") {
		return nil, line.Errorf(`invalid "body" test`).Hint(`write: body ~ "pattern"; or: body !~ "pattern";`)
	}
	compare, err := m.parseComparison(line, line.Args[0], line.Args[1])
	failure := errors.New("it fails the test: body " + strings.Join(line.Args, " "))
	return func(s *session.Session, _ *relay.Response, body []byte) error {
		if !compare.holds(s, loop.View(body)) {
			return failure
		}
		return nil
	}, err
}

func (m *module) parseRequire(line *conf.Node) (test, error) {
	var variables []*session.Variable
	for _, arg := range line.Args {
		name, ok := strings.CutPrefix(arg, "$")
		if !ok || name == "" {
			return nil, line.Errorf(`invalid variable name "%s"`, arg).Hint(`a variable's name begins with "$"`)
		}
		variables = append(variables, m.b.Use(line.Pos, name))
	}
	return func(s *session.Session, _ *relay.Response, _ []byte) error {
		for _, v := range variables {
			if text, _ := s.Value(v); !session.Truthy(text) {
				return fmt.Errorf("it fails the test: require $%s", v.Name)
			}
		}
		return nil
	}, nil
}
