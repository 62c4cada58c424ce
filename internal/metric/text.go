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
	Bytes []byte
	// Prefix begins every name.
	Prefix string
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
	t.family = t.Prefix + name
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

// Count adds a value with one more label, whose own value needs no escapes.
func (t *Text) Count(labels Labels, name, value string, n int64) { t.count("", labels, name, value, n) }

// Histogram adds a histogram, in seconds, to the current family.
func (t *Text) Histogram(labels Labels, h *Histogram) {
	var count int64
	for i, bound := range boundLabels() {
		count += h.Counts[i]
		t.count("_bucket", labels, "le", bound, count)
	}
	t.line("_sum", labels, float64(h.Micros)/1e6)
	t.line("_count", labels, float64(count))
}

func (t *Text) count(suffix string, labels Labels, name, value string, n int64) {
	t.write(t.family, suffix, "{", string(labels))
	if labels != "" {
		t.write(",")
	}
	t.write(name, `="`, value, `"} `)
	t.Bytes = append(strconv.AppendInt(t.Bytes, n, 10), '\n')
}

func (t *Text) line(suffix string, labels Labels, value float64) {
	t.write(t.family, suffix)
	if labels != "" {
		t.write("{", string(labels), "}")
	}
	t.write(" ")
	t.Bytes = append(strconv.AppendFloat(t.Bytes, value, 'f', -1, 64), '\n')
}

func (t *Text) write(parts ...string) {
	for _, part := range parts {
		t.Bytes = append(t.Bytes, part...)
	}
}
