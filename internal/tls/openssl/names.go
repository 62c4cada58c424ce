package openssl

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
)

// Versions is a set of protocol versions.
type Versions uint8

// VersionWords are the arguments of ssl_protocols. The SSL versions are accepted and, as in OpenSSL 3, allow nothing.
var VersionWords = map[string]Versions{"SSLv2": 0, "SSLv3": 0, "TLSv1": 1, "TLSv1.1": 2, "TLSv1.2": 4, "TLSv1.3": 8}

// Has tells whether a version of crypto/tls is in the set.
func (v Versions) Has(version uint16) bool {
	return version >= tls.VersionTLS10 && version <= tls.VersionTLS13 && v&(1<<(version-tls.VersionTLS10)) != 0
}

// AtLevel returns the versions that a security level leaves: TLS 1.0 and 1.1 need level 0.
func (v Versions) AtLevel(level int) Versions {
	if level > 0 {
		return v &^ (VersionWords["TLSv1"] | VersionWords["TLSv1.1"])
	}
	return v
}

// Span returns the lowest version in the set from floor up, and the highest. If there
// are none it returns a range that is empty, since crypto/tls takes zeros for its defaults.
func (v Versions) Span(floor uint16) (lowest, highest uint16) {
	for version := max(floor, tls.VersionTLS10); version <= tls.VersionTLS13; version++ {
		if v.Has(version) {
			lowest = cmp.Or(lowest, version)
			highest = version
		}
	}
	if highest == 0 {
		return tls.VersionTLS13, tls.VersionTLS12
	}
	return lowest, highest
}

// VersionName returns a version as $ssl_protocol shows it.
func VersionName(version uint16) string {
	return [...]string{"TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"}[version-tls.VersionTLS10]
}

type curve struct {
	id tls.CurveID
	// names begins with the one that variables show.
	names     []string
	supported bool
}

var curves = []curve{
	{tls.X25519MLKEM768, []string{"X25519MLKEM768"}, true},
	{tls.SecP256r1MLKEM768, []string{"SecP256r1MLKEM768"}, true},
	{tls.SecP384r1MLKEM1024, []string{"SecP384r1MLKEM1024"}, true},
	{tls.X25519, []string{"X25519"}, true},
	{tls.CurveP256, []string{"prime256v1", "P-256", "secp256r1"}, true},
	{tls.CurveP384, []string{"secp384r1", "P-384"}, true},
	{tls.CurveP521, []string{"secp521r1", "P-521"}, true},
	{14, []string{"sect571r1"}, false}, {21, []string{"secp224r1", "P-224"}, false}, {22, []string{"secp256k1"}, false},
	{26, []string{"brainpoolP256r1"}, false}, {27, []string{"brainpoolP384r1"}, false}, {28, []string{"brainpoolP512r1"}, false},
	{30, []string{"X448"}, false},
	{256, []string{"ffdhe2048"}, false}, {257, []string{"ffdhe3072"}, false}, {258, []string{"ffdhe4096"}, false},
	{259, []string{"ffdhe6144"}, false}, {260, []string{"ffdhe8192"}, false},
	{512, []string{"MLKEM512"}, false}, {513, []string{"MLKEM768"}, false}, {514, []string{"MLKEM1024"}, false},
}

// ParseCurves reads ssl_ecdh_curve. lacking lists the groups that OpenSSL has and crypto/tls has not.
func ParseCurves(text string) (ids []tls.CurveID, lacking []string, err error) {
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ':' || c == '/' }) {
		name := strings.TrimLeft(word, "*?-")
		marks := word[:len(word)-len(name)]
		i := slices.IndexFunc(curves, func(c curve) bool {
			return slices.ContainsFunc(c.names, func(known string) bool { return strings.EqualFold(known, name) })
		})
		switch {
		case name == "auto" || name == "DEFAULT":
			for _, c := range curves {
				if c.supported {
					ids = append(ids, c.id)
				}
			}
		case i < 0 && !strings.Contains(marks, "?"):
			return nil, nil, fmt.Errorf(`unknown curve "%s"`, name)
		case i < 0:
		case strings.Contains(marks, "-"):
			ids = slices.DeleteFunc(ids, func(id tls.CurveID) bool { return id == curves[i].id })
		case curves[i].supported:
			ids = append(ids, curves[i].id)
		default:
			lacking = append(lacking, name)
		}
	}
	return ids, lacking, nil
}

// CurveName returns OpenSSL's name for a group, or its number in hexadecimal.
func CurveName(id tls.CurveID) string {
	for _, c := range curves {
		if c.id == id {
			return c.names[0]
		}
	}
	return fmt.Sprintf("0x%04x", uint16(id))
}

var schemeNames = map[tls.SignatureScheme]string{
	tls.PKCS1WithSHA1: "rsa_pkcs1_sha1", tls.PKCS1WithSHA256: "rsa_pkcs1_sha256",
	tls.PKCS1WithSHA384: "rsa_pkcs1_sha384", tls.PKCS1WithSHA512: "rsa_pkcs1_sha512",
	tls.PSSWithSHA256: "rsa_pss_rsae_sha256", tls.PSSWithSHA384: "rsa_pss_rsae_sha384", tls.PSSWithSHA512: "rsa_pss_rsae_sha512",
	tls.ECDSAWithSHA1: "ecdsa_sha1", tls.ECDSAWithP256AndSHA256: "ecdsa_secp256r1_sha256",
	tls.ECDSAWithP384AndSHA384: "ecdsa_secp384r1_sha384", tls.ECDSAWithP521AndSHA512: "ecdsa_secp521r1_sha512",
	tls.Ed25519: "ed25519",
}

// SchemeName returns the name of a signature algorithm, or its number in hexadecimal.
func SchemeName(id tls.SignatureScheme) string {
	return cmp.Or(schemeNames[id], fmt.Sprintf("0x%04x", uint16(id)))
}
