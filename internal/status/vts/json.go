package vts

import (
	"encoding/json"
	"io"
	"math"

	"warmline/internal/status"
	"warmline/internal/status/jsonstream"
)

// A document is followed by the members "serverZones" and "upstreamZones".
type document struct {
	HostName      string           `json:"hostName"`
	ModuleVersion string           `json:"moduleVersion"`
	NginxVersion  string           `json:"nginxVersion"`
	LoadMsec      int64            `json:"loadMsec"`
	NowMsec       int64            `json:"nowMsec"`
	Connections   map[string]int64 `json:"connections"`
	SharedZones   sharedZone       `json:"sharedZones"`
}

type sharedZone struct {
	Name     string `json:"name"`
	MaxSize  int64  `json:"maxSize"`
	UsedSize int64  `json:"usedSize"`
	UsedNode int64  `json:"usedNode"`
}

type zoneJSON struct {
	RequestCounter     int64           `json:"requestCounter"`
	InBytes            int64           `json:"inBytes"`
	OutBytes           int64           `json:"outBytes"`
	Responses          responses       `json:"responses"`
	RequestMsecCounter int64           `json:"requestMsecCounter"`
	RequestMsec        int64           `json:"requestMsec"`
	RequestMsecs       json.RawMessage `json:"requestMsecs"`
	RequestBuckets     json.RawMessage `json:"requestBuckets"`
	OverCounts         json.RawMessage `json:"overCounts"`
}

// responses has the counts by class, and for a server those by the cache's result.
type responses struct {
	Class1 int64 `json:"1xx"`
	Class2 int64 `json:"2xx"`
	Class3 int64 `json:"3xx"`
	Class4 int64 `json:"4xx"`
	Class5 int64 `json:"5xx"`
	*cacheJSON
}

type cacheJSON struct {
	status.CacheResults
	Scarce int64 `json:"scarce"`
}

type backendJSON struct {
	Server string `json:"server"`
	zoneJSON
	ResponseMsecCounter int64           `json:"responseMsecCounter"`
	ResponseMsec        int64           `json:"responseMsec"`
	ResponseMsecs       json.RawMessage `json:"responseMsecs"`
	ResponseBuckets     json.RawMessage `json:"responseBuckets"`
	Weight              int             `json:"weight"`
	MaxFails            int             `json:"maxFails"`
	FailTimeout         int64           `json:"failTimeout"`
	Backup              bool            `json:"backup"`
	Down                bool            `json:"down"`
}

// Readers expect these members, though single requests are not kept, there are no buckets, and no counter overflows.
var (
	noSamples   = json.RawMessage(`{"times":[],"msecs":[]}`)
	noBuckets   = json.RawMessage(`{"msecs":[],"counters":[]}`)
	noOverflows = json.RawMessage(`{"maxIntegerSize":18446744073709551615,"requestCounter":0,"inBytes":0,"outBytes":0,` +
		`"1xx":0,"2xx":0,"3xx":0,"4xx":0,"5xx":0,"requestMsecCounter":0}`)
)

func milliseconds(s status.Seconds) int64 { return int64(math.Round(float64(s) * 1e3)) }

func (c *counts) json() zoneJSON {
	return zoneJSON{
		RequestCounter: c.requests, InBytes: c.in, OutBytes: c.out,
		Responses:          responses{c.byClass[0], c.byClass[1], c.byClass[2], c.byClass[3], c.byClass[4], nil},
		RequestMsecCounter: milliseconds(c.spent), RequestMsec: milliseconds(c.mean),
		RequestMsecs: noSamples, RequestBuckets: noBuckets, OverCounts: noOverflows,
	}
}

func (b *backend) json() backendJSON {
	z := b.counts.json()
	return backendJSON{
		Server: b.Address, zoneJSON: z,
		ResponseMsecCounter: z.RequestMsecCounter, ResponseMsec: z.RequestMsec, ResponseMsecs: noSamples, ResponseBuckets: noBuckets,
		Weight: b.Weight, MaxFails: b.MaxFails, FailTimeout: int64(b.FailTimeout.Seconds()),
		Backup: b.Backup, Down: b.State != status.Up && b.State != status.Failing,
	}
}

// WriteJSON writes a report as the module's document.
func (o *Options) WriteJSON(r *status.Report, out io.Writer) {
	d := arrange(r, o)
	defer d.release()
	doc := document{
		HostName: d.hostName, ModuleVersion: moduleVersion, NginxVersion: d.report.Version,
		LoadMsec: d.report.Started.UnixMilli(), NowMsec: d.report.Time.UnixMilli(),
		Connections: d.connections(), SharedZones: sharedZone{Name: d.ZoneName, MaxSize: d.ZoneSize},
	}
	w := jsonstream.New(out)
	w.Object(&doc, func() {
		d.writeServerZones(w)
		if len(d.groups) > 0 {
			d.writeUpstreamZones(w)
		}
	})
	w.Close()
}

func (d *display) writeServerZones(w *jsonstream.Writer) {
	var zone zoneJSON
	var cache cacheJSON
	jsonstream.Map(w, "serverZones", d.servers, func(z *serverZone) {
		cache.CacheResults = status.NewCacheResults(z.cache[:])
		zone = z.json()
		zone.Responses.cacheJSON = &cache
		w.Name(&z.name)
		w.Value(&zone)
	})
}

func (d *display) writeUpstreamZones(w *jsonstream.Writer) {
	var server backendJSON
	writeServer := func(b *backend) {
		server = b.json()
		w.Value(&server)
	}
	jsonstream.Map(w, "upstreamZones", d.groups, func(z *upstreamZone) {
		w.Name(&z.name)
		jsonstream.Array(w, z.servers, writeServer)
	})
}
