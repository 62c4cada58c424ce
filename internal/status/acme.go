package status

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"warmline/internal/metric"
)

// An ACMECertificate is one of acme_certificate.
type ACMECertificate struct {
	Issuer string   `json:"issuer"`
	Names  []string `json:"names"`
	Key    string   `json:"key"`
	// Expires is zero if there is none to serve. StandIn tells that the one served was issued for other names or settings.
	Expires time.Time `json:"expires,omitzero"`
	StandIn bool      `json:"stand_in"`
	// NextOrder is the renewal or the next try. It is past while an order is under way.
	NextOrder time.Time `json:"next_order"`
	// Problem is why the last of the Tries since a success has failed.
	Problem string `json:"problem,omitempty"`
	Tries   int    `json:"tries"`
}

func (c *ACMECertificate) title() string {
	if more := len(c.Names) - 1; more > 0 {
		return fmt.Sprintf("%s and %s", c.Names[0], count(more, "other name"))
	}
	return c.Names[0]
}

// fromNow says how soon something comes.
func (r *Report) fromNow(t time.Time) string {
	if !t.After(r.Time) {
		return "now"
	}
	return fmt.Sprint("in ", InSeconds(t.Sub(r.Time)))
}

func acmeFailing(r *Report) (verdicts []Verdict) {
	for i := range r.ACME {
		c := &r.ACME[i]
		v := Verdict{Kind: ACMEFailing, Severity: Warning, Evidence: fmt.Sprintf(`It is being ordered from "%s".`, c.Issuer)}
		switch {
		case c.Expires.IsZero():
			v.Summary = fmt.Sprintf("There is no certificate for %s yet, so its handshakes fail.", c.title())
		case c.Expires.Before(r.Time):
			v.Summary = fmt.Sprintf("The certificate for %s expired %v ago.", c.title(), InSeconds(r.Time.Sub(c.Expires)))
		case c.Problem == "":
			continue
		case c.StandIn:
			v.Summary = fmt.Sprintf("There is no certificate for %s yet. An earlier one, which may lack a name, serves and expires %s.", c.title(), r.fromNow(c.Expires))
		default:
			v.Summary = fmt.Sprintf("The certificate for %s cannot be renewed. It still serves, and expires %s.", c.title(), r.fromNow(c.Expires))
		}
		if c.Problem != "" {
			v.Evidence = fmt.Sprintf(`Ordering it from "%s" has failed %s, and is tried again %s: %s`,
				c.Issuer, count(c.Tries, "time"), r.fromNow(c.NextOrder), strings.ReplaceAll(c.Problem, "`", "'"))
			v.Fix = "See that this machine can reach the authority, and the authority each name on port 80 (443 for `tls-alpn-01`)."
			if !c.Expires.After(r.Time) {
				v.Severity = Critical
			}
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func (r *Report) writeACME(b *strings.Builder) {
	if len(r.ACME) == 0 {
		return
	}
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CERTIFICATE\tISSUER\tKEY\tEXPIRES\tNEXT ORDER")
	for i := range r.ACME {
		c := &r.ACME[i]
		expires := r.fromNow(c.Expires)
		if c.Expires.IsZero() {
			expires = "-"
		} else if c.Expires.Before(r.Time) {
			expires = "expired"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", c.title(), c.Issuer, c.Key, expires, r.fromNow(c.NextOrder))
	}
	_ = table.Flush() // into memory
	b.WriteByte('\n')
}

func (e *exposition) acme() {
	if len(e.ACME) == 0 {
		return
	}
	labels := func(c ACMECertificate) metric.Labels {
		return none.With("issuer", c.Issuer).With("names", strings.Join(c.Names, " ")).With("key", c.Key)
	}
	e.Family("acme_expiry_time_seconds", "When an automatic certificate expires, since the Unix epoch; 0 if there is none.")
	for _, c := range e.ACME {
		e.Sample(labels(c), float64(max(c.Expires.Unix(), 0)))
	}
	e.Family("acme_failed_orders", "Tries to order it that have failed since the last success.")
	for _, c := range e.ACME {
		e.Sample(labels(c), float64(c.Tries))
	}
}
