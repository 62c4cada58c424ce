package compare

import (
	"context"
	"errors"
)

// Run compares. The error is nil unless the outcome is Failed.
func Run(context.Context, Options) (*Report, Outcome, error) {
	return nil, Failed, errors.New("this build cannot compare")
}
