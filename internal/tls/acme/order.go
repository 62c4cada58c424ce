package acme

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"warmline/internal/tls/pki"
)

// An order takes a request to its certificate. acmez's own routine for that cannot go on from a stored order.
type order struct {
	*visit
	Request Request
	// replaces is the certificate that the authority has advised on, or nil.
	replaces *x509.Certificate
	// placed is part of the record that save stores.
	placed *placed
	save   func() error

	account acme.Account
	remote  acme.Order
}

func (o *order) complete(ctx context.Context) (issued *Issued, advice *acme.RenewalInfo, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestVisit)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil { // no answer of an authority is worth the worker
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	err = o.open(ctx, false)
	if isProblem(err, acme.ProblemTypeAccountDoesNotExist) {
		err = o.open(ctx, true)
	}
	if err == nil && o.remote.Status == acme.StatusPending {
		err = o.authorize(ctx)
	}
	if err == nil {
		err = o.finalize(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	return o.download(ctx)
}

// open goes on with the stored order if that can still succeed, and otherwise places one.
func (o *order) open(ctx context.Context, accountForgotten bool) (err error) {
	o.account, err = o.signIn(ctx, accountForgotten)
	if err != nil {
		return err
	}
	if o.placed.URL != "" {
		o.remote, err = o.client.GetOrder(ctx, o.account, acme.Order{Location: o.placed.URL})
		if err == nil && o.remote.Status != acme.StatusInvalid {
			return nil
		}
		if err != nil && (o.line.down || ctx.Err() != nil || isProblem(err, acme.ProblemTypeRateLimited)) {
			return err
		}
	}
	key, err := o.Request.Key.generate()
	if err != nil {
		return err
	}
	if err := o.place(ctx); err != nil {
		return fmt.Errorf("placing the order: %w", err)
	}
	*o.placed = placed{URL: o.remote.Location, Key: key}
	return o.save()
}

func (o *order) place(ctx context.Context) error {
	directory, err := o.client.GetDirectory(ctx)
	if err != nil {
		return err
	}
	wanted := acme.Order{Profile: o.profile(directory)}
	for _, name := range o.Request.Names {
		id := acme.Identifier{Type: "dns", Value: name}
		if net.ParseIP(name) != nil {
			id.Type = "ip"
		}
		wanted.Identifiers = append(wanted.Identifiers, id)
	}
	if o.replaces != nil {
		wanted.Replaces, _ = acme.ARIUniqueIdentifier(o.replaces) // it only eases rate limits
	}
	o.remote, err = o.client.NewOrder(ctx, o.account, wanted)
	if err != nil && wanted.Replaces != "" && !o.line.down && !isProblem(err, acme.ProblemTypeRateLimited) {
		wanted.Replaces = "" // it is replaced already, or was another account's
		o.remote, err = o.client.NewOrder(ctx, o.account, wanted)
	}
	return err
}

func (o *order) profile(directory acme.Directory) string {
	if o.Profile == "" || o.NeedsProfile {
		return o.Profile
	}
	if directory.Meta != nil {
		if _, offered := directory.Meta.Profiles[o.Profile]; offered {
			return o.Profile
		}
	}
	o.Log.Noticef(`the authority has no profile "%s", so its default applies`, o.Profile)
	return ""
}

// finalize has the certificate issued, unless an earlier try got that far.
func (o *order) finalize(ctx context.Context) (err error) {
	for o.remote.Status == acme.StatusProcessing {
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
		o.remote, err = o.client.GetOrder(ctx, o.account, o.remote)
		if err != nil {
			return err
		}
	}
	if o.remote.Status == acme.StatusValid {
		return nil
	}
	csr, err := o.signingRequest()
	if err != nil {
		*o.placed = placed{}
		return err
	}
	o.remote, err = o.client.FinalizeOrder(ctx, o.account, o.remote, csr)
	if err != nil && o.backoffAfter(err) == afterRefusal && ctx.Err() == nil {
		*o.placed = placed{} // it may stay "ready", and be refused for ever
	}
	return err
}

func (o *order) signingRequest() ([]byte, error) {
	key, err := pki.ParseKey([]byte(o.placed.Key), nil)
	if err != nil {
		return nil, err
	}
	var csr x509.CertificateRequest
	for _, name := range o.Request.Names {
		if ip := net.ParseIP(name); ip != nil {
			csr.IPAddresses = append(csr.IPAddresses, ip)
		} else {
			csr.DNSNames = append(csr.DNSNames, name)
		}
	}
	if o.CommonName {
		csr.Subject.CommonName = o.Request.Names[0]
		if len(csr.DNSNames) > 0 {
			csr.Subject.CommonName = csr.DNSNames[0]
		}
	}
	return x509.CreateCertificateRequest(rand.Reader, &csr, key)
}

func (o *order) download(ctx context.Context) (*Issued, *acme.RenewalInfo, error) {
	chains, err := o.client.GetCertificateChain(ctx, o.account, o.remote.Certificate)
	if err != nil {
		if o.backoffAfter(err) == afterRefusal && ctx.Err() == nil {
			*o.placed = placed{}
		}
		return nil, nil, fmt.Errorf("fetching the certificate: %w", err)
	}
	chain := o.prefer(chains)
	issued, err := parseIssued(string(chain.ChainPEM), o.placed.Key)
	if err == nil {
		err = fits(issued.Leaf, o.Request.Names)
	}
	if err != nil {
		*o.placed = placed{}
		return nil, nil, fmt.Errorf("the authority's certificate is of no use: %w", err)
	}
	return issued, chain.RenewalInfo, nil
}

func (o *order) prefer(chains []acme.Certificate) acme.Certificate {
	for _, offered := range chains {
		chain, err := pki.ParseChain(offered.ChainPEM)
		if err == nil && o.PreferredChain != "" && chain[len(chain)-1].Issuer.CommonName == o.PreferredChain {
			return offered
		}
	}
	return chains[0]
}

func fits(leaf *x509.Certificate, names []string) error {
	if time.Now().After(leaf.NotAfter) {
		return errors.New("by this machine's clock it has expired")
	}
	for _, name := range names {
		if err := leaf.VerifyHostname(name); err != nil {
			return err
		}
	}
	return nil
}
