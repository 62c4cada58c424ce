package pki

import "fmt"

// A Fault is why a certificate is not accepted, with OpenSSL's number and words.
type Fault struct {
	Code   int
	Reason string
}

func (f *Fault) Error() string { return fmt.Sprintf("%d:%s", f.Code, f.Reason) }

// LacksAuthority tells a fault that "ssl_verify_client optional_no_ca" overlooks.
func (f *Fault) LacksAuthority() bool {
	return f == faultSelfSigned || f == faultSelfSignedChain || f == faultNoIssuer || f == faultLoneLeaf
}

var (
	faultUnspecified     = &Fault{1, "unspecified certificate verification error"}
	faultNoRoot          = &Fault{2, "unable to get issuer certificate"}
	faultNoCRL           = &Fault{3, "unable to get certificate CRL"}
	faultSignature       = &Fault{7, "certificate signature failure"}
	faultCRLSignature    = &Fault{8, "CRL signature failure"}
	faultNotYetValid     = &Fault{9, "certificate is not yet valid"}
	faultExpired         = &Fault{10, "certificate has expired"}
	faultCRLNotYetValid  = &Fault{11, "CRL is not yet valid"}
	faultCRLExpired      = &Fault{12, "CRL has expired"}
	faultSelfSigned      = &Fault{18, "self-signed certificate"}
	faultSelfSignedChain = &Fault{19, "self-signed certificate in certificate chain"}
	faultNoIssuer        = &Fault{20, "unable to get local issuer certificate"}
	faultLoneLeaf        = &Fault{21, "unable to verify the first certificate"}
	faultTooLong         = &Fault{22, "certificate chain too long"}
	faultRevoked         = &Fault{23, "certificate revoked"}
	faultPathLength      = &Fault{25, "path length constraint exceeded"}
	faultPurpose         = &Fault{26, "unsuitable certificate purpose"}
	faultRejected        = &Fault{28, "certificate rejected"}
	faultMayNotSign      = &Fault{32, "key usage does not include certificate signing"}
	faultCritical        = &Fault{34, "unhandled critical extension"}
	faultProxy           = &Fault{40, "proxy certificates not allowed, please set the appropriate flag"}
	faultResources       = &Fault{46, "RFC 3779 resource not subset of parent's resources"}
	faultNotPermitted    = &Fault{47, "permitted subtree violation"}
	faultExcluded        = &Fault{48, "excluded subtree violation"}
	faultSubtreeBounds   = &Fault{49, "name constraints minimum and maximum not supported"}
	faultConstraintType  = &Fault{51, "unsupported name constraint type"}
	faultNameSyntax      = &Fault{53, "unsupported or invalid name syntax"}
	faultWeakKey         = &Fault{66, "EE certificate key too weak"}
	faultWeakCAKey       = &Fault{67, "CA certificate key too weak"}
	faultWeakDigest      = &Fault{68, "CA signature digest algorithm too weak"}
	faultInvalidCA       = &Fault{79, "invalid CA certificate"}
)
