package logging

import (
	"fmt"
	"os"
	"time"

	"warmline/internal/wire/escape"
)

// A Level is a message's severity. Lower is worse.
type Level uint8

// The levels of error_log, in syslog's order.
const (
	Emerg Level = iota
	Alert
	Crit
	Error
	Warn
	Notice
	Info
	Debug
)

// LevelNames has the name of each Level.
var LevelNames = [...]string{"emerg", "alert", "crit", "error", "warn", "notice", "info", "debug"}

func (l Level) String() string { return LevelNames[l] }

// A Target is one error_log directive.
type Target struct {
	Sink  Sink
	Level Level
}

// An ErrorLog is all the error_log directives of a block.
type ErrorLog []Target

// longestMessage keeps what clients send from filling the log.
const longestMessage = 4096

var pid = os.Getpid()

// Wants tells whether any target takes messages of a level.
func (e ErrorLog) Wants(level Level) bool {
	for _, t := range e {
		if level <= t.Level {
			return true
		}
	}
	return false
}

// Printf logs a message that belongs to no connection. Any goroutine may call it.
func (e ErrorLog) Printf(level Level, format string, args ...any) {
	if e.Wants(level) {
		e.Write(0, level, fmt.Sprintf(format, args...))
	}
}

// Write logs a message from a loop, as one line in nginx's format.
func (e ErrorLog) Write(loopID int, level Level, message string) {
	line := time.Now().AppendFormat(nil, "2006/01/02 15:04:05")
	line = fmt.Appendf(line, " [%s] %d#%d: ", level, pid, loopID)
	line = append(escape.AppendPrintable(line, message[:min(len(message), longestMessage)]), '\n')
	for _, t := range e {
		if level <= t.Level && t.Sink.admits(loopID) {
			t.Sink.Append(loopID, level, line)
		}
	}
}

// Flush writes what is waiting. It blocks, but gives up on a log that takes nothing, so that the supervisor can go on.
func (e ErrorLog) Flush() {
	const timeout = 5 * time.Second
	deadline := time.After(timeout)
	flushed := make(chan struct{}, len(e))
	for _, t := range e {
		go func() {
			t.Sink.Flush()
			flushed <- struct{}{}
		}()
	}
	for range e {
		select {
		case <-flushed:
		case <-deadline:
			return
		}
	}
}
