package cache

import (
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/relay"
	"warmline/internal/session"
)

type settings struct {
	// zone is nil where the cache is off.
	zone, key        *session.Template
	zoneAt           conf.Pos
	valid            []validity
	bypass, noCache  []*session.Template
	methods          methodSet
	minUses          int
	maxRangeOffset   int64
	limitsRanges     bool
	useStale         relay.Condition
	lock             bool
	lockTimeout      time.Duration
	lockAge          time.Duration
	revalidate       bool
	convertHead      bool
	updateBackground bool
	purge            *purgeRule

	stores bool
	// storePath is nil where root or alias gives the path.
	storePath   *session.Template
	storeAccess fs.FileMode
	// chosenIn is the block that turned on the cache or the store, which exclude each other.
	chosenIn *conf.Scope
}

// A validity is how long a status is cached. The status 0 is any.
type validity struct {
	status  int
	seconds int64
}

type methodSet uint8

const (
	reads methodSet = 1 << iota
	posts
)

// whileUpdating is the one case of *_cache_use_stale that is not a failure.
const whileUpdating = relay.NonIdempotent

type directive = conf.Directive[settings]

func (f *family) directives() []directive {
	table := slices.Concat(f.lookupDirectives(), f.refreshDirectives(), f.purgeDirectives(), f.storeDirectives())
	if f.speaksHTTP() {
		table = append(table, directive{
			Name: "cache_convert_head", Default: "on",
			Set: conf.Flag(func(s *settings) *bool { return &s.convertHead }),
			Doc: "Sends a HEAD on as a GET, so that the whole response can be stored.",
		})
	}
	for i := range table {
		table[i].Name = f.Prefix + "_" + table[i].Name
		if table[i].In == 0 {
			table[i].In = conf.AnyLevel
		}
	}
	return table
}

func (f *family) lookupDirectives() []directive {
	type S = settings
	conditions := func(field func(*S) *[]*session.Template) conf.Setter[S] {
		return conf.Each("string ...", 1, conf.Many, func(s *S, c *conf.Call) error {
			templates, err := f.b.Templates(c, c.Args)
			conf.Append(c, field(s), templates...)
			return err
		})
	}
	return []directive{{
		Name: "cache_path", In: conf.HTTP,
		Set: conf.Each("path keys_zone=name:size [parameter ...]", 2, conf.Many, func(_ *S, c *conf.Call) error { return f.addZone(c) }),
		Doc: "Declares a zone: a folder of responses, and its limits.",
	}, {
		Name: "cache", Default: "off",
		Set: conf.Func("zone | off", 1, 1, f.chooseZone),
		Doc: "Caches responses in a zone. It may hold variables.",
	}, {
		Name: "cache_key",
		Set:  conf.Value("string", func(s *S) **session.Template { return &s.key }, f.b.Template),
		Doc:  "What makes two requests the same. For `proxy` it is the backend's URL unless set.",
	}, {
		Name: "cache_valid",
		Set:  conf.Each("[code ...] time", 1, conf.Many, (*S).addValidity),
		Doc:  "How long a response is fresh unless its header says. Without codes, for 200, 301 and 302.",
	}, {
		Name: "cache_methods", Default: "GET HEAD",
		Set: conf.Bits(func(s *S) *methodSet { return &s.methods }, map[string]methodSet{"GET": reads, "HEAD": reads, "POST": posts}),
		Doc: "Methods that are cached. GET and HEAD always are.",
	}, {
		Name: "cache_bypass",
		Set:  conditions(func(s *S) *[]*session.Template { return &s.bypass }),
		Doc:  "Asks the backend, and stores its answer, if any value is neither empty nor 0.",
	}, {
		Name: "no_cache",
		Set:  conditions(func(s *S) *[]*session.Template { return &s.noCache }),
		Doc:  "Does not store the response if any value is neither empty nor 0.",
	}, {
		Name: "cache_min_uses", Default: "1",
		Set: conf.Number(func(s *S) *int { return &s.minUses }),
		Doc: "Requests for a key before its response is stored.",
	}, {
		Name: "cache_max_range_offset",
		Set: conf.Func("number", 1, 1, func(s *S, c *conf.Call) (err error) {
			s.limitsRanges = true
			s.maxRangeOffset, err = c.Size(c.Args[0])
			return err
		}),
		Doc: "A miss whose range starts here or later goes to the backend as it is, and is not stored.",
	}}
}

func (f *family) refreshDirectives() []directive {
	type S = settings
	cases := maps.Clone(relay.Conditions)
	cases["updating"], cases["off"] = whileUpdating, relay.Off
	return []directive{{
		Name: "cache_use_stale", Default: "off",
		Set: conf.Bits(func(s *S) *relay.Condition { return &s.useStale }, cases),
		Doc: "When an expired response may be served.",
	}, {
		Name: "cache_background_update", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.updateBackground }),
		Doc: "Where stale use is allowed while updating, also the request that starts the update does not wait.",
	}, {
		Name: "cache_revalidate", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.revalidate }),
		Doc: "Renews an expired response with `If-Modified-Since` and `If-None-Match`.",
	}, {
		Name: "cache_lock", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.lock }),
		Doc: "Lets one request fetch a missing response while the others wait for it.",
	}, {
		Name: "cache_lock_timeout", Default: "5s",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.lockTimeout }),
		Doc: "Longest wait. The request then goes to the backend, and its response is not stored.",
	}, {
		Name: "cache_lock_age", Default: "5s",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.lockAge }),
		Doc: "Time after which one more request may try to fetch the response.",
	}}
}

func (f *family) chooseZone(s *settings, c *conf.Call) (err error) {
	s.zone = nil
	if c.Args[0] == "off" {
		return nil
	}
	if s.stores && s.chosenIn == c.Scope {
		return f.incompatible(c, "store")
	}
	s.stores = false
	s.chosenIn = c.Scope
	s.zoneAt = c.Pos
	s.zone, err = f.b.Template(c, c.Args[0])
	if err == nil && s.zone.IsConstant() {
		f.named = append(f.named, c)
	}
	return err
}

func (f *family) incompatible(c *conf.Call, other string) error {
	return c.Errorf(`"%s" directive is incompatible with "%s_%s"`, c.Name, f.Prefix, other).Hint("keep one of them in this block")
}

func (s *settings) addValidity(c *conf.Call) error {
	codes, last := c.Args[:len(c.Args)-1], c.Args[len(c.Args)-1]
	d, ok := parseSeconds(last)
	if !ok {
		return c.Errorf(`invalid time value "%s"`, last).Hint("end with whole seconds or more, such as 30s or 10m")
	}
	if len(codes) == 0 {
		codes = []string{"200", "301", "302"}
	}
	var added []validity
	for _, code := range codes {
		status, ok := conf.ParseNumber(code)
		if code != "any" && (!ok || status < 100 || status > 599) {
			return c.Errorf(`invalid status "%s"`, code).Hint(`write a number from 100 to 599, or "any"`)
		}
		added = append(added, validity{status, int64(d / time.Second)})
	}
	conf.Append(c, &s.valid, added...)
	return nil
}

func parseSeconds(text string) (time.Duration, bool) {
	d, ok := conf.ParseDuration(text)
	return d, ok && !strings.Contains(text, "ms")
}

// validFor returns the seconds that *_cache_valid gives a status, or 0. The first match counts.
func (s *settings) validFor(status int) int64 {
	for _, v := range s.valid {
		if v.status == 0 || v.status == status {
			return v.seconds
		}
	}
	return 0
}

func (s *settings) staleOn(c relay.Condition) bool {
	return s.useStale&relay.Off == 0 && s.useStale&c != 0
}
