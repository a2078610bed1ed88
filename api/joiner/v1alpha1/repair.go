package v1alpha1

// ConditionUnhealthy is True on a NodeClaim whose Node has been unhealthy for longer than its provider tolerates.
const ConditionUnhealthy = "Unhealthy"

// Reasons of ConditionUnhealthy.
const (
	ReasonToleranceExceeded = "ToleranceExceeded"
	// ReasonTooManyUnhealthyNodes means that the node is not repaired, because the cause is probably not in the node.
	ReasonTooManyUnhealthyNodes = "TooManyUnhealthyNodes"
)
