package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/diskcache"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

const (
	// bytesPerKey turns the size of keys_zone into a number of entries, as it works out in nginx.
	bytesPerKey = 128
	minZoneSize = 8 << 10
)

// A zoneSpec is one *_cache_path directive.
type zoneSpec struct {
	diskcache.Limits
	name   string
	levels []int
}

func (f *family) addZone(c *conf.Call) error {
	spec, err := parseZone(c)
	if err != nil {
		return err
	}
	b, dir := f.b, filepath.Clean(f.b.Path(c.Args[0]))
	if earlier := f.names[spec.name]; earlier != nil {
		return c.Errorf(`duplicate zone "%s"`, spec.name).Hint("it is declared in %s", earlier.Pos)
	}
	if earlier := f.folders[dir]; earlier != nil {
		return c.Errorf(`the same path name "%s" used in %s and`, dir, earlier.Pos).Hint("give each zone a folder of its own")
	}
	rt := b.Runtime
	zone := engine.Keep(b, fmt.Sprint("cache ", dir, spec.levels), func() *diskcache.Zone {
		return diskcache.New(dir, spec.levels, func(err error) { rt.ErrorLog().Printf(logging.Crit, "%s", describe(err)) })
	})
	f.names[spec.name] = c
	f.folders[dir] = c
	f.zones[spec.name] = zone
	f.allZones[spec.name] = zone
	b.NeedDir(dir)
	b.OnStart(func() { zone.Start(spec.Limits) })
	return nil
}

func parseZone(c *conf.Call) (*zoneSpec, error) {
	pace := diskcache.Pace{Files: 100, Sleep: 50 * time.Millisecond, Threshold: 200 * time.Millisecond}
	z := &zoneSpec{Limits: diskcache.Limits{Inactive: 10 * time.Minute, Memory: 32 << 20, Manager: pace, Loader: pace}}
	params := conf.Params{
		"keys_zone=":  z.setKeys,
		"levels=":     z.setLevels,
		"inactive=":   conf.Into(&z.Inactive, parseSeconds),
		"max_size=":   conf.Into(&z.Disk, conf.ParseSize),
		"min_free=":   conf.Into(&z.MinFree, conf.ParseSize),
		"max_memory=": conf.Into(&z.Memory, conf.ParseSize),
		// Either way a file is written in the zone's folder, so that its rename is atomic.
		"use_temp_path=": conf.Into(new(bool), conf.ParseFlag),
		// A purge deletes its files at once, so nothing is left for NGINX Plus's purger.
		"purger=": conf.Into(new(bool), conf.ParseFlag),
	}
	for name, pace := range map[string]*diskcache.Pace{"manager": &z.Manager, "loader": &z.Loader, "purger": {}} {
		params[name+"_files="] = conf.Into(&pace.Files, conf.ParseNumber)
		params[name+"_sleep="] = conf.Into(&pace.Sleep, conf.ParseDuration)
		params[name+"_threshold="] = conf.Into(&pace.Threshold, conf.ParseDuration)
	}
	switch err := c.Params(c.Args[1:], params); {
	case err != nil:
		return nil, err
	case z.name == "":
		return nil, c.Errorf(`"%s" must have "keys_zone" parameter`, c.Name).Hint("add keys_zone=name:10m")
	case z.Entries < minZoneSize/bytesPerKey:
		return nil, c.Errorf(`keys zone "%s" is too small`, z.name).Hint("1m holds about 8,000 keys")
	}
	return z, nil
}

func (z *zoneSpec) setKeys(value string) bool {
	name, text, _ := strings.Cut(value, ":")
	size, ok := conf.ParseSize(text)
	z.name = name
	z.Entries = int(size / bytesPerKey)
	return ok
}

func (z *zoneSpec) setLevels(value string) bool {
	z.levels = nil
	for level := range strings.SplitSeq(value, ":") {
		if level != "1" && level != "2" {
			return false
		}
		z.levels = append(z.levels, int(level[0]-'0'))
	}
	return len(z.levels) <= 3
}

// describe words an error about a file as nginx's logs do.
func describe(err error) string {
	if link, ok := errors.AsType[*os.LinkError](err); ok {
		return fmt.Sprintf(`%s() "%s" to "%s" failed (%s)`, link.Op, link.Old, link.New, conf.Cause(link.Err))
	}
	failure, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok:
		return err.Error()
	case failure.Err == diskcache.ErrDamaged || failure.Err == diskcache.ErrForeign:
		return fmt.Sprintf(`cache file "%s" %v`, failure.Path, failure.Err)
	}
	return fmt.Sprintf(`%s() "%s" failed (%s)`, failure.Op, failure.Path, conf.Cause(failure.Err))
}

// report logs an error that the request survives, if there is one.
func report(r *httpd.Request, err error) {
	switch {
	case err == nil, errors.Is(err, loop.ErrAbandoned):
	case errors.Is(err, loop.ErrBusy):
		r.Logf(logging.Warn, "the cache is left as it is, since its disk is far behind")
	case errors.Is(err, diskcache.ErrForeign) || errors.Is(err, diskcache.ErrTooLarge):
		r.Logf(logging.Info, "%s", describe(err))
	default:
		r.Logf(logging.Crit, "%s", describe(err))
	}
}
