package conf

import (
	"path"
	"slices"
	"strings"
)

const withoutModule = "remove it, or leave this part to nginx, on another port or behind warmline"

// lackingModules lets errors name the nginx module that a configuration needs and warmline does not have.
type lackingModules struct {
	// loaded are those that load_module has named.
	loaded    []string
	variables []lackingVariable
}

type lackingVariable struct{ module, mask string }

// NoteLacking tells that the configuration loads a module that warmline does not have.
func (s *Schema) NoteLacking(module string) {
	if !slices.Contains(s.lacking.loaded, module) {
		s.lacking.loaded = append(s.lacking.loaded, module)
	}
}

// RefuseVariable says which module has the variables that match a mask, such as "geoip_*".
func (s *Schema) RefuseVariable(module, mask string) {
	s.lacking.variables = append(s.lacking.variables, lackingVariable{module, mask})
}

// RefusalOf returns the error for an unknown variable that belongs to a module that warmline does not have, or nil.
func (s *Schema) RefusalOf(at Pos, variable string) *Error {
	module := s.lacking.moduleNamedIn(variable)
	for _, v := range s.lacking.variables {
		if matched, _ := path.Match(v.mask, variable); matched {
			module = v.module
		}
	}
	if module == "" {
		return nil
	}
	return at.Errorf(`"$%s" variable of %s is not supported`, variable, module).Hint(withoutModule)
}

// moduleNamedIn returns the loaded module that a directive or variable is named after, as foo_bar is after ngx_http_foo_module.
func (l *lackingModules) moduleNamedIn(name string) string {
	for _, module := range l.loaded {
		stem := strings.TrimSuffix(strings.TrimSuffix(module, "_module"), "_filter")
		for _, prefix := range []string{"ngx_", "http_", "stream_"} {
			stem = strings.TrimPrefix(stem, prefix)
		}
		if name == stem || strings.HasPrefix(name, stem+"_") {
			return module
		}
	}
	return ""
}
