package statuspage

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"strings"
	"sync"
)

var (
	//go:embed page/index.html
	frame string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/text.js
	textScript string
	//go:embed page/tables.js
	tablesScript string
	//go:embed page/charts.js
	chartsScript string
	//go:embed page/page.js
	pageScript string
	//go:embed page/uplot/uPlot.min.css
	uplotStyle string
	//go:embed page/uplot/uPlot.iife.min.js
	uplotScript string
)

// A document is the page in one piece, so that it works at any address, even an exact location.
type document struct {
	html string
	// policy lets it run its own script and ask its own origin, and nothing else.
	policy string
}

var page = sync.OnceValue(func() document {
	style := uplotStyle + pageStyle
	script := strings.Join([]string{uplotScript, textScript, tablesScript, chartsScript, pageScript}, "\n")
	return document{
		html: strings.NewReplacer("/*style*/", style, "/*script*/", script).Replace(frame),
		policy: "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; " +
			"style-src " + hashSource(style) + "; script-src " + hashSource(script),
	}
})

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
