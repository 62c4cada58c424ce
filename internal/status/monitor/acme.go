package monitor

import (
	"cmp"
	"slices"
	"time"

	"warmline/internal/engine"
	"warmline/internal/status"
	"warmline/internal/tls/acme"
)

// acmeCertificates returns those of acme_certificate, by name.
func acmeCertificates(rt *engine.Runtime, now time.Time) (all []status.ACMECertificate) {
	for _, issuer := range engine.AllKept[*acme.Issuer](rt) {
		for _, s := range issuer.States() {
			c := status.ACMECertificate{
				Issuer: status.Printable(s.Issuer), Names: s.Names, Key: string(s.Key), Expires: s.Expires, StandIn: s.StandIn,
				NextOrder: s.NextOrder, Problem: status.Printable(s.Problem), Tries: s.Tries,
			}
			if c.NextOrder.IsZero() {
				c.NextOrder = now
			}
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b status.ACMECertificate) int {
		return cmp.Or(slices.Compare(a.Names, b.Names), cmp.Compare(a.Issuer, b.Issuer), cmp.Compare(a.Key, b.Key))
	})
	return all
}
