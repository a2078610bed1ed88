package account

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift/types"
)

// ZonalShift moves a resource's traffic away from a zone.
type ZonalShift struct {
	ZoneID string
	// Expires is zero for an autoshift, which lasts until AWS ends it.
	Expires time.Time
}

// ZonalShifts returns the shifts, practice runs and autoshifts that are in effect for a resource, and not those that another overrides.
func (a *Account) ZonalShifts(ctx context.Context, arn string) ([]ZonalShift, error) {
	out, err := a.api.ZonalShift.GetManagedResource(ctx, &arczonalshift.GetManagedResourceInput{ResourceIdentifier: &arn})
	if err != nil {
		return nil, err
	}
	var shifts []ZonalShift
	for _, shift := range out.ZonalShifts {
		if shift.AppliedStatus == types.AppliedStatusApplied {
			shifts = append(shifts, ZonalShift{aws.ToString(shift.AwayFrom), aws.ToTime(shift.ExpiryTime)})
		}
	}
	for _, shift := range out.Autoshifts {
		if shift.AppliedStatus == types.AutoshiftAppliedStatusApplied {
			shifts = append(shifts, ZonalShift{ZoneID: aws.ToString(shift.AwayFrom)})
		}
	}
	return shifts, nil
}
