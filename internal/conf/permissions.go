package conf

import (
	"io/fs"
	"strings"
)

// Permissions is a directive such as "dav_access user:rw group:r". The owner may read and write unless it says otherwise.
func Permissions[S any](field func(*S) *fs.FileMode) Setter[S] {
	return Func("users:permissions ...", 1, 3, func(s *S, c *Call) error {
		own, written := fs.FileMode(0o600), fs.FileMode(0)
		for _, arg := range c.Args {
			who, what, _ := strings.Cut(arg, ":")
			shift, known := map[string]int{"user": 6, "group": 3, "all": 0}[who]
			bits, valid := map[string]fs.FileMode{"rw": 6, "r": 4}[what]
			if !known || !valid {
				return c.Errorf(`invalid value "%s"`, arg).Hint("write user, group or all, then :r or :rw")
			}
			written |= bits << shift
			if who == "user" {
				own = 0
			}
		}
		*field(s) = own | written
		return nil
	})
}
