package awstest

import (
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
)

// State is everything in the account. Tests change it through Server.Do.
type State struct {
	// Version is the Kubernetes version that EKS reports.
	Version string
	// Types are offered in every zone that has a subnet.
	Types           []Type
	Subnets         []*Subnet
	SecurityGroups  []SecurityGroup
	Images          []Image
	Parameters      map[string]string
	Reservations    []*Reservation
	PlacementGroups []PlacementGroup
	Profiles        map[string]*InstanceProfile
	Templates       map[string]*Template
	Instances       []*Instance
	Messages        []*Message

	ZonalShifts []ZonalShift
	// NoZonalShift means that the cluster is not registered with ARC.
	NoZonalShift bool

	SavingsPlans      []SavingsPlan
	ReservedInstances []ReservedInstances

	// Shortage, if set, returns the code with which an offering fails to launch, or nothing. A message may follow it after ": ".
	Shortage func(instanceType, zone, capacityType string) string
	// SpotSeed, unless zero, fills spot fleets by capacity and not with the cheapest type. See offer.OrderByCapacity.
	SpotSeed int64
	// AllowedTypes, if set, are the only ones that a service control policy lets RunInstances name.
	AllowedTypes []string
	// LoseReplies hangs up on each CreateFleet after carrying it out.
	LoseReplies bool
	// BlankRepeats answers a repeated client token with neither an instance nor an error.
	BlankRepeats bool
	// HideNew makes new instances Hidden.
	HideNew bool
	// StayPending keeps new instances from running.
	StayPending bool
	// EndsAtBoot holds, by image, the StateReason with which new instances end before they run.
	EndsAtBoot map[string]string
	// DisruptedZone, if set, fails each DescribeInstances that names no instance, or one in that zone.
	DisruptedZone string

	faults map[string]*Fault
	calls  map[string][]url.Values
	fleets map[string]fleet
}

// Type is an instance type and its hourly prices.
type Type struct {
	catalog.Hardware
	OnDemand, Spot float64
	// CardGbps is the baseline of each network card, and NetworkPerformance is EC2's text for the whole instance.
	CardGbps           float64
	NetworkPerformance string
}

// Subnet is a subnet. One with no free address launches nothing.
type Subnet struct {
	ID, Zone, ZoneID string
	Free             int
	Tags             Tags
}

// SecurityGroup is a security group.
type SecurityGroup struct {
	ID, Name string
	Tags     Tags
}

// Image is an AMI. Its owner is self, amazon or an account.
type Image struct {
	ID, Name, Arch, Owner string
	Created               time.Time
	Deprecated            bool
	Tags                  Tags
	// RootGiB is the size of the snapshot of /dev/xvda.
	RootGiB int
}

// Reservation is a capacity reservation.
type Reservation struct {
	ID, Type, Zone       string
	Available            int
	Block, Interruptible bool
	Ends                 time.Time
	Tags                 Tags
	// Open ones take any on-demand instance of their type and zone that does not opt out.
	Open bool
	// Unavailable ones are listed, but take no instance.
	Unavailable bool
}

// PlacementGroup is a placement group.
type PlacementGroup struct {
	ID, Name, Strategy string
	Partitions         int
}

// InstanceProfile is an IAM instance profile.
type InstanceProfile struct{ Path, Role string }

// Template is a launch template.
type Template struct {
	// Data holds the fields of LaunchTemplateData as they were sent, such as Placement.Tenancy.
	Data url.Values
	Tags Tags
}

// Instance is an EC2 instance.
type Instance struct {
	ID, Type, Zone, Subnet, Image, State string
	Spot                                 bool
	Reservation                          string
	SecurityGroups                       []string
	Tags                                 Tags
	Launched                             time.Time
	// Template is the data of its launch template, and UserData is decoded from it.
	Template url.Values
	UserData string

	// StateReason is why it ended: a code, a colon and a message.
	StateReason string
	// Hidden instances exist, but no call shows them yet.
	Hidden bool
	// Protected instances cannot be terminated.
	Protected bool
	// Impaired is when its system check began to fail, and Event describes its scheduled retirement.
	Impaired time.Time
	Event    string
}

// ProviderID returns the ID that the instance's Node has.
func (i *Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

// Message is one in the queue.
type Message struct {
	Body      string
	visibleAt time.Time
}

// Instance returns the one with an ID or a provider ID, or nil.
func (s *State) Instance(id string) *Instance {
	return find(s.Instances, func(i *Instance) bool { return i.ID == id || i.ProviderID() == id })
}

func find[T any](list []*T, matches func(*T) bool) *T {
	if at := slices.IndexFunc(list, matches); at >= 0 {
		return list[at]
	}
	return nil
}

// Instances returns a copy of each, the hidden and the terminated too, oldest first.
func (s *Server) Instances() (instances []Instance) {
	s.Do(func(state *State) {
		for _, instance := range state.Instances {
			instances = append(instances, *instance)
		}
	})
	return instances
}

// Notify queues an EventBridge event from EC2 about an instance, which may be named by its provider ID.
func (s *Server) Notify(detailType, id, state string) {
	s.Do(func(account *State) {
		if instance := account.Instance(id); instance != nil {
			id = instance.ID
		}
		account.Messages = append(account.Messages, &Message{Body: Event(detailType, id, state)})
	})
}

// The types of the events that announce a spot interruption, and an instance's new state.
const (
	SpotWarning = "EC2 Spot Instance Interruption Warning"
	StateChange = "EC2 Instance State-change Notification"
)

// Two values of StateReason.
const (
	BadKey    = "Client.InternalError: Client error on launch"
	SpotTaken = "Server.SpotInstanceTermination: Spot instance termination"
)

// End terminates an instance, unless that has been done.
func (s *State) End(instance *Instance, reason string) {
	if instance.State != "terminated" {
		instance.StateReason = reason
		s.setState(instance, "shutting-down")
		s.setState(instance, "terminated")
	}
}

// setState also queues the event that EC2 sends for every change of state.
func (s *State) setState(instance *Instance, state string) {
	instance.State = state
	s.Messages = append(s.Messages, &Message{Body: Event(StateChange, instance.ID, state)})
}

// Event returns the body of an EventBridge event from EC2.
func Event(detailType, id, state string) string {
	return fmt.Sprintf(`{"version":"0","source":"aws.ec2","detail-type":%q,"time":%q,"detail":{"instance-id":%q,"state":%q}}`,
		detailType, time.Now().UTC().Format(time.RFC3339), id, state)
}

// Release publishes AL2023 images as the latest, for any recent Kubernetes. Their IDs end in the given letters.
func (s *State) Release(suffix string) {
	for id, build := range map[string][2]string{
		"ami-x86": {"x86_64", "standard"}, "ami-arm": {"arm64", "standard"}, "ami-gpu": {"x86_64", "nvidia"},
	} {
		s.Images = append(s.Images, Image{ID: id + suffix, Name: "al2023-" + id + suffix, Arch: build[0], Owner: "amazon", Created: time.Now()})
		for minor := 30; minor < 50; minor++ {
			s.Parameters[fmt.Sprintf("/aws/service/eks/optimized-ami/1.%d/amazon-linux-2023/%s/%s/recommended/image_id",
				minor, build[0], build[1])] = id + suffix
		}
	}
}

func defaultState() (State, error) {
	discovered := Tags{DiscoveryTag: Cluster}
	s := State{
		Version:        "1.32",
		SecurityGroups: []SecurityGroup{{"sg-node", "nodes", discovered}, {"sg-other", "other", nil}},
		Parameters:     map[string]string{}, Templates: map[string]*Template{},
		Profiles: map[string]*InstanceProfile{Profile: {"/", Role}},
		faults:   map[string]*Fault{}, calls: map[string][]url.Values{}, fleets: map[string]fleet{},
	}
	for i, zone := range []string{"a", "b", "c"} {
		s.Subnets = append(s.Subnets, &Subnet{"subnet-" + zone, Region + zone, fmt.Sprint("use1-az", i+1), 4000, discovered})
	}
	s.Release("1")
	hardware, err := catalog.BuiltInHardware()
	// The prices are not the built-in ones, so that a test can tell which are in use.
	for _, t := range []struct {
		name  string
		price float64
	}{
		{"m6g.large", 0.08}, {"c5.large", 0.09}, {"m5.large", 0.1}, {"m5.xlarge", 0.2}, {"m5.2xlarge", 0.4},
		{"g4dn.xlarge", 0.5}, {"m5.metal", 5}, {"p4d.24xlarge", 30},
	} {
		s.Types = append(s.Types, Type{Hardware: hardware[t.name], OnDemand: t.price, Spot: t.price / 4})
	}
	return s, err
}
