package acme

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/mholt/acmez/v3/acme"

	"warmline/internal/tls/pki"
)

// An accountRecord is the file of an account.
type accountRecord struct {
	Directory string `json:"directory"`
	// Key is empty if the configuration has it.
	Key string `json:"key,omitempty"`
	// URL is empty until the authority knows the key.
	URL      string   `json:"url,omitempty"`
	Contacts []string `json:"contacts,omitempty"`
}

func (v *visit) accountFile() string {
	key := string(v.AccountKeyKind)
	if v.AccountKey != nil {
		public, _ := x509.MarshalPKIXPublicKey(v.AccountKey.Public()) // it knows all that SignsRequests allows
		key = string(public)
	}
	return fileName("account", v.Directory, key)
}

// signIn returns the account, and registers it if it is new or if the authority has forgotten it.
func (v *visit) signIn(ctx context.Context, forgotten bool) (acme.Account, error) {
	stored, key, err := v.loadAccount()
	if err != nil {
		return acme.Account{}, err
	}
	account := acme.Account{PrivateKey: key, Contact: v.Contacts}
	if stored.URL == "" || forgotten {
		account, err = v.register(ctx, account)
		if err != nil {
			return account, err
		}
		stored.URL = account.Location
	} else {
		account.Location = stored.URL
		if slices.Equal(stored.Contacts, v.Contacts) {
			return account, nil
		}
		if _, err := v.client.UpdateAccount(ctx, account); err != nil {
			return account, fmt.Errorf("changing the account's contacts: %w", err)
		}
	}
	stored.Contacts = v.Contacts
	return account, save(v.issuer.store, v.accountFile(), stored)
}

// loadAccount stores a new key before the authority hears of it.
func (v *visit) loadAccount() (accountRecord, crypto.Signer, error) {
	store, file := v.issuer.store, v.accountFile()
	key := v.AccountKey
	stored, err := load[accountRecord](store, file)
	if err == nil && stored.Key != "" {
		key, err = pki.ParseKey([]byte(stored.Key), nil)
		if err != nil {
			err = store.damaged(file, err)
		}
	}
	if errors.Is(err, errDamaged) {
		stored = accountRecord{}
		key = v.AccountKey
		err = store.setAside(file, err, v.Log)
	}
	stored.Directory = v.Directory
	if err != nil || key != nil {
		return stored, key, err
	}
	stored.Key, err = v.AccountKeyKind.generate()
	if err != nil {
		return stored, nil, err
	}
	key, err = pki.ParseKey([]byte(stored.Key), nil)
	if err != nil {
		return stored, nil, err
	}
	return stored, key, save(store, file, stored)
}

func (v *visit) register(ctx context.Context, account acme.Account) (acme.Account, error) {
	directory, err := v.client.GetDirectory(ctx)
	if err != nil {
		return account, err
	}
	account.TermsOfServiceAgreed = v.AcceptsTerms
	if v.Binding != nil {
		if err := account.SetExternalAccountBinding(ctx, v.client, *v.Binding); err != nil {
			return account, err
		}
	}
	account, err = v.client.NewAccount(ctx, account)
	switch meta := directory.Meta; {
	case err == nil:
		return account, nil
	case meta == nil || v.line.down:
	case meta.ExternalAccountRequired && v.Binding == nil:
		return account, fmt.Errorf("the authority needs external_account_key: %w", err)
	case meta.TermsOfService != "" && !v.AcceptsTerms:
		return account, fmt.Errorf("read %s and add accept_terms_of_service: %w", meta.TermsOfService, err)
	}
	return account, fmt.Errorf("registering the account: %w", err)
}
