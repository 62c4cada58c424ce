package accesslog

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"warmline/internal/conf"
)

// Formats are the log formats of a configuration, and the logs that have them.
type Formats struct {
	byName map[string]string
	// logs pairs each access_log's file name with the name of its format.
	logs [][2]string
}

// FormatsOf finds the formats of the http block.
func FormatsOf(nodes []*conf.Node) Formats {
	f := Formats{byName: map[string]string{}}
	f.walk(nodes)
	return f
}

func (f *Formats) walk(nodes []*conf.Node) {
	for _, n := range nodes {
		switch {
		case n.Name == "stream" || n.Name == "map":
		case n.IsBlock:
			f.walk(n.Block)
		case n.Name == "log_format" && len(n.Args) > 1:
			parts := n.Args[1:]
			if strings.HasPrefix(parts[0], "escape=") {
				parts = parts[1:]
			}
			f.byName[n.Args[0]] = strings.Join(parts, "")
		case n.Name == "access_log" && len(n.Args) > 0 && n.Args[0] != "off":
			f.logs = append(f.logs, [2]string{filepath.Base(n.Args[0]), slices.Concat(n.Args, []string{"combined"})[1]})
		}
	}
}

// Combined is the default format.
const Combined = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`

// For returns a log's format, or "" if only the log can tell. asked is a format, the name of one, or "".
func (f Formats) For(asked, path string) (string, error) {
	if strings.Contains(asked, "$") {
		return asked, nil
	}
	if asked == "" {
		var own, all []string
		for _, log := range f.logs {
			all = append(all, log[1])
			if strings.HasPrefix(filepath.Base(path), log[0]) { // also access.log.2.gz
				own = append(own, log[1])
			}
		}
		if own == nil {
			own = all
		}
		own = slices.Compact(slices.Sorted(slices.Values(own)))
		switch len(own) {
		case 0:
			return "", nil
		case 1:
			asked = own[0]
		default:
			return "", fmt.Errorf("the configuration logs in several formats (%s); name this log's with --format", strings.Join(own, ", "))
		}
	}
	if format, known := f.byName[asked]; known {
		return format, nil
	} else if asked == "combined" {
		return Combined, nil
	}
	return "", fmt.Errorf(`no log_format is named %q; give the configuration with -c, or the format itself in single quotes`, asked)
}
