package http1

import (
	"bytes"
	"strings"

	"warmline/internal/wire/escape"
)

// SplitTarget separates a target's path from its query, and drops any fragment.
// plain tells that the path needs no [AppendNormalPath].
func SplitTarget(target string) (path, query string, plain bool) {
	plain = true
	for i := range len(target) {
		switch target[i] {
		case '?':
			query, _, _ = strings.Cut(target[i+1:], "#")
			return target[:i], query, plain
		case '#':
			return target[:i], "", plain
		case '%':
			plain = false
		case '.', '/':
			plain = plain && (i == 0 || target[i-1] != '/')
		}
	}
	return target, "", plain
}

// AppendNormalPath appends a path, which begins with "/", decoded and with its
// dot segments resolved. It fails for a bad escape, NUL, or a path above the root.
func AppendNormalPath(dst []byte, path string, mergeSlashes bool) ([]byte, bool) {
	root := len(dst)
	dst = append(dst, '/')
	segment := len(dst)
	for i := 1; i <= len(path); i++ {
		c, last := byte('/'), i == len(path)
		if !last {
			c = path[i]
			if c == '%' {
				var ok bool
				c, ok = escape.Percent(path[i:])
				if !ok || c == 0 {
					return dst, false
				}
				i += 2
			}
		}
		if c != '/' {
			dst = append(dst, c)
			continue
		}
		switch name := dst[segment:]; {
		case string(name) == ".":
			dst = dst[:segment]
		case string(name) == ".." && segment == root+1:
			return dst, false
		case string(name) == "..":
			dst = dst[:root+bytes.LastIndexByte(dst[root:segment-1], '/')+1]
		case !last && (len(name) > 0 || !mergeSlashes):
			dst = append(dst, '/')
		}
		segment = len(dst)
	}
	return dst, true
}
