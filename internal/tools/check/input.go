package check

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"warmline/internal/conf"
)

// standardInput is the name of a configuration that came as plain text, and not as a dump.
const standardInput = "(standard input)"

var (
	dumpHeading = regexp.MustCompile(`(?m)^# configuration file (.+):\r?\n`)
	// dumpChatter is what -T writes to standard error, which people often capture too.
	dumpChatter = regexp.MustCompile(`(?m)^(nginx|warmline): .*$`)
)

// FromInput returns the files in the output of "nginx -T", and the path of the
// main one. Other text is one file, whose includes come from disk.
func FromInput(text []byte, disk conf.Source) (conf.Source, string) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	headings := dumpHeading.FindAllSubmatchIndex(text, -1)
	if len(headings) == 0 {
		return overlay{disk, standardInput, text}, standardInput
	}
	files, main := dump{}, ""
	for i, at := range headings {
		end := len(text)
		if i+1 < len(headings) {
			end = headings[i+1][0]
		}
		path := filepath.Clean(string(text[at[2]:at[3]]))
		files[path] = dumpChatter.ReplaceAll(text[at[1]:end], nil)
		if i == 0 {
			main = path
		}
	}
	return files, main
}

// A dump is a source that never looks at the disk: the files may be another machine's.
type dump map[string][]byte

func (d dump) ReadFile(path string) ([]byte, error) {
	if text, ok := d[filepath.Clean(path)]; ok {
		return text, nil
	}
	return nil, fs.ErrNotExist
}

func (d dump) Glob(mask string) ([]string, error) {
	mask = filepath.Clean(strings.ReplaceAll(mask, "[!", "[^"))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d)), func(path string) bool {
		matches, _ := filepath.Match(mask, path) // a bad mask matches nothing
		return !matches
	}), nil
}

// An overlay is a source with one file more.
type overlay struct {
	conf.Source
	path string
	text []byte
}

func (o overlay) ReadFile(path string) ([]byte, error) {
	if path == o.path {
		return o.text, nil
	}
	return o.Source.ReadFile(path)
}

// A lenientSource hides Lua from the parser, and notes the includes that led nowhere.
type lenientSource struct {
	conf.Source
	unread, emptyMasks []string
}

func (l *lenientSource) Glob(mask string) ([]string, error) {
	paths, err := l.Source.Glob(mask)
	if len(paths) == 0 {
		l.emptyMasks = append(l.emptyMasks, mask)
	}
	return paths, err
}

func (l *lenientSource) ReadFile(path string) ([]byte, error) {
	text, err := l.Source.ReadFile(path)
	if err != nil {
		l.unread = append(l.unread, path)
	}
	return blankLua(text), err
}

// splitMissing sets apart the includes that could not be opened: a file is often checked away from its machine.
func splitMissing(tree *conf.Tree, errs conf.Errors) (missing, fatal conf.Errors) {
	for _, e := range errs {
		if len(tree.Files) > 0 && strings.HasPrefix(e.Message, "open() ") {
			missing = append(missing, e)
		} else {
			fatal = append(fatal, e)
		}
	}
	if tree.Malformed && fatal == nil { // its error was one too many for the list
		return nil, missing
	}
	return missing, fatal
}
