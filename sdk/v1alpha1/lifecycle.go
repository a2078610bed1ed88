package v1alpha1

import (
	"math"
	"time"

	"github.com/joiner-autoscaler/joiner/sdk"
)

// ClaimRequest is about one NodeClaim.
type ClaimRequest struct {
	sdk.Request
	NodeClaim NodeClaim `json:"nodeClaim"`
	// Node is present while the instance is in the cluster.
	Node *Node `json:"node,omitempty"`
	// Deadline, if present, is when Joiner stops waiting for this handler.
	Deadline time.Time `json:"deadline,omitzero"`
}

// DisruptionRequest is about a node that Joiner would like to replace or remove.
type DisruptionRequest struct {
	ClaimRequest
	// Reason is Empty, Underutilized, Drifted or Unhealthy.
	Reason string `json:"reason"`
}

// GateResponse lets an operation go on, or blocks it.
type GateResponse struct {
	sdk.Response
	// RetryAfterSeconds, if above zero, blocks the operation and says when to call again.
	RetryAfterSeconds int32 `json:"retryAfterSeconds,omitempty"`
}

// Proceed lets the operation go on.
func Proceed() GateResponse { return GateResponse{} }

// Wait blocks the operation, and has Joiner call again after that time, rounded up to a whole second.
func Wait(retryAfter time.Duration, message string) GateResponse {
	seconds := min(max(math.Ceil(retryAfter.Seconds()), 1), math.MaxInt32)
	return GateResponse{Response: sdk.Response{Message: message}, RetryAfterSeconds: int32(seconds)}
}

// NoticeResponse acknowledges an event.
type NoticeResponse struct {
	sdk.Response
}

// GeneratePatchesResponse lists what to add to a NodeClaim. Nothing that the NodeClaim has can be changed or removed.
type GeneratePatchesResponse struct {
	sdk.Response
	// Labels go on the NodeClaim and its node.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations go on the NodeClaim and its node.
	Annotations map[string]string `json:"annotations,omitempty"`
	// StartupTaints keep pods off the node until an agent of yours removes them.
	StartupTaints []Taint `json:"startupTaints,omitempty"`
	// Requirements apply as well as the NodeClaim's own, and must leave it an offering.
	Requirements []Requirement `json:"requirements,omitempty"`
}
