package loop

// AtTurnEnd calls h once the events and tasks of this turn have run, before the
// loop waits. It lets many tasks' writes to one socket share a system call.
func (l *Loop) AtTurnEnd(h Handler) { l.tasks.atEnd = append(l.tasks.atEnd, h) }

func (l *Loop) endTurn() {
	s := &l.tasks
	for s.ended < len(s.atEnd) {
		h := s.atEnd[s.ended]
		s.atEnd[s.ended] = nil
		s.ended++
		h.OnEvent()
		l.runReady()
	}
	s.atEnd = s.atEnd[:0]
	s.ended = 0
}
