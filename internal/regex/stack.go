package regex

type frameKind uint8

const (
	undoFrame    frameKind = iota // register pc had value
	resumeFrame                   // go on from pc and at
	repeatFrame                   // the opRepeat at pc may also end from value to at
	branchFrame                   // the opBranches at pc may also take branches from value on
	abandonFrame                  // this start has failed, and so have those before at
)

// A frame is a choice that has not been tried, or a change to undo on the way back to one.
type frame struct {
	kind          frameKind
	pc, at, value int32
}

func (m *machine) push(f frame) {
	if len(m.stack) >= maxFrames {
		m.steps = -1
	}
	m.stack = append(m.stack, f)
}

// set changes a register until the machine backtracks past this point.
func (m *machine) set(register, value int32) {
	m.push(frame{kind: undoFrame, pc: register, value: m.registers[register]})
	m.registers[register] = value
}

// backtrack returns to the last choice. If there is none, the registers are as they were at the start.
func (m *machine) backtrack() (pc int32, at int, ok bool) {
	for len(m.stack) > 0 {
		f := m.stack[len(m.stack)-1]
		m.stack = m.stack[:len(m.stack)-1]
		switch f.kind {
		case undoFrame:
			m.registers[f.pc] = f.value
		case resumeFrame:
			return f.pc, int(f.at), true
		case repeatFrame:
			end, ok := m.endRepeat(f.pc, int(f.value), int(f.at))
			if ok {
				return f.pc + 1, end, true
			}
		case branchFrame:
			target, ok := m.branch(f.pc, int(f.at), f.value)
			if ok {
				return target, int(f.at), true
			}
		case abandonFrame:
			m.resumeAt = max(m.resumeAt, int(f.at))
			m.forgetChoices(0)
		}
	}
	return 0, 0, false
}

// forgetChoices drops the choices above a height of the stack, and keeps what has to be undone.
func (m *machine) forgetChoices(height int) {
	m.steps -= (len(m.stack) - height) / bytesPerStep
	kept := m.stack[:height]
	for _, f := range m.stack[height:] {
		if f.kind == undoFrame {
			kept = append(kept, f)
		}
	}
	m.stack = kept
}

// callRegisters follow the program's own. The first has the place in m.calls of the
// running call's record, and the second the end of the records that backtracking may still need.
const callRegisters = 2

// call records where to return to, then the program's registers and the caller's own record.
func (m *machine) call(returnTo int32) {
	running := int32(m.program.registers)
	record := max(m.registers[running+1], 0)
	m.calls = append(m.calls[:record], returnTo)
	m.calls = append(m.calls, m.registers[:running+1]...)
	m.set(running, record)
	m.set(running+1, int32(len(m.calls)))
	m.steps -= int(running)
	if len(m.calls) > maxFrames {
		m.steps = -1
	}
}

// endCall restores the registers, as PCRE forgets what a call has captured. Only a \K outlasts it.
func (m *machine) endCall() (returnTo int32) {
	running := int32(m.program.registers)
	record := m.calls[m.registers[running]:]
	for register := int32(1); register <= running; register++ {
		if saved := record[1+register]; saved != m.registers[register] {
			m.set(register, saved)
		}
	}
	m.steps -= int(running)
	return record[0]
}
