package check

import (
	"bytes"
	"regexp"
)

var (
	luaOpening = regexp.MustCompile(`(?m)^[^#\n]*?_by_lua_block(\s+\$\w+)?\s*\{`)
	// luaToken finds a brace, or the start of what may hide one.
	luaToken = regexp.MustCompile(`[{}]|(?:--)?\[=*\[|--.*|"(?:\\(?s:.)|[^"\\])*"|'(?:\\(?s:.)|[^'\\])*'`)
)

// blankLua empties OpenResty's blocks, which are not in nginx's syntax. Lines keep their numbers.
func blankLua(text []byte) []byte {
	if !bytes.Contains(text, []byte("_by_lua_block")) {
		return text
	}
	var kept []byte
	for at := luaOpening.FindIndex(text); at != nil; at = luaOpening.FindIndex(text) {
		end := at[1] + luaLength(text[at[1]:])
		kept = append(append(kept, text[:at[1]]...), bytes.Repeat([]byte("\n"), bytes.Count(text[at[1]:end], []byte("\n")))...)
		text = text[end:]
	}
	return append(kept, text...)
}

// luaLength returns where the brace is that closes the code, or its length if there is none.
func luaLength(code []byte) int {
	for at, depth := 0, 0; ; {
		found := luaToken.FindIndex(code[at:])
		if found == nil {
			return len(code)
		}
		token := code[at+found[0] : at+found[1]]
		at += found[1]
		switch bracket := bytes.TrimPrefix(token, []byte("--")); {
		case token[0] == '{':
			depth++
		case token[0] == '}' && depth == 0:
			return at - 1
		case token[0] == '}':
			depth--
		case len(bracket) > 1 && string(bytes.Trim(bracket[1:], "=")) == "[" && bracket[0] == '[':
			length := bytes.Index(code[at:], bytes.ReplaceAll(bracket, []byte("["), []byte("]")))
			if length < 0 {
				return len(code)
			}
			at += length
		}
	}
}
