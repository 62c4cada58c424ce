// Package conf reads nginx's configuration language.
//
// [Parse] turns files into a tree of nodes. Modules declare their directives
// in tables ([Declare]), and [Schema.Apply] checks the tree against them and
// fills in each module's settings for every block, with inheritance. What the
// settings mean is left to the modules.
package conf

import (
	"bytes"
	"fmt"
	"strings"
)

// A File is one configuration file as it was read.
type File struct {
	Path string
	Text []byte
}

// A Pos is a line of a file. The zero Pos is nowhere.
type Pos struct {
	File *File
	Line int
}

// commandLine is the path of the pseudo-file that holds the -g directives.
const commandLine = "command line"

func (p Pos) String() string {
	switch {
	case p.File == nil:
		return ""
	case p.File.Path == commandLine:
		return commandLine
	}
	return fmt.Sprintf("%s:%d", p.File.Path, p.Line)
}

// Text returns the line without its indentation.
func (p Pos) Text() string {
	if p.File == nil {
		return ""
	}
	n := 0
	for line := range bytes.Lines(bytes.TrimPrefix(p.File.Text, byteOrderMark)) {
		n++
		if n == p.Line {
			return strings.TrimSpace(string(line))
		}
	}
	return ""
}

// A Node is one directive, with includes already replaced by their content.
type Node struct {
	Pos
	Name    string
	Args    []string
	Block   []*Node
	IsBlock bool
	// EndLine is the line of the closing ";" or the opening "{".
	EndLine int

	// run is set in a node that stands for many lines of a geo block; see [Node.Entries].
	run *lineRun
}
