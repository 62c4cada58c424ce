package metric

import (
	"io"
	"strconv"
	"strings"
	"sync"
)

// ContentType names the format that [Text] writes.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Labels are a sample's labels, at most four. The zero value is none.
type Labels struct {
	pairs [4]struct{ name, value string }
	count int
}

// With adds a label, whose value must be UTF-8.
func (l Labels) With(name, value string) Labels {
	l.pairs[l.count].name = name
	l.pairs[l.count].value = value
	l.count++
	return l
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// A Text is an exposition being written, one family after another. Once a write has failed, it does nothing more.
type Text struct {
	Out io.Writer
	// Prefix begins every name.
	Prefix string

	family string
	buffer []byte
	failed bool
	// labels are the last sample's, which the next often shares, and formatted is their text.
	labels    Labels
	formatted []byte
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
	t.write("# HELP ", t.family, " ", help, "\n# TYPE ", t.family, " ", kind)
	t.endLine()
}

// Sample adds a value to the current family.
func (t *Text) Sample(labels Labels, value float64) { t.line("", &labels, value) }

var boundLabels = sync.OnceValue(func() (labels [Buckets]string) {
	for i := range labels {
		labels[i] = strconv.FormatFloat(float64(Bound(i).Microseconds())/1e6, 'f', -1, 64)
	}
	labels[Buckets-1] = "+Inf"
	return labels
})

// Count adds a value with one more label, whose own value needs no escapes.
func (t *Text) Count(labels Labels, name, value string, n int64) {
	t.count("", &labels, name, value, n)
}

// Histogram adds a histogram, in seconds, to the current family.
func (t *Text) Histogram(labels Labels, h *Histogram) {
	var count int64
	for i, bound := range boundLabels() {
		count += h.Counts[i]
		t.count("_bucket", &labels, "le", bound, count)
	}
	t.line("_sum", &labels, float64(h.Micros)/1e6)
	t.line("_count", &labels, float64(count))
}

func (t *Text) count(suffix string, labels *Labels, name, value string, n int64) {
	if t.failed {
		return
	}
	t.write(t.family, suffix, "{")
	if labels.count > 0 {
		t.writeLabels(labels)
		t.write(",")
	}
	t.write(name, `="`, value, `"} `)
	t.buffer = strconv.AppendInt(t.buffer, n, 10)
	t.endLine()
}

func (t *Text) line(suffix string, labels *Labels, value float64) {
	if t.failed {
		return
	}
	t.write(t.family, suffix)
	if labels.count > 0 {
		t.write("{")
		t.writeLabels(labels)
		t.write("}")
	}
	t.write(" ")
	t.buffer = strconv.AppendFloat(t.buffer, value, 'f', -1, 64)
	t.endLine()
}

func (t *Text) writeLabels(labels *Labels) {
	if *labels == t.labels {
		t.buffer = append(t.buffer, t.formatted...)
		return
	}
	start := len(t.buffer)
	for i, pair := range labels.pairs[:labels.count] {
		if i > 0 {
			t.write(",")
		}
		t.write(pair.name, `="`, labelEscapes.Replace(pair.value), `"`)
	}
	t.labels = *labels
	t.formatted = append(t.formatted[:0], t.buffer[start:]...)
}

func (t *Text) write(parts ...string) {
	for _, part := range parts {
		t.buffer = append(t.buffer, part...)
	}
}

func (t *Text) endLine() {
	t.write("\n")
	if !t.failed {
		_, err := t.Out.Write(t.buffer)
		t.failed = err != nil
	}
	t.buffer = t.buffer[:0]
}
