package acme

import (
	"time"

	"warmline/internal/tls/pki"
)

const recordPrefix = "certificate-"

// A record is the file of one certificate. The key and the chain are in it together, so that they always match.
type record struct {
	Names []string `json:"names"`
	// Chain and Key are in PEM, and empty before the first issue.
	Chain    string    `json:"chain,omitempty"`
	Key      string    `json:"key,omitempty"`
	Obtained time.Time `json:"obtained,omitzero"`
	Renewal  renewal   `json:"renewal,omitzero"`
	Order    placed    `json:"order,omitzero"`
	Setback  setback   `json:"setback,omitzero"`
}

// A renewal is when to order the next certificate.
type renewal struct {
	At time.Time `json:"at"`
	// From and Until are the window that the authority has suggested, and AskAt is when to ask again.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	AskAt time.Time `json:"ask_at"`
}

// placed is an order that has not ended in a stored certificate yet.
type placed struct {
	URL string `json:"url"`
	Key string `json:"key"`
}

// A setback is the tries since the last success. One that is under way counts, in case it ends in a crash.
type setback struct {
	Tries int       `json:"tries"`
	Last  time.Time `json:"last"`
	Next  time.Time `json:"next"`
	// NotBefore is the authority's Retry-After.
	NotBefore time.Time `json:"not_before,omitzero"`
	Problem   string    `json:"problem,omitempty"`
	// Settings is the [Settings.Digest] of the last try.
	Settings string `json:"settings"`
}

// An Issued is a certificate with its key.
type Issued struct {
	*pki.Identity
	// ChainData and KeyData are the PEM after "data:", as ssl_certificate takes it.
	ChainData, KeyData string
}

const dataPrefix = "data:"

func parseIssued(chainPEM, keyPEM string) (*Issued, error) {
	chain, err := pki.ParseChain([]byte(chainPEM))
	if err != nil {
		return nil, err
	}
	key, err := pki.ParseKey([]byte(keyPEM), nil)
	if err != nil {
		return nil, err
	}
	id, err := pki.NewIdentity(chain, key)
	if err != nil {
		return nil, err
	}
	return &Issued{Identity: id, ChainData: dataPrefix + chainPEM, KeyData: dataPrefix + keyPEM}, nil
}
