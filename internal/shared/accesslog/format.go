package accesslog

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/session"
	"warmline/internal/wire/escape"
)

// combinedFormat is the format that needs no log_format.
const combinedFormat = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`

type format struct {
	text       *session.Template
	appendText func(dst []byte, text string) []byte
	// missing stands for a variable that has no value.
	missing string
}

var escapings = map[string]format{
	"default": {appendText: escape.AppendLog, missing: "-"},
	"json":    {appendText: escape.AppendJSON},
	"none":    {appendText: func(dst []byte, text string) []byte { return append(dst, text...) }},
}

func (m *module) addFormat(_ *settings, c *conf.Call) (err error) {
	name, parts, f := c.Args[0], c.Args[1:], escapings["default"]
	if m.formats[name] != nil {
		return c.Errorf(`duplicate "log_format" name "%s"`, name).Hint("give this format another name")
	}
	m.formats[name] = &f
	if escaping, ok := strings.CutPrefix(parts[0], "escape="); ok {
		f, ok = escapings[escaping]
		if !ok {
			return c.Errorf(`unknown log format escaping "%s"`, escaping)
		}
		parts = parts[1:]
	}
	// A variable's name ends with its argument.
	f.text = &session.Template{}
	templates, err := m.b.Templates(c, parts)
	for _, t := range templates {
		f.text.Parts = append(f.text.Parts, t.Parts...)
		if t.IsConstant() {
			f.text.Parts = append(f.text.Parts, session.Part{Text: t.Source})
		}
	}
	return err
}

func (f *format) appendLine(line []byte, s *session.Session) []byte {
	for i := range f.text.Parts {
		if part := &f.text.Parts[i]; part.Text != "" {
			line = append(line, part.Text...)
		} else if text, found := part.Get(s); found {
			line = f.appendText(line, text)
		} else {
			line = append(line, f.missing...)
		}
	}
	return append(line, '\n')
}
