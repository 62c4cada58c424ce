// Package header is the one form that header fields take, whatever protocol
// carried them. Order and case are kept.
package header

import (
	"slices"
	"strings"
)

// A Field is one line of a header.
type Field struct {
	Name, Value string
	ID          ID
}

// New returns a field, working out its ID.
func New(name, value string) Field { return Field{name, value, Identify(name)} }

// Is tells whether two fields have the same name.
func (f *Field) Is(other *Field) bool {
	return f.ID == other.ID && (f.ID != Other || EqualFold(f.Name, other.Name))
}

// A List is a header or a trailer.
type List []Field

// Find returns the first field with a known name, or nil. Adding to the list invalidates it.
func (l List) Find(id ID) *Field {
	for i := range l {
		if l[i].ID == id {
			return &l[i]
		}
	}
	return nil
}

// From returns the list from its first field with an ID on.
func (l List) From(id ID) List {
	for i := range l {
		if l[i].ID == id {
			return l[i:]
		}
	}
	return nil
}

// Get returns the first value of a known field, or "".
func (l List) Get(id ID) string {
	if f := l.Find(id); f != nil {
		return f.Value
	}
	return ""
}

// Has tells whether a known field is present.
func (l List) Has(id ID) bool { return l.Find(id) != nil }

// IDs returns the set of the known fields that are present.
func (l List) IDs() (m Mask) {
	for i := range l {
		m |= l[i].ID.bit()
	}
	return m
}

// Named returns the first value of any field.
func (l List) Named(name string) (string, bool) {
	for i := range l {
		if EqualFold(l[i].Name, name) {
			return l[i].Value, true
		}
	}
	return "", false
}

// Add appends a known field.
func (l *List) Add(id ID, value string) { *l = append(*l, Field{id.String(), value, id}) }

// Set replaces every value of a known field with one.
func (l *List) Set(id ID, value string) {
	l.Delete(id)
	l.Add(id, value)
}

// Delete removes a known field.
func (l *List) Delete(id ID) {
	*l = slices.DeleteFunc(*l, func(f Field) bool { return f.ID == id })
}

// A Set is a collection of field names.
type Set struct {
	known  Mask
	others []string
}

// NewSet returns the set of the names.
func NewSet(names ...string) (s Set) {
	for _, name := range names {
		if id := Identify(name); id != Other {
			s.known |= MaskOf(id)
		} else {
			s.others = append(s.others, name)
		}
	}
	return s
}

// Has tells whether the field's name is in the set.
func (s *Set) Has(f *Field) bool {
	if f.ID != Other {
		return s.known.Has(f.ID)
	}
	return s.hasOther(f)
}

func (s *Set) hasOther(f *Field) bool {
	for _, name := range s.others {
		if EqualFold(name, f.Name) {
			return true
		}
	}
	return false
}

// HasToken tells whether a comma-separated value lists a token.
func HasToken(value, token string) bool {
	for item := range strings.SplitSeq(value, ",") {
		if EqualFold(strings.Trim(item, " \t"), token) {
			return true
		}
	}
	return false
}

// Cookie returns a cookie's value from the fields with the ID: Cookie or SetCookie.
func (l List) Cookie(id ID, name string) (string, bool) {
	for i := range l {
		if l[i].ID != id {
			continue
		}
		for pair := range strings.SplitSeq(l[i].Value, ";") {
			key, value, ok := strings.Cut(pair, "=")
			if ok && EqualFold(strings.Trim(key, " "), name) {
				return strings.TrimLeft(value, " "), true
			}
			if id == SetCookie {
				break // the rest are attributes
			}
		}
	}
	return "", false
}
