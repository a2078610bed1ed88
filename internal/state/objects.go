package state

import (
	"context"
	"errors"

	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// ListObjects lists everything that a plan depends on, or fails: it never returns a part.
// NodePools and NodeClaims of other providers are left out. Only the Commitments and ProvisioningRequests may be out of date.
func (c *Client) ListObjects(ctx context.Context) (*snapshot.Objects, error) {
	o := &snapshot.Objects{Commitments: lastSeen(ctx, c, &c.commitments), ProvisioningRequests: c.LastSeenRequests(ctx)}
	// Pods come before nodes, so that what an object refers to is no older than it is.
	err := errors.Join(
		fill(ctx, c, &o.Pods), c.fillUsage(ctx, o),
		fill(ctx, c, &o.Buffers), fill(ctx, c, &o.PodTemplates), fill(ctx, c, &o.Budgets),
		fill(ctx, c, &o.DaemonSets), fill(ctx, c, &o.Deployments), fill(ctx, c, &o.ReplicaSets), fill(ctx, c, &o.StatefulSets),
		fill(ctx, c, &o.LimitRanges), fill(ctx, c, &o.RuntimeClasses), fill(ctx, c, &o.PriorityClasses),
		fill(ctx, c, &o.VolumeClaims), fill(ctx, c, &o.Volumes), fill(ctx, c, &o.StorageClasses), fill(ctx, c, &o.CSINodes),
		c.fillDRA(ctx, o),
	)
	if c.options.Selectors {
		err = errors.Join(err, fill(ctx, c, &o.Services), fill(ctx, c, &o.ReplicationControllers))
	}
	if err != nil {
		return nil, err
	}
	return o, nil
}

// ListDisruptionObjects adds the pauses and the current Commitments and ProvisioningRequests to ListObjects.
// They are apart so that pods get nodes even while those cannot be read.
func (c *Client) ListDisruptionObjects(ctx context.Context) (*snapshot.Objects, error) {
	o, err := c.ListObjects(ctx)
	if err == nil {
		err = errors.Join(fill(ctx, c, &o.Pauses), fill(ctx, c, &o.Commitments), fill(ctx, c, &o.ProvisioningRequests))
	}
	if err != nil {
		return nil, err
	}
	return o, nil
}

// ListUsageObjects lists only what the usage, the cost and the limits of pools depend on.
func (c *Client) ListUsageObjects(ctx context.Context) (*snapshot.Objects, error) {
	o := &snapshot.Objects{Commitments: lastSeen(ctx, c, &c.commitments)}
	if err := c.fillUsage(ctx, o); err != nil {
		return nil, err
	}
	return o, nil
}

func (c *Client) fillUsage(ctx context.Context, o *snapshot.Objects) error {
	err := errors.Join(fill(ctx, c, &o.Overlays), fill(ctx, c, &o.TeamPools), fill(ctx, c, &o.Policies), fill(ctx, c, &o.Namespaces))
	if err == nil {
		o.NodeClaims, err = c.Claims(ctx)
	}
	if err == nil {
		// A NodeClaim's conditions describe its Node. Beside an older Node, a NodeClaim that has
		// just initialized would look lost or tainted for good, and its pods would get another.
		err = fill(ctx, c, &o.Nodes)
	}
	if err == nil {
		o.NodePools, err = c.Pools(ctx)
	}
	return err
}

func fill[T any, P objectPointer[T]](ctx context.Context, c *Client, into *[]*T) (err error) {
	*into, err = All[T, P](ctx, c)
	return err
}
