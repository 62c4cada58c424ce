package compare

// An Outcome is the verdict of a comparison, and the command's exit status.
type Outcome int

const (
	// Same tells that nothing differs, or only what is meant to.
	Same Outcome = iota
	Different
	// Failed tells that no comparison could be made.
	Failed
)

// A Report is what a comparison found.
type Report struct {
	// Old and New name the two sides.
	Old string `json:"old"`
	New string `json:"new"`
	// Requests counts those sent to each side.
	Requests int         `json:"requests"`
	Log      *LogSummary `json:"log,omitempty"`
	// Differences has those that are not deliberate first, and otherwise the most frequent.
	Differences []Difference `json:"differences"`
	// Unreached lists the locations that no request led to.
	Unreached []Place  `json:"unreached"`
	Notes     []string `json:"notes"`
}

// A LogSummary tells what became of the access logs.
type LogSummary struct {
	Lines   int `json:"lines"`
	Skipped int `json:"skipped"`
	// Kinds counts the requests that stand for all the lines.
	Kinds int `json:"kinds"`
}

// A Place is a directive in a configuration.
type Place struct {
	File      string `json:"file"`
	Line      int    `json:"line"`
	Directive string `json:"directive"`
}

// A Difference is one cause of unequal results.
type Difference struct {
	Place
	// Elsewhere lists the other lines that had the very same results.
	Elsewhere []Place `json:"elsewhere,omitempty"`
	// Requests counts those that showed it.
	Requests int `json:"requests"`
	// Curl makes the example's request.
	Curl string `json:"curl"`
	// Client is the example's address, if that was chosen for a reason.
	Client string `json:"client,omitempty"`
	// Changes are the example's results.
	Changes []Change `json:"changes"`
	// Also names what differed for other requests, from the same cause.
	Also       []string    `json:"also,omitempty"`
	Deliberate *Deliberate `json:"deliberate,omitempty"`
}

// A Change is one thing that came out in two ways.
type Change struct {
	What string `json:"what"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

// Deliberate explains a difference that is meant.
type Deliberate struct {
	Why  string `json:"why"`
	Docs string `json:"docs"`
}

// Outcome returns Different if any difference is not deliberate.
func (r *Report) Outcome() Outcome {
	for _, d := range r.Differences {
		if d.Deliberate == nil {
			return Different
		}
	}
	return Same
}
