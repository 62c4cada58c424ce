package conf

import "iter"

// A geo block may have millions of lines, and a node for each would take ten times
// the memory of their text. So the parser only checks them, and notes where they are.

// A lineRun is a series of directives without a block in one file.
type lineRun struct {
	// from stands before the first of them.
	from  lexer
	count int
}

// keepsLinesAsText tells whether a block's directives are to be read through [Node.Entries] only.
func keepsLinesAsText(block *Node) bool { return block.Name == "geo" }

// appendLine adds the directive that from stands before to the run at the end of nodes, or begins one.
func appendLine(nodes []*Node, from *lexer, continues bool) []*Node {
	if !continues {
		nodes = append(nodes, &Node{Pos: from.pos(), run: &lineRun{from: *from}})
	}
	nodes[len(nodes)-1].run.count++
	return nodes
}

// Entries returns the directives of n's block. It is the only way to read those
// of a geo block, where a node and its Args last only until the next one comes.
func (n *Node) Entries() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, child := range n.Block {
			if !child.yieldEntries(yield) {
				return
			}
		}
	}
}

func (n *Node) yieldEntries(yield func(*Node) bool) bool {
	if n.run == nil {
		return yield(n)
	}
	l := n.run.from
	var line Node
	var words []string
	for range n.run.count {
		words, line.Pos, _, _ = l.statement(words) // the parser has seen that it is well formed
		line.Name = words[0]
		line.Args = words[1:]
		line.EndLine = l.line
		if !yield(&line) {
			return false
		}
	}
	return true
}

// EntryCount returns how many directives [Node.Entries] has.
func (n *Node) EntryCount() int {
	count := len(n.Block)
	for _, child := range n.Block {
		if child.run != nil {
			count += child.run.count - 1
		}
	}
	return count
}
