package switchover

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"warmline/internal/process"
)

// A layout is the default paths that an nginx was built with.
type layout struct {
	Prefix   string `json:"prefix"`
	ConfFile string `json:"conf_file"`
	// UnderPrefix tells that the pid file and the logs are in the prefix, and not in the system's places.
	UnderPrefix bool `json:"under_prefix"`
}

func layoutOf(program string) (layout, error) {
	out, err := exec.Command(program, "-V").CombinedOutput()
	switch about := string(out); {
	case err != nil:
		return layout{}, fmt.Errorf("%s -V failed: %w", program, err)
	case strings.Contains(about, " as warmline/") || strings.HasPrefix(about, "warmline "):
		return layout{}, fmt.Errorf("%s is warmline, and not nginx; name nginx's program with --nginx", program)
	case !strings.Contains(about, "configure arguments:"):
		return layout{}, fmt.Errorf("%s is not nginx; name nginx's program with --nginx", program)
	default:
		return parseLayout(about), nil
	}
}

var configureArgument = regexp.MustCompile(` --(prefix|conf-path|pid-path)=('[^']*'|\S*)`)

// parseLayout reads the output of "nginx -V".
func parseLayout(about string) layout {
	given := map[string]string{}
	for _, match := range configureArgument.FindAllStringSubmatch(about, -1) {
		given[match[1]] = strings.Trim(match[2], "'")
	}
	return layout{
		Prefix:      filepath.Clean(cmp.Or(given["prefix"], "/usr/local/nginx")),
		ConfFile:    cmp.Or(given["conf-path"], "conf/nginx.conf"),
		UnderPrefix: !filepath.IsAbs(given["pid-path"]),
	}
}

// apply fills in what the flags leave open, as that nginx would.
func (l layout) apply(o *process.Options) {
	o.ConfFile = cmp.Or(o.ConfFile, l.ConfFile)
	switch {
	case o.Prefix != "":
	case l.UnderPrefix:
		o.Prefix = l.Prefix
	default:
		o.BuiltPrefix = l.Prefix
		o.ConfFile = within(l.Prefix, o.ConfFile)
	}
}

// within resolves a path that may be relative to dir.
func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
