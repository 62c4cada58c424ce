package header

// An ID stands for a field name that the proxy acts on, so that names are compared once.
type ID uint8

// The known names. There is room for 63.
const (
	Other ID = iota
	AcceptEncoding
	AcceptRanges
	Authorization
	CacheControl
	Connection
	ContentDisposition
	ContentEncoding
	ContentLength
	ContentRange
	ContentType
	Cookie
	Date
	ETag
	Expect
	Expires
	Host
	IfMatch
	IfModifiedSince
	IfNoneMatch
	IfRange
	IfUnmodifiedSince
	KeepAlive
	LastModified
	Location
	Proxy
	ProxyAuthenticate
	ProxyAuthorization
	ProxyConnection
	Range
	Referer
	Refresh
	Server
	SetCookie
	Status
	TE
	Trailer
	TransferEncoding
	Upgrade
	UserAgent
	Vary
	Via
	WWWAuthenticate
	XAccelBuffering
	XAccelCharset
	XAccelExpires
	XAccelLimitRate
	XAccelRedirect
	XForwardedFor
	XRealIP
)

var names = [...]string{
	AcceptEncoding:     "Accept-Encoding",
	AcceptRanges:       "Accept-Ranges",
	Authorization:      "Authorization",
	CacheControl:       "Cache-Control",
	Connection:         "Connection",
	ContentDisposition: "Content-Disposition",
	ContentEncoding:    "Content-Encoding",
	ContentLength:      "Content-Length",
	ContentRange:       "Content-Range",
	ContentType:        "Content-Type",
	Cookie:             "Cookie",
	Date:               "Date",
	ETag:               "ETag",
	Expect:             "Expect",
	Expires:            "Expires",
	Host:               "Host",
	IfMatch:            "If-Match",
	IfModifiedSince:    "If-Modified-Since",
	IfNoneMatch:        "If-None-Match",
	IfRange:            "If-Range",
	IfUnmodifiedSince:  "If-Unmodified-Since",
	KeepAlive:          "Keep-Alive",
	LastModified:       "Last-Modified",
	Location:           "Location",
	Proxy:              "Proxy",
	ProxyAuthenticate:  "Proxy-Authenticate",
	ProxyAuthorization: "Proxy-Authorization",
	ProxyConnection:    "Proxy-Connection",
	Range:              "Range",
	Referer:            "Referer",
	Refresh:            "Refresh",
	Server:             "Server",
	SetCookie:          "Set-Cookie",
	Status:             "Status",
	TE:                 "TE",
	Trailer:            "Trailer",
	TransferEncoding:   "Transfer-Encoding",
	Upgrade:            "Upgrade",
	UserAgent:          "User-Agent",
	Vary:               "Vary",
	Via:                "Via",
	WWWAuthenticate:    "WWW-Authenticate",
	XAccelBuffering:    "X-Accel-Buffering",
	XAccelCharset:      "X-Accel-Charset",
	XAccelExpires:      "X-Accel-Expires",
	XAccelLimitRate:    "X-Accel-Limit-Rate",
	XAccelRedirect:     "X-Accel-Redirect",
	XForwardedFor:      "X-Forwarded-For",
	XRealIP:            "X-Real-IP",
}

func (id ID) String() string { return names[id] }

// A Mask is a set of IDs.
type Mask uint64

// bit has no test for a shift that is too far, as no ID is.
func (id ID) bit() Mask { return 1 << (id % 64) }

// MaskOf returns the set of the IDs.
func MaskOf(ids ...ID) (m Mask) {
	for _, id := range ids {
		m |= id.bit()
	}
	return m
}

// Has tells whether id is in the set.
func (m Mask) Has(id ID) bool { return m&id.bit() != 0 }
