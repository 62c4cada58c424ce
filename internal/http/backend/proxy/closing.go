package proxy

import (
	"fmt"

	"warmline/internal/conf"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// versionSetter also notes where the version is written.
func versionSetter() conf.Setter[settings] {
	setter := conf.Enum(func(s *settings) *http1.Version { return &s.version },
		map[string]http1.Version{"1.0": http1.Version10, "1.1": http1.Version11, "2": http1.Version2})
	return conf.Setter[settings]{Form: setter.Form, Apply: func(s *settings, c *conf.Call) error {
		s.versionAt = c.String()
		return setter.Apply(s, c)
	}}
}

// closeCauses returns the directives that can make a request ask for its connection to be closed.
func (s *settings) closeCauses() (causes []pool.CloseCause) {
	if s.version == http1.Version10 {
		causes = append(causes, pool.CloseCause{Where: s.versionAt, Remedy: "Write `proxy_http_version 1.1;`."})
	}
	for _, f := range s.fields {
		switch {
		case f.id != header.Connection:
		case !f.value.IsConstant():
			causes = append(causes, pool.CloseCause{Where: f.at, Remedy: fmt.Sprintf(
				"Where `%s` gives `close`, make it empty: in a map, change `'' close;` to `'' '';`.", f.value.Source)})
		case header.HasToken(f.value.Source, "close"):
			causes = append(causes, pool.CloseCause{Where: f.at, Remedy: "Write `proxy_set_header Connection \"\";`."})
		}
	}
	return causes
}
