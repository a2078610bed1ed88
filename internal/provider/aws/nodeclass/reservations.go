package nodeclass

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
)

// UseOpenReservations reports whether on-demand instances may fall into open reservations, which are billed whether used
// or not. They may not once any NodeClass selects one, since they would take the room that its NodePools count on.
func (r *Reconciler) UseOpenReservations(ctx context.Context) (bool, error) {
	if r.Supply.NoReservations {
		return true, nil
	}
	var classes awsv1.EC2NodeClassList
	if err := r.Client.List(ctx, &classes); err != nil {
		return false, fmt.Errorf("listing EC2NodeClasses: %w", err)
	}
	return !slices.ContainsFunc(classes.Items, func(class awsv1.EC2NodeClass) bool {
		return slices.ContainsFunc(class.Status.CapacityReservations, func(reservation awsv1.CapacityReservation) bool {
			return reservation.InstanceMatchCriteria == string(types.InstanceMatchCriteriaOpen)
		})
	}), nil
}
