package grpc

import "warmline/internal/http/relay"

// ReportsFailure implements [relay.FailureReader]. The codes are those that gRPC's own tables map to a 500 or 503.
func (*route) ReportsFailure(resp *relay.Response) bool {
	const unknown, internal, unavailable, dataLoss = "2", "13", "14", "15"
	code, found := resp.Trailer.Named("grpc-status")
	if !found {
		code, _ = resp.Header.Named("grpc-status") // a response without messages has no trailer
	}
	return code == unknown || code == internal || code == unavailable || code == dataLoss
}
