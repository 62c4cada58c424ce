package status

import (
	"fmt"
	"slices"
	"time"
)

const day = 24 * time.Hour

// notice is how long before its end a certificate gets a verdict. Renewal is usually due at a third or a half of its life.
func (c *Certificate) notice() time.Duration {
	if life := c.Expires.Sub(c.Issued); life < 7*day-time.Hour {
		return life / 4
	}
	return 10 * day
}

// mostCertificateVerdicts keeps a renewal that has stopped for thousands of sites from drowning the rest.
const mostCertificateVerdicts = 5

func certificatesExpiring(r *Report) (verdicts []Verdict) {
	var ending []*Certificate
	for i := range r.Certificates {
		if c := &r.Certificates[i]; c.Expires.Sub(r.Time) <= c.notice() {
			ending = append(ending, c)
		}
	}
	slices.SortStableFunc(ending, func(a, b *Certificate) int { return a.Expires.Compare(b.Expires) })
	for _, c := range ending[:min(len(ending), mostCertificateVerdicts)] {
		verdicts = append(verdicts, certificateExpiring(c, c.Expires.Sub(r.Time)))
	}
	if more := len(ending) - len(verdicts); more > 0 {
		verdicts[len(verdicts)-1].Evidence += fmt.Sprintf(" The same goes for %s; `--json` lists all.", count(more, "more certificate"))
	}
	return verdicts
}

func certificateExpiring(c *Certificate, left time.Duration) Verdict {
	v := Verdict{
		Kind: CertificateExpiring, Severity: Warning, Site: c.Sites[0], Where: c.Where,
		Summary:  fmt.Sprintf("The certificate of %s expires in %v.", list(c.Sites, "%s"), InSeconds(left)),
		Evidence: fmt.Sprintf("%s, for %s, was valid until %s when it was read.", c.File, c.Subject, c.Expires.UTC().Format("2006-01-02 15:04 MST")),
		Fix:      "Renew it, and run `warmline -s reload`. If the file has been renewed, only the reload is missing.",
	}
	if len(c.Sites) > 1 {
		v.Sites = c.Sites
	}
	if left <= 0 {
		v.Severity = Critical
		v.Summary = fmt.Sprintf("The certificate of %s expired %v ago.", list(c.Sites, "%s"), InSeconds(-left))
	}
	return v
}
