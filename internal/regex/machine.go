package regex

import (
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

const (
	// bytesPerStep is how many bytes a scan may pass for the price of one instruction.
	bytesPerStep = 4
	// maxFrames bounds the stack of choices, at 16 bytes each, and the registers that calls have saved.
	maxFrames = 1 << 20
	// maxMemoBits bounds the table of visited positions.
	maxMemoBits = 64 << 20
)

// A machine runs programs by backtracking, trying choices in PCRE's order. It holds all that a match changes.
type machine struct {
	*program
	subject string
	// steps is what is left of the budget. Below zero, the match has no answer.
	steps     int
	registers []int32
	stack     []frame
	// calls has a record for each call on the way here; see [machine.call].
	calls []int32
	// visited, if not nil, has a bit for each memo row and position. A second
	// visit can only fail as the first did, so skipping it makes most patterns linear.
	visited bitSet
	// resumeAt is where the next start is, at the least, after this one has failed.
	resumeAt int

	// For sets: the patterns that can match, and the finder's texts that have been seen.
	candidates, reported bitSet
}

// machines serve matches on a loop, whose budget keeps their stacks small.
var machines = sync.Pool{New: func() any { return new(machine) }}

func acquireMachine() *machine {
	m := machines.Get().(*machine)
	m.steps = loopSteps
	return m
}

func (m *machine) release() {
	m.program = nil
	m.subject = ""
	machines.Put(m)
}

// search tries each start in turn. After a match the registers hold the groups.
func (m *machine) search(p *program, subject string) bool {
	m.program = p
	m.subject = subject
	m.stack = m.stack[:0]
	m.registers = slices.Grow(m.registers[:0], p.registers+callRegisters)[:p.registers+callRegisters]
	for i := range m.registers {
		m.registers[i] = -1
	}
	m.steps -= len(m.registers) / bytesPerStep
	if p.anchored {
		return m.run(0)
	}
	for start := 0; start <= len(subject) && m.steps >= 0; {
		start = m.nextStart(start)
		m.resumeAt = start + 1
		if m.run(start) {
			return true
		}
		if p.leadingRun != nil {
			m.resumeAt = m.skip(p.leadingRun, start, len(subject)) + 1
		}
		start = m.resumeAt
	}
	return false
}

// nextStart returns the first position from at where a match may begin, or the end of the subject.
func (m *machine) nextStart(at int) int {
	s, from := m.subject, at
	if m.onlyFirst != nil && !m.utf {
		distance := strings.IndexByte(s[at:], m.onlyFirst[0])
		if distance < 0 {
			distance = len(s) - at
		}
		m.steps -= distance / (16 * bytesPerStep)
		return at + distance
	}
	for at < len(s) && (!m.first.has(s[at]) || m.utf && !utf8.RuneStart(s[at])) {
		at++
	}
	m.steps -= (at - from) / bytesPerStep
	return at
}

// skip returns the end of the run of set's bytes that begins at from, or limit.
func (m *machine) skip(set *byteSet, from, limit int) int {
	s, at := m.subject[:limit], from
	for at < len(s) && set.has(s[at]) {
		at++
	}
	m.steps -= (at - from) / bytesPerStep
	return at
}

// run tells whether the program matches at start.
func (m *machine) run(start int) bool {
	code, s := m.code, m.subject
	pc, at := int32(0), start
	m.registers[0] = int32(start)
	for {
		m.steps--
		if m.steps < 0 {
			return false
		}
		in := &code[pc]
		ok := true
		pc++
		switch in.op {
		case opMatch:
			m.registers[1] = int32(at)
			return true
		case opFail:
			ok = false
		case opText:
			ok = strings.HasPrefix(s[at:], in.text)
			at += len(in.text)
			m.steps -= len(in.text) / (16 * bytesPerStep)
		case opCaselessText:
			ok = m.hasCaselessPrefix(s[at:], in.text)
			at += len(in.text)
		case opByte:
			ok = at < len(s) && in.bytes.has(s[at])
			at++
		case opRune:
			char, size := utf8.DecodeRuneInString(s[at:])
			ok = size > 0 && in.operands.chars.has(char)
			at += size
		case opRepeat:
			at, ok = m.repeat(pc-1, at)
		case opSplit:
			ok = m.isFirstVisit(in, at)
			if ok {
				m.push(frame{kind: resumeFrame, pc: in.other, at: int32(at)})
			}
			pc = in.target
		case opBranches:
			ok = m.isFirstVisit(in, at)
			if ok {
				pc, ok = m.branch(pc-1, at, 0)
			}
		case opJump:
			pc = in.target
		case opAnchor:
			ok = m.isAt(in, at)
		case opSavePosition:
			m.set(in.register, int32(at))
		case opSetPosition:
			at = int(m.registers[in.register])
		case opAtPosition:
			ok = at == int(m.registers[in.register])
		case opLeaveIfEmpty:
			if at == int(m.registers[in.register]) {
				pc = in.target
			}
		case opCapture:
			m.set(2*in.group, m.registers[in.register])
			m.set(2*in.group+1, int32(at))
		case opResetStart:
			m.set(0, int32(at))
		case opBeginAtomic:
			m.set(in.register, int32(len(m.stack)))
		case opEndAtomic:
			m.forgetChoices(int(m.registers[in.register]))
		case opBack:
			at, ok = m.back(at, int(in.min))
		case opBackreference:
			at, ok = m.backreference(in, at)
		case opUnlessSet:
			if _, isSet := m.firstSet(in.operands.groups); !isSet {
				pc = in.target
			}
		case opCall:
			m.call(pc)
			pc = in.target
		case opReturn:
			pc = m.endCall()
		case opPrune:
			m.push(frame{kind: abandonFrame})
		case opSkip:
			m.push(frame{kind: abandonFrame, at: int32(at)})
		}
		if !ok {
			pc, at, ok = m.backtrack()
		}
		if !ok {
			return false
		}
	}
}

// isFirstVisit records a visit, if visits are recorded.
func (m *machine) isFirstVisit(in *instruction, at int) bool {
	return m.visited == nil || in.memo == 0 || m.visited.add(int(in.memo-1)*(len(m.subject)+1)+at)
}

// repeat takes as many bytes as the opRepeat at pc allows.
func (m *machine) repeat(pc int32, at int) (end int, ok bool) {
	in := &m.code[pc]
	least := at + int(in.min)
	if m.visited == nil || in.memo == 0 || in.max != unbounded {
		if !m.isFirstVisit(in, at) {
			return 0, false
		}
		return m.endRepeat(pc, least, m.skip(in.bytes, at, min(at+int(in.max), len(m.subject))))
	}
	// Without a maximum, it does not matter where the run began, so each end is tried only once.
	if m.skip(in.bytes, at, min(least, len(m.subject))) < least || !m.isFirstVisit(in, least) {
		return 0, false
	}
	end = least
	for end < len(m.subject) && in.bytes.has(m.subject[end]) && m.isFirstVisit(in, end+1) {
		end++
	}
	m.steps -= end - least
	return m.endRepeat(pc, least, end)
}

// endRepeat picks the last end from least to most after which the pattern can go on, and leaves the others as a choice.
func (m *machine) endRepeat(pc int32, least, most int) (end int, ok bool) {
	s, follow := m.subject, m.code[pc].follow
	end = most
	for end >= least && end < len(s) && !follow.has(s[end]) {
		end--
	}
	m.steps -= (most - end) / bytesPerStep
	if end > least {
		m.push(frame{kind: repeatFrame, pc: pc, at: int32(end - 1), value: int32(least)})
	}
	return end, end >= least
}

// branch picks the first branch, not before from, of the opBranches at pc, and leaves the others as a choice.
func (m *machine) branch(pc int32, at int, from int32) (target int32, ok bool) {
	table := m.code[pc].operands.branches
	branch, read := table.next(m.subject[at:], from)
	m.steps -= 2 * read
	if int(branch) == len(table.targets) {
		return 0, false
	}
	m.push(frame{kind: branchFrame, pc: pc, at: int32(at), value: branch + 1})
	return table.targets[branch], true
}

func (m *machine) hasCaselessPrefix(s, prefix string) bool {
	if len(s) < len(prefix) {
		return false
	}
	same := 0
	for same < len(prefix) && lower(s[same]) == prefix[same] {
		same++
	}
	m.steps -= same / bytesPerStep
	return same == len(prefix)
}

func (m *machine) isAt(in *instruction, at int) bool {
	s := m.subject
	switch in.anchor {
	case textStart:
		return at == 0
	case textEnd:
		return at == len(s)
	case lastLineEnd:
		return at == len(s) || at == len(s)-1 && s[at] == '\n'
	case lineStart:
		return at == 0 || at < len(s) && s[at-1] == '\n'
	case lineEnd:
		return at == len(s) || s[at] == '\n'
	}
	var wordBefore, wordAfter bool
	if in.bytes != nil {
		wordBefore = at > 0 && in.bytes.has(s[at-1])
		wordAfter = at < len(s) && in.bytes.has(s[at])
	} else {
		before, _ := utf8.DecodeLastRuneInString(s[:at])
		after, _ := utf8.DecodeRuneInString(s[at:])
		wordBefore = in.operands.chars.has(before) // at either end it is U+FFFD, which is not of a word
		wordAfter = in.operands.chars.has(after)
	}
	return (wordBefore != wordAfter) == (in.anchor == wordBoundary)
}

func (m *machine) back(at, count int) (int, bool) {
	if !m.utf {
		return at - count, at >= count
	}
	m.steps -= min(count, at)
	for ; count > 0 && at > 0; count-- {
		_, size := utf8.DecodeLastRuneInString(m.subject[:at])
		at -= size
	}
	return at, count == 0
}

// firstSet returns the text of the first of groups that has taken part in the match.
func (m *machine) firstSet(groups []int) (text string, found bool) {
	m.steps -= len(groups) / bytesPerStep
	for _, group := range groups {
		if start := m.registers[2*group]; start >= 0 {
			return m.subject[start:m.registers[2*group+1]], true
		}
	}
	return "", false
}

func (m *machine) backreference(in *instruction, at int) (end int, ok bool) {
	text, found := m.firstSet(in.operands.groups)
	if !in.caseless {
		m.steps -= len(text) / (16 * bytesPerStep)
		return at + len(text), found && strings.HasPrefix(m.subject[at:], text)
	}
	for text != "" {
		m.steps--
		wanted, wantedSize := m.firstChar(text)
		char, size := m.firstChar(m.subject[at:])
		if size == 0 || !m.differOnlyInCase(wanted, char) {
			return 0, false
		}
		text = text[wantedSize:]
		at += size
	}
	return at, found
}

func (m *machine) firstChar(s string) (char rune, size int) {
	if m.utf || s == "" {
		return utf8.DecodeRuneInString(s)
	}
	return rune(s[0]), 1
}

func (m *machine) differOnlyInCase(a, b rune) bool {
	if a == b || max(a, b) > m.highestCased {
		return a == b
	}
	other := unicode.SimpleFold(a)
	for other != a && other != b {
		other = unicode.SimpleFold(other)
	}
	return other == b
}
