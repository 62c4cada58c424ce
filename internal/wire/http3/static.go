package http3

import "warmline/internal/wire/header"

// staticTable is that of RFC 9204. Each row is a name, and its values at consecutive indexes.
var staticTable = expand([][]string{
	{":authority", ""},
	{":path", "/"},
	{"age", "0"},
	{"content-disposition", ""},
	{"content-length", "0"},
	{"cookie", ""},
	{"date", ""},
	{"etag", ""},
	{"if-modified-since", ""},
	{"if-none-match", ""},
	{"last-modified", ""},
	{"link", ""},
	{"location", ""},
	{"referer", ""},
	{"set-cookie", ""},
	{":method", "CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT"},
	{":scheme", "http", "https"},
	{":status", "103", "200", "304", "404", "503"},
	{"accept", "*/*", "application/dns-message"},
	{"accept-encoding", "gzip, deflate, br"},
	{"accept-ranges", "bytes"},
	{"access-control-allow-headers", "cache-control", "content-type"},
	{"access-control-allow-origin", "*"},
	{"cache-control", "max-age=0", "max-age=2592000", "max-age=604800", "no-cache", "no-store", "public, max-age=31536000"},
	{"content-encoding", "br", "gzip"},
	{"content-type", "application/dns-message", "application/javascript", "application/json", "application/x-www-form-urlencoded"},
	{"content-type", "image/gif", "image/jpeg", "image/png", "text/css", "text/html; charset=utf-8", "text/plain", "text/plain;charset=utf-8"},
	{"range", "bytes=0-"},
	{"strict-transport-security", "max-age=31536000", "max-age=31536000; includesubdomains", "max-age=31536000; includesubdomains; preload"},
	{"vary", "accept-encoding", "origin"},
	{"x-content-type-options", "nosniff"},
	{"x-xss-protection", "1; mode=block"},
	{":status", "100", "204", "206", "302", "400", "403", "421", "425", "500"},
	{"accept-language", ""},
	{"access-control-allow-credentials", "FALSE", "TRUE"},
	{"access-control-allow-headers", "*"},
	{"access-control-allow-methods", "get", "get, post, options", "options"},
	{"access-control-expose-headers", "content-length"},
	{"access-control-request-headers", "content-type"},
	{"access-control-request-method", "get", "post"},
	{"alt-svc", "clear"},
	{"authorization", ""},
	{"content-security-policy", "script-src 'none'; object-src 'none'; base-uri 'none'"},
	{"early-data", "1"},
	{"expect-ct", ""},
	{"forwarded", ""},
	{"if-range", ""},
	{"origin", ""},
	{"purpose", "prefetch"},
	{"server", ""},
	{"timing-allow-origin", "*"},
	{"upgrade-insecure-requests", "1"},
	{"user-agent", ""},
	{"x-forwarded-for", ""},
	{"x-frame-options", "deny", "sameorigin"},
})

func expand(rows [][]string) (table header.List) {
	for _, row := range rows {
		for _, value := range row[1:] {
			table = append(table, header.New(row[0], value))
		}
	}
	return table
}
