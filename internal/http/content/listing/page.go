package listing

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"warmline/internal/wire/escape"
	"warmline/internal/wire/header"
)

// A page is one listing. Its layout is nginx's to the byte, as scripts parse it.
type page struct {
	settings
	title, callback string
	isUTF8          bool
}

var markup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;")

func (p *page) render(entries []entry) []byte {
	switch p.format {
	case asXML:
		return appendXML(nil, entries)
	case asJSON:
		return appendJSON(nil, entries)
	case asJSONP:
		return append(appendJSON(fmt.Appendf(nil, "/* callback */\r\n%s(", p.callback), entries), ");"...)
	}
	out := fmt.Appendf(nil, "<html>\r\n<head><title>Index of %s</title></head>\r\n<body>\r\n"+
		"<h1>Index of %[1]s</h1><hr><pre><a href=\"../\">../</a>\r\n", markup.Replace(p.title))
	for _, e := range entries {
		out = p.appendRow(out, e)
	}
	return append(out, "</pre><hr></body>\r\n</html>\r\n"...)
}

const nameColumn = 50

func (p *page) appendRow(out []byte, e entry) []byte {
	slash, modified := "", e.modified.UTC()
	if e.mode.IsDir() {
		slash = "/"
	}
	if p.localTime {
		modified = modified.Local()
	}
	label, width := p.label(e.name, slash)
	return fmt.Appendf(out, "<a href=\"%s%s\">%s</a>%*s %s %s\r\n", escape.Component.Append(nil, e.name), slash,
		markup.Replace(label), nameColumn-width, "", modified.Format("02-Jan-2006 15:04"), p.size(e))
}

// label fits a name to its column, and returns how much of that it takes.
func (p *page) label(name, slash string) (label string, width int) {
	const ellipsis = "..>"
	width, fitting := len(name), name[:min(len(name), nameColumn-len(ellipsis))]
	if p.isUTF8 && utf8.ValidString(name) {
		width = utf8.RuneCountInString(name)
		fitting = fmt.Sprintf("%.*s", nameColumn-len(ellipsis), name)
	}
	switch {
	case width > nameColumn:
		return fitting + ellipsis, nameColumn
	case width == nameColumn:
		return name, width
	}
	return name + slash, width + len(slash)
}

func (p *page) size(e entry) string {
	rounded := func(shift int, unit byte) string { return fmt.Sprintf("%6d%c", (e.size+1<<(shift-1))>>shift, unit) }
	switch {
	case p.exactSize && e.mode.IsDir():
		return fmt.Sprintf("%19s", "-")
	case p.exactSize:
		return fmt.Sprintf("%19d", e.size)
	case e.mode.IsDir():
		return fmt.Sprintf("%7s", "-")
	case e.size >= 1<<30:
		return rounded(30, 'G')
	case e.size >= 1<<20:
		return rounded(20, 'M')
	case e.size >= 10000:
		return rounded(10, 'K')
	}
	return fmt.Sprintf("%7d", e.size)
}

func (e entry) kind() string {
	switch {
	case e.mode.IsDir():
		return "directory"
	case e.mode.IsRegular():
		return "file"
	}
	return "other"
}

func appendJSON(out []byte, entries []entry) []byte {
	out = append(out, '[')
	for i, e := range entries {
		if i > 0 {
			out = append(out, ',')
		}
		out = fmt.Appendf(out, "\r\n"+`{ "name":"%s", "type":"%s", "mtime":"%s"`,
			escape.AppendJSON(nil, e.name), e.kind(), header.AppendDate(nil, e.modified.Unix()))
		if e.mode.IsRegular() {
			out = fmt.Appendf(out, `, "size":%d`, e.size)
		}
		out = append(out, " }"...)
	}
	return append(out, "\r\n]"...)
}

func appendXML(out []byte, entries []entry) []byte {
	out = append(out, "<?xml version=\"1.0\"?>\r\n<list>\r\n"...)
	for _, e := range entries {
		out = fmt.Appendf(out, `<%s mtime="%s"`, e.kind(), e.modified.UTC().Format("2006-01-02T15:04:05Z"))
		if e.mode.IsRegular() {
			out = fmt.Appendf(out, ` size="%d"`, e.size)
		}
		out = fmt.Appendf(out, ">%s</%s>\r\n", markup.Replace(strings.Map(xmlChar, e.name)), e.kind())
	}
	return append(out, "</list>\r\n"...)
}

// xmlChar replaces what XML cannot hold, as one odd name would make the whole listing unreadable.
func xmlChar(c rune) rune {
	if c < ' ' && c != '\t' && c != '\n' && c != '\r' || c == 0xfffe || c == 0xffff {
		return utf8.RuneError
	}
	return c
}
