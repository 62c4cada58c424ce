package metric

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
)

// ContentType names the format that [Text] writes.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Labels are a sample's labels, formatted. The zero value is none.
type Labels string

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// With adds a label, whose value must be UTF-8.
func (l Labels) With(name, value string) Labels {
	if l != "" {
		l += ","
	}
	return l + Labels(name+`="`+labelEscapes.Replace(value)+`"`)
}

// A Text is an exposition being written, one family after another.
type Text struct {
	Bytes  []byte
	family string
}

// Family begins a counter if the name ends in "_total", and otherwise a gauge.
func (t *Text) Family(name, help string) {
	if strings.HasSuffix(name, "_total") {
		t.begin(name, help, "counter")
	} else {
		t.begin(name, help, "gauge")
	}
}

// HistogramFamily begins a histogram.
func (t *Text) HistogramFamily(name, help string) { t.begin(name, help, "histogram") }

func (t *Text) begin(name, help, kind string) {
	t.family = "warmline_" + name
	t.Bytes = fmt.Appendf(t.Bytes, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", t.family, help, kind)
}

// Sample adds a value to the current family.
func (t *Text) Sample(labels Labels, value float64) { t.line("", labels, value) }

var boundLabels = sync.OnceValue(func() (labels [Buckets]string) {
	for i := range labels {
		labels[i] = strconv.FormatFloat(float64(Bound(i).Microseconds())/1e6, 'f', -1, 64)
	}
	labels[Buckets-1] = "+Inf"
	return labels
})

// Histogram adds a histogram, in seconds, to the current family.
func (t *Text) Histogram(labels Labels, h *Histogram) {
	var count int64
	for i, bound := range boundLabels() {
		count += h.Counts[i]
		t.line("_bucket", labels.With("le", bound), float64(count))
	}
	t.line("_sum", labels, float64(h.Micros)/1e6)
	t.line("_count", labels, float64(count))
}

func (t *Text) line(suffix string, labels Labels, value float64) {
	b := append(append(t.Bytes, t.family...), suffix...)
	if labels != "" {
		b = append(append(append(b, '{'), labels...), '}')
	}
	t.Bytes = append(strconv.AppendFloat(append(b, ' '), value, 'f', -1, 64), '\n')
}
