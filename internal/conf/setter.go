package conf

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Func is a directive that may stand once in a block.
func Func[S any](syntax string, minArgs, maxArgs int, apply func(*S, *Call) error) Setter[S] {
	return Setter[S]{Form{Syntax: syntax, Min: minArgs, Max: maxArgs}, apply}
}

// Each is a directive that may be repeated.
func Each[S any](syntax string, minArgs, maxArgs int, apply func(*S, *Call) error) Setter[S] {
	return Setter[S]{Form{Syntax: syntax, Min: minArgs, Max: maxArgs, Repeats: true}, apply}
}

// Block makes a directive take a block. Its function calls [Call.Enter] or reads the nodes itself.
func (s Setter[S]) Block() Setter[S] {
	s.IsBlock = true
	return s
}

// Append adds to a list. The first directive in a block discards what was inherited.
func Append[T any](c *Call, list *[]T, items ...T) {
	if c.First {
		*list = nil
	}
	*list = append(*list, items...)
}

// List is a repeatable directive that adds one item to a list.
func List[S, T any](syntax string, minArgs, maxArgs int, field func(*S) *[]T, parse func(*Call) (T, error)) Setter[S] {
	return Each(syntax, minArgs, maxArgs, func(s *S, c *Call) error {
		item, err := parse(c)
		if err == nil {
			Append(c, field(s), item)
		}
		return err
	})
}

// Value is a directive with one argument.
func Value[S, T any](syntax string, field func(*S) *T, parse func(c *Call, arg string) (T, error)) Setter[S] {
	return Func(syntax, 1, 1, func(s *S, c *Call) error {
		value, err := parse(c, c.Args[0])
		if err == nil {
			*field(s) = value
		}
		return err
	})
}

// String is a directive whose argument is taken as written.
func String[S any](syntax string, field func(*S) *string) Setter[S] {
	return Value(syntax, field, func(_ *Call, arg string) (string, error) { return arg, nil })
}

// Flag is a directive that is on or off.
func Flag[S any](field func(*S) *bool) Setter[S] { return Value("on | off", field, (*Call).Flag) }

// Number is a directive that takes a whole number.
func Number[S any](field func(*S) *int) Setter[S] { return Value("number", field, (*Call).Number) }

// Size is a directive that takes a number of bytes.
func Size[S any](field func(*S) *int64) Setter[S] { return Value("size", field, (*Call).Size) }

// Duration is a directive that takes a time.
func Duration[S any](field func(*S) *time.Duration) Setter[S] {
	return Value("time", field, (*Call).Duration)
}

// Enum is a directive that takes one of several words.
func Enum[S, T any](field func(*S) *T, words map[string]T) Setter[S] {
	return Value(alternatives(words), field, func(c *Call, arg string) (T, error) { return Word(c, arg, words) })
}

// Bits is a directive that takes several words and joins their bits.
func Bits[S any, T ~uint8 | ~uint16 | ~uint32](field func(*S) *T, words map[string]T) Setter[S] {
	return Each(alternatives(words)+" ...", 1, Many, func(s *S, c *Call) error {
		if c.First {
			*field(s) = 0
		}
		for _, arg := range c.Args {
			bit, err := Word(c, arg, words)
			if err != nil {
				return err
			}
			*field(s) |= bit
		}
		return nil
	})
}

// Word looks an argument up among the allowed words, ignoring case.
func Word[T any](c *Call, arg string, words map[string]T) (T, error) {
	for word, value := range words {
		if strings.EqualFold(word, arg) {
			return value, nil
		}
	}
	var none T
	return none, c.Errorf(`invalid value "%s"`, arg).Hint("write one of: %s", alternatives(words))
}

func alternatives[T any](words map[string]T) string {
	return strings.Join(slices.Sorted(maps.Keys(words)), " | ")
}

// Buffers is a count and a size, as in proxy_buffers.
type Buffers struct {
	Count int
	Size  int64
}

// BufferSet is a directive that takes a count and a size.
func BufferSet[S any](field func(*S) *Buffers) Setter[S] {
	return Func("number size", 2, 2, func(s *S, c *Call) error {
		count, countOK := ParseNumber(c.Args[0])
		size, sizeOK := ParseSize(c.Args[1])
		if !countOK || !sizeOK || count == 0 || size == 0 || size > 1<<30 {
			return c.Invalid(strings.Join(c.Args, " ")).Hint("write a count and a size, such as 8 16k")
		}
		*field(s) = Buffers{count, size}
		return nil
	})
}
