package static

import (
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
)

type fileSettings struct {
	// cache is nil where it is off.
	cache        *openCache
	valid        time.Duration
	minUses      int
	cachesErrors bool
	symlinks     linkMode
	symlinksFrom *session.Template
}

func declareFiles(b *httpd.Builder) *Files {
	type S = fileSettings
	return &Files{conf.Declare(b.Schema, httpd.CoreModule, []conf.Directive[S]{{
		Name: "open_file_cache", In: conf.AnyLevel, Default: "off",
		Set: conf.Func("off | max=N [inactive=time]", 1, 2, func(s *S, c *conf.Call) error { return s.setCache(b, c) }),
		Doc: "Keeps up to N files open on each loop, with their sizes and times.",
	}, {
		Name: "open_file_cache_valid", In: conf.AnyLevel, Default: "60s",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.valid }),
		Doc: "Time after which a path is looked up again.",
	}, {
		Name: "open_file_cache_min_uses", In: conf.AnyLevel, Default: "1",
		Set: conf.Number(func(s *S) *int { return &s.minUses }),
		Doc: "Uses within `inactive` from which a path is answered from the cache.",
	}, {
		Name: "open_file_cache_errors", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.cachesErrors }),
		Doc: "Also remembers that a file is missing or forbidden.",
	}, {
		Name: "disable_symlinks", In: conf.AnyLevel, Default: "off",
		Set: conf.Func("off | on | if_not_owner [from=part]", 1, 2, func(s *S, c *conf.Call) error { return s.setSymlinks(b, c) }),
		Doc: "Refuses paths with symbolic links, or with links whose target has another owner.",
	}})}
}

func (s *fileSettings) setCache(b *httpd.Builder, c *conf.Call) error {
	cache, off := &openCache{inactive: time.Minute}, false
	err := c.Params(c.Args, conf.Params{
		"max=": conf.Into(&cache.max, conf.ParseNumber), "inactive=": conf.Into(&cache.inactive, conf.ParseDuration),
		"off": conf.Present(&off),
	})
	s.cache = nil
	if err != nil || off {
		return err
	}
	if cache.max == 0 {
		return c.Errorf(`"open_file_cache" must have the "max" parameter`).Hint("add max=1000, or write off")
	}
	loops := b.Runtime.Loops
	s.cache = cache
	cache.tables = make([]openTable, len(loops))
	for i, l := range loops {
		cache.tables[i].init(cache, l)
	}
	b.OnReplace(func() {
		for i, l := range loops {
			l.Post(cache.tables[i].retire)
		}
	})
	return nil
}

func (s *fileSettings) setSymlinks(b *httpd.Builder, c *conf.Call) (err error) {
	modes, chosen := map[string]linkMode{"off": followLinks, "on": refuseLinks, "if_not_owner": refuseForeignLinks}, 0
	s.symlinksFrom = nil
	for _, arg := range c.Args {
		if mode, ok := modes[arg]; ok {
			s.symlinks = mode
			chosen++
			continue
		}
		from, ok := strings.CutPrefix(arg, "from=")
		if !ok {
			return c.InvalidParameter(arg)
		}
		s.symlinksFrom, err = b.Template(c, from)
		if err != nil {
			return err
		}
	}
	switch {
	case chosen == 0:
		return c.Errorf(`"%s" must have "off", "on" or "if_not_owner" parameter`, c.Name)
	case chosen > 1:
		return c.Errorf(`duplicate parameters "%s %s"`, c.Args[0], c.Args[1])
	case s.symlinks == followLinks && s.symlinksFrom != nil:
		return c.Errorf(`"from=" cannot be used with "off" parameter`)
	}
	return nil
}
