package conf

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// MaxDepth limits how deeply blocks and includes nest.
	MaxDepth = 100
	// MaxRepeated limits the directives that come from including files again,
	// which can grow exponentially.
	MaxRepeated = 4 << 20
)

// A Source supplies configuration files.
type Source interface {
	ReadFile(path string) ([]byte, error)
	// Glob returns the paths that match a mask, sorted.
	Glob(mask string) ([]string, error)
}

// A Tree is a parsed configuration.
type Tree struct {
	Nodes []*Node
	// Files lists each file once, in the order they were first read.
	Files []*File
	// Malformed tells that a syntax error cut some file short.
	Malformed bool
}

// A parsedFile is shared by every place that includes it.
type parsedFile struct {
	nodes  []*Node
	size   int // directives, those of its includes too
	height int // levels of nesting that it adds
}

// A parseKey tells the two forms that a file's nodes can take apart.
type parseKey struct {
	path        string
	linesAsText bool
}

type parser struct {
	Tree
	source   Source
	dir      string
	parsed   map[parseKey]*parsedFile
	open     []string
	size     int
	deepest  int
	repeated int
	errs     Errors
	// linesAsText is set within a block for which [keepsLinesAsText] holds.
	linesAsText bool
}

// Parse reads the file at path and all that it includes. globals holds the
// directives of the -g flag. The tree has whatever could be read despite errors.
func Parse(source Source, path, globals string) (*Tree, Errors) {
	p := &parser{source: source, dir: filepath.Dir(path), parsed: map[parseKey]*parsedFile{}}
	p.Nodes = p.parseFile(&File{Path: commandLine, Text: []byte(globals)}, 0)
	p.Nodes = append(p.Nodes, p.load(Pos{}, path, 0)...)
	p.Malformed = p.Malformed || len(p.Files) == 0
	return &p.Tree, p.errs
}

func (p *parser) include(n *Node, depth int) []*Node {
	if len(n.Args) != 1 || n.IsBlock {
		p.errs.Add(n.Pos, n.arityError("file | mask"))
		return nil
	}
	mask := n.Args[0]
	if !filepath.IsAbs(mask) {
		mask = filepath.Join(p.dir, mask)
	}
	if !strings.ContainsAny(n.Args[0], "*?[") {
		return p.load(n.Pos, mask, depth)
	}
	paths, err := p.source.Glob(mask)
	if err != nil {
		p.errs.Add(n.Pos, n.Errorf(`glob() "%s" failed (%s)`, mask, Cause(err)))
	}
	var nodes []*Node
	for _, path := range paths {
		nodes = append(nodes, p.load(n.Pos, path, depth)...)
	}
	return nodes
}

func (p *parser) load(from Pos, path string, depth int) []*Node {
	if i := slices.Index(p.open, path); i >= 0 {
		p.errs.Add(from, from.Errorf(`include cycle: "%s" includes itself`, path).
			Hint("break the chain %s -> %s", strings.Join(p.open[i:], " -> "), path))
		return nil
	}
	if known := p.parsed[parseKey{path, p.linesAsText}]; known != nil {
		return p.reuse(from, known, depth)
	}
	if p.tooDeep(from, depth) {
		return nil
	}
	text, err := p.source.ReadFile(path)
	if err != nil {
		p.errs.Add(from, from.Errorf(`open() "%s" failed (%s)`, path, Cause(err)).
			Hint("check the name; a relative include starts from %s", p.dir))
		return nil
	}
	if !bytes.Contains(text, []byte("\n")) { // or the first comment would swallow a file with CR for line ends
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	file := &File{Path: path, Text: text}
	if p.parsed[parseKey{path, !p.linesAsText}] == nil {
		p.Files = append(p.Files, file)
	}
	p.open = append(p.open, path)
	sizeBefore, deepestBefore := p.size, p.deepest
	p.deepest = depth
	nodes := p.parseFile(file, depth+1)
	p.parsed[parseKey{path, p.linesAsText}] = &parsedFile{nodes, p.size - sizeBefore, p.deepest - depth}
	p.deepest = max(p.deepest, deepestBefore)
	p.open = p.open[:len(p.open)-1]
	return nodes
}

func (p *parser) reuse(from Pos, known *parsedFile, depth int) []*Node {
	if p.repeated > MaxRepeated || p.tooDeep(from, depth+known.height) {
		return nil
	}
	p.repeated += known.size
	if p.repeated > MaxRepeated {
		p.Malformed = true
		p.errs.Add(from, from.Errorf("includes repeat more than %d directives", MaxRepeated).
			Hint("include shared settings once, in an outer block"))
		return nil
	}
	p.size += known.size
	return known.nodes
}

func (p *parser) tooDeep(at Pos, depth int) bool {
	p.deepest = max(p.deepest, depth)
	if depth <= MaxDepth {
		return false
	}
	p.Malformed = true
	p.errs.Add(at, at.Errorf("blocks and includes are nested more than %d deep", MaxDepth).
		Hint("flatten the configuration"))
	return true
}

func (p *parser) parseFile(file *File, depth int) []*Node {
	var nodes []*Node
	var err error
	if bytes.HasPrefix(file.Text, []byte("\xff\xfe")) || bytes.HasPrefix(file.Text, []byte("\xfe\xff")) {
		err = Pos{}.Errorf(`"%s" is saved as UTF-16`, file.Path).Hint("save it as UTF-8")
	} else {
		nodes, err = p.parseBlock(newLexer(file), nil, depth)
	}
	if err != nil {
		p.Malformed = true
		p.errs.Add(Pos{}, err)
	}
	return nodes
}

// parseBlock reads up to the "}" that closes parent, or to the end of the file.
func (p *parser) parseBlock(l *lexer, parent *Node, depth int) ([]*Node, error) {
	var nodes []*Node
	var buffer []string
	inRun := false
	for {
		before := *l
		words, start, end, err := l.statement(buffer)
		buffer = words
		if err != nil {
			return nodes, err
		}
		if len(words) == 0 || end == '}' || end == endOfFile {
			return nodes, endOfBlock(parent, len(words) > 0, start, end)
		}
		p.size++
		if p.linesAsText && end == ';' && words[0] != "include" {
			nodes = appendLine(nodes, &before, inRun)
			inRun = true
			continue
		}
		inRun = false
		n := &Node{Pos: start, Name: words[0], Args: slices.Clone(words[1:]), IsBlock: end == '{', EndLine: l.line}
		if n.IsBlock {
			if p.tooDeep(start, depth+1) {
				return nodes, p.errs[len(p.errs)-1]
			}
			outer := p.linesAsText
			p.linesAsText = keepsLinesAsText(n)
			n.Block, err = p.parseBlock(l, n, depth+1)
			p.linesAsText = outer
			if err != nil {
				return append(nodes, n), err
			}
		}
		if n.Name == "include" {
			nodes = append(nodes, p.include(n, depth)...)
		} else {
			nodes = append(nodes, n)
		}
	}
}

// endOfBlock returns nil if end properly closes parent.
func endOfBlock(parent *Node, unfinished bool, at Pos, end byte) error {
	switch {
	case end == endOfFile && unfinished:
		return at.Errorf(`unexpected end of file, expecting ";" or "}"`).Hint(`end the directive with ";"`)
	case end == endOfFile && parent != nil:
		return at.Errorf(`unexpected end of file, expecting "}"`).
			Hint(`the "%s" block opened on line %d is never closed`, parent.Name, parent.Line)
	case end == endOfFile, end == '}' && !unfinished && parent != nil:
		return nil
	case unfinished:
		return at.Errorf(`unexpected "}"`).Hint(`end the directive with ";"`)
	case end == '{':
		return at.Errorf(`unexpected "{"`).Hint("a block begins with a directive's name")
	}
	return at.Errorf(`unexpected "%c"`, end).Hint("remove it")
}

func (n *Node) arityError(syntax string) *Error {
	e := n.Errorf(`invalid number of arguments in "%s" directive`, n.Name)
	if n.EndLine > n.Line {
		return e.Hint(`is the ";" missing at the end of line %d?`, n.Line)
	}
	return e.Hint("write: %s", strings.TrimSpace(n.Name+" "+syntax))
}
