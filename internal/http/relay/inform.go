package relay

import (
	"warmline/internal/loop"
	"warmline/internal/upstream"
)

// A report is what the block's sticky and least_time directives have still to hear of the current attempt.
type report struct {
	timing, accepted bool
	began            loop.Instant
}

func (x *Exchange) reportBegun() {
	if x.group.Timing.Until != upstream.Untimed {
		x.report.timing = true
		x.report.began = x.R.Loop.Now()
		x.member.StartTiming(x.report.began)
	}
}

// reportAnswered is called with the header of the response that the client will get.
func (x *Exchange) reportAnswered() {
	x.report.accepted = true
	if x.report.timing && x.group.Timing.Until == upstream.Header {
		x.report.timing = false
		x.member.StopTiming(x.report.began, x.R.Loop.Now(), true)
	}
	if x.block != nil && x.block.Sticky != nil {
		x.block.Sticky.Answered(x.R, x.member)
	}
}

func (x *Exchange) reportEnded() {
	if x.report.timing {
		// A response that was passed over, for its status, says nothing of the time that a good one takes.
		x.member.StopTiming(x.report.began, x.R.Loop.Now(), x.ended && x.report.accepted)
	}
	if x.report.accepted && x.block != nil && x.block.Sticky != nil {
		x.block.Sticky.Ended(x.R, x.member)
	}
	x.report = report{}
}
