package httpd

import "warmline/internal/loop"

// SendPromptly keeps a response's last bytes from waiting for the close, which may be long in coming.
func (o *Outbox) SendPromptly() { o.prompt = true }

// Settle parks until the client has taken all but a few kilobytes.
func (o *Outbox) Settle() error {
	for o.err == nil && (o.spill.pending() > 0 || o.queue.Len() > holdLimit) {
		o.r.Task.Park(loop.Never)
	}
	return o.err
}

// Retract drops a response that has failed, if none of it has been sent.
func (o *Outbox) Retract() {
	if o.sent == 0 && o.spill.pending() == 0 && o.r.CanHijack() {
		o.queue.Release(o.r.Worker.Loop)
	}
}
