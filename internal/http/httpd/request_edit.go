package httpd

import (
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// copiedFields is a subrequest's own copy of the header that it otherwise shares with its parent.
type copiedFields struct{ list header.List }

func (b *copiedFields) Reset() {
	clear(b.list)
	b.list = b.list[:0]
}

var ownFields = session.NewSlot[copiedFields]()

// EditFields lets edit change the request's header. A subrequest's changes do not reach its parent.
// How the body is framed was settled before, and does not change.
func (r *Request) EditFields(edit func(*header.List)) {
	if r.Parent == nil {
		edit(&r.In)
	} else {
		own := ownFields.Get(&r.Session)
		own.list = append(own.list[:0], r.In...)
		edit(&own.list)
		r.In = own.list
	}
	r.present = 0
	for i := range r.In {
		r.present |= 1 << r.In[i].ID
	}
}
