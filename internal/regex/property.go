package regex

import (
	"strings"
	"sync"
	"unicode"
)

var posixSets = map[string]charSet{
	"alnum": setOf("09AZaz"), "alpha": setOf("AZaz"), "ascii": setOf("\x00\x7f"), "blank": setOf("  \t\t"),
	"cntrl": setOf("\x00\x1f\x7f\x7f"), "digit": setOf("09"), "graph": setOf("!~"), "lower": setOf("az"),
	"print": setOf(" ~"), "punct": setOf("!/:@[`{~"), "space": setOf("\t\r  "), "upper": setOf("AZ"),
	"word": setOf("09AZaz__"), "xdigit": setOf("09AFaf"),
}

var (
	horizontalSpace = setOf("\t\t  \u00a0\u00a0\u1680\u1680\u180e\u180e\u2000\u200a\u202f\u202f\u205f\u205f\u3000\u3000")
	verticalSpace   = setOf("\n\r\u0085\u0085\u2028\u2029")
	notNewline      = single('\n').inverse()
)

// posixProperties says what the POSIX classes, and so \d, \s and \w, become after (*UCP).
var posixProperties = map[string]string{
	"alnum": "xan", "alpha": "l", "ascii": "ascii", "cntrl": "cc", "digit": "nd",
	"lower": "ll", "space": "xsp", "upper": "lu", "word": "xwd",
}

// properties has what \p{...} may name, by [propertyKey].
var properties = sync.OnceValue(func() map[string]charSet {
	sets := map[string]charSet{"any": anyChar, "ascii": posixSets["ascii"]}
	for name, table := range unicode.Categories {
		sets[propertyKey(name)] = setOfTable(table)
	}
	for name, table := range unicode.Scripts {
		key, own := propertyKey(name), setOfTable(table)
		sets["sc:"+key] = own
		sets["script:"+key] = own
		sets[key] = union(own, setOf(scriptExtensions[name]))
		sets["scx:"+key] = sets[key]
	}
	sets["l&"] = union(sets["lu"], sets["ll"], sets["lt"])
	sets["xan"] = union(sets["l"], sets["n"])
	sets["xwd"] = union(sets["xan"], sets["mn"], sets["pc"])
	sets["xsp"] = union(sets["z"], horizontalSpace, verticalSpace)
	sets["xps"] = sets["xsp"]
	return sets
})

var propertySpelling = strings.NewReplacer(" ", "", "_", "", "-", "", "=", ":")

// propertyKey drops the differences in spelling that PCRE ignores.
func propertyKey(name string) string { return strings.ToLower(propertySpelling.Replace(name)) }

func setOfTable(table *unicode.RangeTable) charSet {
	var ranges charSet
	add := func(first, last, stride rune) {
		if stride == 1 {
			ranges = append(ranges, charRange{first, last})
			return
		}
		for c := first; c <= last; c += stride {
			ranges = append(ranges, charRange{c, c})
		}
	}
	for _, r := range table.R16 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	for _, r := range table.R32 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	return union(ranges)
}

// property reads what follows \p or \P.
func (p *parser) property() charSet {
	var key string
	switch {
	case p.accept("{"):
		key = propertyKey(p.until("}"))
	case p.rest != "":
		key = propertyKey(string(p.next()))
	}
	key, inverted := strings.CutPrefix(key, "^")
	if p.caseless && (key == "lu" || key == "ll" || key == "lt") {
		key = "l&"
	}
	set, known := properties()[key]
	if !known {
		p.fail(`unknown or unsupported property after \P or \p (name a general category or a script in full)`)
	}
	return set.invertedIf(inverted)
}

// posixSet returns a class such as [:alpha:].
func (p *parser) posixSet(name string) charSet {
	set, known := posixSets[name]
	hasCase := name == "upper" || name == "lower"
	switch {
	case !known:
		p.fail("unknown POSIX class name")
	case !p.ucp && p.caseless && hasCase:
		return posixSets["alpha"]
	case !p.ucp:
		return set
	case name == "blank":
		return horizontalSpace
	case posixProperties[name] != "":
		return properties()[posixProperties[name]]
	default:
		p.unsupported("[:"+name+":] after (*UCP)", `use \p{...}`)
	}
	return nil
}
