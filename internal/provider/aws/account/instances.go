package account

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Instance is what Joiner uses of an EC2 instance.
type Instance struct {
	ID, Type, Zone, Subnet, Image string
	State                         types.InstanceStateName
	LaunchedAt                    time.Time
	Spot                          bool
	// StateCode and StateMessage say why it is stopping or terminating, as in Client.InternalError.
	StateCode, StateMessage string
	// Reservation is set only while the instance is in one that it was launched into on purpose.
	Reservation    string
	SecurityGroups []string
	Tags           Tags
}

// ProviderID returns the ID by which the instance's Node knows it.
func (i *Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

// InstanceID returns the ID within a provider ID, if that is one of an EC2 instance.
func InstanceID(providerID string) (string, bool) {
	id := providerID[strings.LastIndex(providerID, "/")+1:]
	return id, strings.HasPrefix(providerID, "aws://") && strings.HasPrefix(id, "i-")
}

// Running reports whether the instance has started, and is not stopping.
func (i *Instance) Running() bool { return i.State == types.InstanceStateNameRunning }

// Terminated reports whether the instance is terminated. EC2 goes on showing it for about an hour.
func (i *Instance) Terminated() bool { return i.State == types.InstanceStateNameTerminated }

// Ending reports whether the instance is terminated or shutting down.
func (i *Instance) Ending() bool {
	return i.Terminated() || i.State == types.InstanceStateNameShuttingDown
}

// Reclaimed reports whether EC2 has stopped or terminated the instance for its own needs, and not because the launch was wrong.
func (i *Instance) Reclaimed() bool { return i.LostCapacity() || i.StateCode == "Server.ScheduledStop" }

// LostCapacity reports whether EC2 has stopped or terminated the instance because its offering ran out.
func (i *Instance) LostCapacity() bool {
	codes := []string{"Server.SpotInstanceTermination", "Server.SpotInstanceShutdown", "Server.InsufficientInstanceCapacity"}
	return slices.Contains(codes, i.StateCode)
}

func instanceOf(raw *types.Instance) Instance {
	instance := Instance{
		ID: aws.ToString(raw.InstanceId), Type: string(raw.InstanceType), Subnet: aws.ToString(raw.SubnetId), Image: aws.ToString(raw.ImageId),
		LaunchedAt: aws.ToTime(raw.LaunchTime), Tags: tagsOf(raw.Tags),
		Spot: raw.SpotInstanceRequestId != nil || raw.InstanceLifecycle == types.InstanceLifecycleTypeSpot,
	}
	if raw.Placement != nil {
		instance.Zone = aws.ToString(raw.Placement.AvailabilityZone)
	}
	if raw.State != nil {
		instance.State = raw.State.Name
	}
	if raw.StateReason != nil {
		instance.StateCode, instance.StateMessage = aws.ToString(raw.StateReason.Code), aws.ToString(raw.StateReason.Message)
	}
	spec := raw.CapacityReservationSpecification
	if spec != nil && spec.CapacityReservationPreference == types.CapacityReservationPreferenceCapacityReservationsOnly {
		instance.Reservation = aws.ToString(raw.CapacityReservationId)
	}
	for _, group := range raw.SecurityGroups {
		instance.SecurityGroups = append(instance.SecurityGroups, aws.ToString(group.GroupId))
	}
	return instance
}

// instances fails while any zone is disrupted.
func (a *Account) instances(ctx context.Context, filters ...types.Filter) ([]Instance, error) {
	return a.describeAll(ctx, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(1000)})
}

func (a *Account) describeAll(ctx context.Context, input *ec2.DescribeInstancesInput) ([]Instance, error) {
	return all(ctx, ec2.NewDescribeInstancesPaginator(a.api.EC2, input),
		func(page *ec2.DescribeInstancesOutput) (instances []Instance) {
			for _, reservation := range page.Reservations {
				for i := range reservation.Instances {
					instances = append(instances, instanceOf(&reservation.Instances[i]))
				}
			}
			return instances
		})
}

// Instances returns the cluster's instances, including Karpenter's, except those that are terminated.
func (a *Account) Instances(ctx context.Context) ([]Instance, error) {
	instances, err := a.instances(ctx, filter("tag:"+TagCluster, a.Cluster), filter("tag-key", TagNodePool),
		filter("instance-state-name", "pending", "running", "stopping", "stopped", "shutting-down"))
	return slices.DeleteFunc(instances, func(i Instance) bool {
		return i.Tags[TagCluster] != a.Cluster || !i.Tags.Has(TagNodePool, TagNodeClass)
	}), err
}

// InstanceOfClaim returns the one that was launched for a NodeClaim, in whatever state, if EC2 shows it.
func (a *Account) InstanceOfClaim(ctx context.Context, uid string) (Instance, bool, error) {
	instances, err := a.instances(ctx, filter("tag:"+TagClaimUID, uid))
	if len(instances) == 0 {
		return Instance{}, false, err
	}
	return instances[0], true, nil
}

// Instance returns one in whatever state, if EC2 shows it. EC2 may not show a new one for some minutes.
func (a *Account) Instance(ctx context.Context, providerID string) (Instance, bool, error) {
	return a.descriptions.do(ctx, providerID)
}

// describe names the IDs, since no other form of the call works while another zone is disrupted.
func (a *Account) describe(ctx context.Context, ids []string) (map[string]Instance, error) {
	byID := make(map[string]Instance, len(ids))
	for _, err := range bisect(ids, isUnknownInstance, func(group []string) error {
		instances, err := a.describeAll(ctx, &ec2.DescribeInstancesInput{InstanceIds: group})
		// Halving alone would take two calls for each unknown instance, and there are many after a large launch.
		unknown := unknownInstances(err)
		switch rest := slices.DeleteFunc(slices.Clone(group), func(id string) bool { return slices.Contains(unknown, id) }); {
		case len(rest) == 0:
			return nil
		case len(rest) < len(group):
			instances, err = a.describeAll(ctx, &ec2.DescribeInstancesInput{InstanceIds: rest})
		}
		for _, instance := range instances {
			byID[instance.ID] = instance
		}
		return err
	}) {
		if err != nil && !isUnknownInstance(err) {
			return nil, err
		}
	}
	return byID, nil
}

// Terminate starts to terminate an instance. One that EC2 does not know is not an error.
func (a *Account) Terminate(ctx context.Context, providerID string) error {
	own, _, err := a.terminations.do(ctx, providerID)
	if err != nil || isUnknownInstance(own) {
		return err
	}
	return own
}

func (a *Account) terminate(ctx context.Context, ids []string) (map[string]error, error) {
	return bisect(ids, IsRefused, func(group []string) error {
		_, err := a.api.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: group})
		return err
	}), nil
}

// Tag adds tags to an instance.
func (a *Account) Tag(ctx context.Context, id string, tags Tags) error {
	_, err := a.api.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: tags.List()})
	return err
}
