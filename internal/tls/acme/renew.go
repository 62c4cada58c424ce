package acme

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// A renewer is the goroutine of one certificate.
type renewer struct {
	*Certificate
	file     string
	settings *Settings
	record   record
	// own is the record's certificate, or nil.
	own *Issued
	// unsaved tells that the record is newer than its file.
	unsaved bool
	// hurrying tells of a start or a reload since the last try.
	hurrying bool
}

func (r *renewer) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.hurried:
			r.hurrying = true
		case <-time.After(r.nap()):
		}
		if settings := r.issuer.settings.Load(); settings.Directory == r.Directory { // else it is about to be stopped
			r.settings = settings
		}
		_ = r.reread() // a turn reports it, once something is due
		if r.orderIsDue() || r.adviceIsDue() {
			r.takeTurn(ctx)
		}
		r.publish()
	}
}

// nap returns how long to sleep. Timers do not follow the wall clock, and another process may be ordering.
func (r *renewer) nap() time.Duration {
	longest := 10 * time.Minute
	if r.record.Setback.Tries > 0 {
		longest = 5 * time.Second
	}
	if r.asksForAdvice() {
		longest = min(longest, time.Until(r.record.Renewal.AskAt))
	}
	return min(longest, time.Until(r.orderAt()))
}

func (r *renewer) orderAt() time.Time { return r.record.orderAt(r.settings.Digest, r.hurrying) }

func (r *renewer) orderIsDue() bool { return !time.Now().Before(r.orderAt()) }

func (r *renewer) asksForAdvice() bool { return r.own != nil && r.record.Setback.Tries == 0 }

func (r *renewer) adviceIsDue() bool {
	return r.asksForAdvice() && !time.Now().Before(r.record.Renewal.AskAt)
}

// reread takes over what another process has stored.
func (r *renewer) reread() error {
	stored, err := load[record](r.issuer.store, r.file)
	if err != nil {
		return err
	}
	if r.unsaved && !stored.Obtained.After(r.record.Obtained) {
		return nil
	}
	if stored.Chain == "" {
		stored.Renewal = renewal{}
		r.own = nil
	} else if stored.Chain != r.record.Chain {
		issued, err := parseIssued(stored.Chain, stored.Key)
		if err != nil {
			return r.issuer.store.damaged(r.file, err)
		}
		r.serve(issued)
	}
	r.record = stored
	r.unsaved = false
	return nil
}

func (r *renewer) serve(issued *Issued) {
	r.own = issued
	r.current.Store(issued)
}

func (r *renewer) save() error {
	r.record.Names = r.Names
	err := save(r.issuer.store, r.file, r.record)
	r.unsaved = err != nil
	return err
}

// takeTurn does what is still due once the store is ours.
func (r *renewer) takeTurn(ctx context.Context) {
	unlock, err := r.issuer.store.lock(ctx)
	if err == nil {
		defer unlock()
		err = r.reread()
	}
	if errors.Is(err, errDamaged) {
		r.unsaved = true // what is in memory takes its place
		err = r.issuer.store.setAside(r.file, err, r.settings.Log)
	}
	switch {
	case ctx.Err() != nil:
	case err != nil && !r.orderIsDue():
		r.unsaved = true
		r.record.Renewal.AskAt = time.Now().Add(usualAdviceAge)
		r.settings.Log.Errorf(`cannot use the store of the certificate for "%s": %v`, r, err)
	case err != nil:
		r.unsaved = true
		r.beginTry()
		r.fail(err, afterOutage)
	case r.orderIsDue():
		r.order(ctx)
	case r.adviceIsDue():
		r.askForAdvice(ctx)
	}
}

func (r *renewer) askForAdvice(ctx context.Context) {
	v := newVisit(r.issuer, r.settings)
	defer v.end()
	advice := v.advice(ctx, r.own.Leaf)
	r.record.Renewal = planRenewal(r.record.Renewal, r.own.Leaf, r.record.Obtained, time.Now(), advice)
	if err := r.save(); err != nil {
		r.settings.Log.Errorf(`cannot store when to renew the certificate for "%s": %v`, r, err)
	}
}

// beginTry counts a try as failed until it has succeeded.
func (r *renewer) beginTry() {
	s := &r.record.Setback
	if s.Settings != r.settings.Digest {
		*s = setback{Settings: r.settings.Digest}
	}
	s.Tries++
	s.Last = time.Now()
	s.Next = s.Last.Add(afterOutage.wait(s.Tries, r.timeLeft()))
	r.hurrying = false
}

func (r *renewer) timeLeft() time.Duration {
	if served := r.Current(); served != nil {
		return time.Until(served.Leaf.NotAfter)
	}
	return 0
}

func (r *renewer) order(ctx context.Context) {
	r.beginTry()
	if err := r.save(); err != nil {
		r.fail(err, afterOutage) // what cannot be stored would be ordered again at each start
		return
	}
	v := newVisit(r.issuer, r.settings)
	defer v.end()
	err := r.obtain(ctx, v)
	if err != nil && ctx.Err() != nil {
		return // the next worker goes on with the order
	}
	if err != nil {
		r.record.Setback.NotBefore = v.line.retryAfter
		r.fail(err, v.backoffAfter(err))
		_ = r.save() // the next try stops at the same failure, and reports it
		return
	}
	r.settings.Log.Noticef(`got a certificate for "%s", valid until %s`, r, r.own.Leaf.NotAfter.Format(time.RFC3339))
	if err := r.save(); err != nil {
		r.settings.Log.Errorf(`the certificate for "%s" is served, but cannot be stored: %v`, r, err)
	}
}

// obtain serves a new certificate, and makes it the record's.
func (r *renewer) obtain(ctx context.Context, v *visit) error {
	o := &order{visit: v, Request: r.Request, placed: &r.record.Order, save: r.save}
	if r.own != nil && !r.record.Renewal.From.IsZero() {
		o.replaces = r.own.Leaf
	}
	issued, advice, err := o.complete(ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	r.record = record{
		Chain: strings.TrimPrefix(issued.ChainData, dataPrefix), Key: r.record.Order.Key, Obtained: now,
		Renewal: planRenewal(renewal{}, issued.Leaf, now, now, advice),
	}
	r.serve(issued)
	return nil
}

func (r *renewer) fail(err error, b backoff) {
	s := &r.record.Setback
	s.Problem = oneLine(err.Error())
	s.Next = time.Now().Add(b.wait(s.Tries, r.timeLeft()))
	r.settings.Log.Errorf(`cannot get a certificate for "%s": %s; the next try is in %v`, r, s.Problem, time.Until(r.orderAt()).Round(time.Second))
}

// oneLine makes the authority's words fit for a log or a terminal.
func oneLine(text string) string {
	const longest = 1000
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.*s", longest, strings.Join(words, " "))
}

func (r *renewer) publish() {
	s := &State{
		Issuer: r.issuer.name, Names: r.Names, Key: r.Key, NextOrder: r.orderAt(),
		Problem: r.record.Setback.Problem, Tries: r.record.Setback.Tries,
	}
	if served := r.Current(); served != nil {
		s.Expires = served.Leaf.NotAfter
		s.StandIn = served != r.own
	}
	r.state.Store(s)
}
