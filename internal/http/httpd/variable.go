package httpd

import "warmline/internal/session"

// The functions here make a [session.Getter] of a function of the request.
// In a TLS handshake, which has no request, such a variable is not found.

// OfRequest makes a session.Getter of a function that also tells whether there is a value.
func OfRequest(get func(*Request) (string, bool)) session.Getter {
	return func(s *session.Session) (string, bool) {
		if r := RequestOf(s); r != nil {
			return get(r)
		}
		return "", false
	}
}

// Always makes a session.Getter of a function that always has a value.
func Always(get func(*Request) string) session.Getter {
	return func(s *session.Session) (string, bool) {
		if r := RequestOf(s); r != nil {
			return get(r), true
		}
		return "", false
	}
}

// Optional makes a session.Getter of a function whose empty result means "not found".
func Optional(get func(*Request) string) session.Getter {
	return func(s *session.Session) (text string, found bool) {
		if r := RequestOf(s); r != nil {
			text = get(r)
		}
		return text, text != ""
	}
}

// Counter makes a session.Getter of a function that returns a number.
func Counter(get func(*Request) int64) session.Getter {
	return Always(func(r *Request) string { return r.Arena.Int(get(r)) })
}
