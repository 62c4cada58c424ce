package compat

import (
	"path/filepath"
	"slices"
	"strings"

	"warmline/internal/conf"
)

func declareLoading(schema *conf.Schema) {
	conf.Declare(schema, "ngx_core_module", []conf.Directive[struct{}]{{
		Name: "load_module", In: conf.Main,
		Set: conf.Each("file", 1, 1, func(_ *struct{}, c *conf.Call) error { return checkBuiltIn(schema, c) }),
		Doc: "Accepted for a module that warmline has built in, and an error for any other. The file is not read.",
	}})
}

func checkBuiltIn(schema *conf.Schema, c *conf.Call) error {
	module := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(c.Args[0]), ".so"), "-debug")
	// The manual leaves "filter" out of most modules' names.
	documented := strings.Replace(module, "_filter_module", "_module", 1)
	if slices.ContainsFunc(schema.Entries(), func(e *conf.Entry) bool { return e.Module == documented && e.Support == conf.Implemented }) {
		return nil
	}
	return c.Errorf(`module "%s" is not supported`, module).
		Hint("warmline loads no modules; remove this line, and -t will name any directive that needs it")
}
