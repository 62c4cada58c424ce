// Package jsonstream writes a large JSON document in parts. encoding/json alone builds all of it in memory first.
package jsonstream

import (
	"bytes"
	"encoding/json"
	"io"
)

// A Writer writes one document. Its values must be ones that encoding/json accepts.
// Once a write has failed, it does nothing more.
type Writer struct {
	out     io.Writer
	part    bytes.Buffer
	encoder *json.Encoder
	// follows tells that the next member or item needs a comma before it.
	follows bool
	failed  bool
}

// New begins a document.
func New(out io.Writer) *Writer {
	w := &Writer{out: out}
	w.encoder = json.NewEncoder(&w.part)
	return w
}

// Value writes a whole value.
func (w *Writer) Value(v any) { w.encode(v, "") }

// Object writes a struct or a map, and then the members that more adds to it.
func (w *Writer) Object(v any, more func()) {
	w.encode(v, "}")
	w.follows = !bytes.HasSuffix(w.part.Bytes(), []byte("{"))
	more()
	w.end('}')
}

// Name begins a member, whose value is written next. A pointer spares a copy on the heap.
func (w *Writer) Name(name *string) {
	w.encode(name, "")
	w.part.WriteByte(':')
	w.follows = false
}

// List writes a member that is an array. write must write one value for each item.
func List[T any](w *Writer, name string, items []T, write func(*T)) {
	w.plainName(name)
	Array(w, items, write)
}

// Array writes an array as a value. write must write one value for each item.
func Array[T any](w *Writer, items []T, write func(*T)) {
	w.begin('[')
	for i := 0; i < len(items) && !w.failed; i++ {
		write(&items[i])
	}
	w.end(']')
}

// Map writes a member that is an object. write must write one name and one value for each item.
func Map[T any](w *Writer, name string, items []T, write func(*T)) {
	w.plainName(name)
	w.begin('{')
	for i := 0; i < len(items) && !w.failed; i++ {
		write(&items[i])
	}
	w.end('}')
}

// Close ends the document with a newline.
func (w *Writer) Close() {
	w.part.WriteByte('\n')
	w.flush()
}

// plainName is Name for one that needs no escapes.
func (w *Writer) plainName(name string) {
	w.separate()
	w.part.WriteByte('"')
	w.part.WriteString(name)
	w.part.WriteString(`":`)
	w.follows = false
}

func (w *Writer) begin(bracket byte) {
	w.separate()
	w.part.WriteByte(bracket)
	w.follows = false
}

func (w *Writer) end(bracket byte) {
	w.part.WriteByte(bracket)
	w.follows = true
}

func (w *Writer) separate() {
	if w.follows {
		w.part.WriteByte(',')
	}
}

// encode leaves out the end of the value's text.
func (w *Writer) encode(v any, end string) {
	w.flush()
	w.separate()
	if err := w.encoder.Encode(v); err != nil {
		panic(err)
	}
	w.part.Truncate(w.part.Len() - len(end) - len("\n"))
	w.follows = true
}

func (w *Writer) flush() {
	if !w.failed {
		_, err := w.out.Write(w.part.Bytes())
		w.failed = err != nil
	}
	w.part.Reset()
}
