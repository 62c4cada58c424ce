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
		Set: conf.Each("file", 1, 1, func(_ *struct{}, c *conf.Call) error {
			noteModule(schema, c)
			return nil
		}),
		Doc: "The file is not read. A module that is not built in gets a notice, and only its directives and variables are errors.",
	}})
}

// documentedAs has the modules whose files are named otherwise than the reference names them.
var documentedAs = map[string]string{"ngx_stream_module": "ngx_stream_core_module"}

func noteModule(schema *conf.Schema, c *conf.Call) {
	module := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(c.Args[0]), ".so"), "-debug")
	// The manual leaves "filter" out of most modules' names.
	names := []string{module, strings.Replace(module, "_filter_module", "_module", 1), documentedAs[module]}
	implements := func(e *conf.Entry) bool { return e.Support == conf.Implemented && slices.Contains(names, e.Module) }
	if slices.ContainsFunc(schema.Entries(), implements) {
		return
	}
	schema.NoteLacking(module)
	schema.Notices.Add(c.Pos, c.Errorf(`module "%s" is not built in, and is skipped`, module).
		Hint("only its directives and variables would be errors"))
}
