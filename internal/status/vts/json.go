package vts

import (
	"encoding/json"
	"math"

	"warmline/internal/status"
)

type document struct {
	HostName      string                   `json:"hostName"`
	ModuleVersion string                   `json:"moduleVersion"`
	NginxVersion  string                   `json:"nginxVersion"`
	LoadMsec      int64                    `json:"loadMsec"`
	NowMsec       int64                    `json:"nowMsec"`
	Connections   map[string]int64         `json:"connections"`
	SharedZones   sharedZone               `json:"sharedZones"`
	ServerZones   map[string]zoneJSON      `json:"serverZones"`
	UpstreamZones map[string][]backendJSON `json:"upstreamZones,omitempty"`
}

type sharedZone struct {
	Name     string `json:"name"`
	MaxSize  int64  `json:"maxSize"`
	UsedSize int64  `json:"usedSize"`
	UsedNode int64  `json:"usedNode"`
}

type zoneJSON struct {
	RequestCounter     int64            `json:"requestCounter"`
	InBytes            int64            `json:"inBytes"`
	OutBytes           int64            `json:"outBytes"`
	Responses          map[string]int64 `json:"responses"`
	RequestMsecCounter int64            `json:"requestMsecCounter"`
	RequestMsec        int64            `json:"requestMsec"`
	RequestMsecs       json.RawMessage  `json:"requestMsecs"`
	RequestBuckets     json.RawMessage  `json:"requestBuckets"`
	OverCounts         json.RawMessage  `json:"overCounts"`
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
	z := zoneJSON{
		RequestCounter: c.requests, InBytes: c.in, OutBytes: c.out, Responses: map[string]int64{},
		RequestMsecCounter: milliseconds(c.spent), RequestMsec: milliseconds(c.mean),
		RequestMsecs: noSamples, RequestBuckets: noBuckets, OverCounts: noOverflows,
	}
	for class, n := range c.byClass {
		z.Responses[classNames[class]] = n
	}
	return z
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

// JSON returns the module's document.
func (d *Display) JSON() []byte {
	doc := document{
		HostName: d.hostName, ModuleVersion: moduleVersion, NginxVersion: d.report.Version,
		LoadMsec: d.report.Started.UnixMilli(), NowMsec: d.report.Time.UnixMilli(),
		Connections: d.connections(), SharedZones: sharedZone{Name: d.ZoneName, MaxSize: d.ZoneSize},
		ServerZones: map[string]zoneJSON{}, UpstreamZones: map[string][]backendJSON{},
	}
	for _, z := range d.servers {
		zone := z.json()
		for result, n := range z.cache {
			zone.Responses[cacheNames[result]] = n
		}
		doc.ServerZones[z.name] = zone
	}
	for _, z := range d.groups {
		for i := range z.servers {
			doc.UpstreamZones[z.name] = append(doc.UpstreamZones[z.name], z.servers[i].json())
		}
	}
	text, _ := json.Marshal(doc) // it holds only strings and whole numbers
	return text
}
