package awstest

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joiner-autoscaler/joiner/internal/provider/offer"
)

const templateMissing = "InvalidLaunchTemplateName.NotFoundException"

func (s *State) createTemplate(call *request) (object, *Fault) {
	name := call.form.Get("LaunchTemplateName")
	tags, fault := creationTags(call.form, "launch-template")
	if fault != nil {
		return nil, fault
	}
	if s.Templates[name] != nil {
		return nil, refuse("InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use.")
	}
	s.Templates[name] = &Template{Data: url.Values{}, Tags: tags}
	for key, value := range call.form {
		if field, ok := strings.CutPrefix(key, "LaunchTemplateData."); ok {
			s.Templates[name].Data[field] = value
		}
	}
	return object{}, nil
}

func (s *State) describeTemplates(call *request) (object, *Fault) {
	var rows []row
	for _, name := range slices.Sorted(maps.Keys(s.Templates)) {
		rows = append(rows, row{body: object{"launchTemplateName": name}, tags: s.Templates[name].Tags})
	}
	return listing(call, "launchTemplates", rows)
}

func (s *State) deleteTemplate(call *request) (object, *Fault) {
	name := call.form.Get("LaunchTemplateName")
	if s.Templates[name] == nil {
		return nil, refuse(templateMissing, "The specified launch template does not exist.")
	}
	delete(s.Templates, name)
	return object{}, nil
}

func wouldSucceed() *Fault {
	return &Fault{
		Status: http.StatusPreconditionFailed, Code: "DryRunOperation", Message: "Request would have succeeded, but DryRun flag is set.",
	}
}

// runInstances is only ever a dry run.
func (s *State) runInstances(call *request) (object, *Fault) {
	template := s.Templates[call.form.Get("LaunchTemplate.LaunchTemplateName")]
	_, fault := creationTags(call.form, "instance")
	switch {
	case fault != nil, call.form.Get("DryRun") != "true",
		s.AllowedTypes != nil && !slices.Contains(s.AllowedTypes, call.form.Get("InstanceType")):
		return nil, Denied()
	case template == nil:
		return nil, refuse(templateMissing, "The specified launch template does not exist.")
	case s.Profiles[template.Data.Get("IamInstanceProfile.Name")] == nil:
		return nil, refuse("InvalidParameterValue", "Value for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name")
	default:
		return nil, cmp.Or(s.checkRootVolume(template.Data), wouldSucceed())
	}
}

func (s *State) checkRootVolume(data url.Values) *Fault {
	at := slices.IndexFunc(s.Images, func(image Image) bool { return image.ID == data.Get("ImageId") })
	for _, disk := range members(data, "BlockDeviceMapping") {
		size, err := strconv.Atoi(data.Get(disk + ".Ebs.VolumeSize"))
		if err == nil && at >= 0 && data.Get(disk+".DeviceName") == "/dev/xvda" && size < s.Images[at].RootGiB {
			return refuse("InvalidBlockDeviceMapping", "Volume of size %dGB is smaller than snapshot 'snap-1', expect size>= %dGB",
				size, s.Images[at].RootGiB)
		}
	}
	return nil
}

// fleet is what EC2 remembers of a client token.
type fleet struct {
	parameters string
	reply      object
}

// override is one way to fill a fleet. The lowest cost wins.
type override struct {
	instanceType, zone, subnet, image string
	template                          *Template
	cost                              float64
}

func (s *State) createFleet(call *request) (object, *Fault) {
	form, token := call.form, call.form.Get("ClientToken")
	if earlier, ok := s.fleets[token]; ok {
		if earlier.parameters != form.Encode() {
			return nil, refuse("IdempotentParameterMismatch", "The client token has already been used with different parameters.")
		}
		if s.BlankRepeats {
			return object{}, nil
		}
		return earlier.reply, nil
	}
	tags, fault := creationTags(form, "instance")
	_, fleetFault := creationTags(form, "fleet")
	_, volumeFault := creationTags(form, "volume")
	overrides, overrideFault := s.overrides(form)
	fault = cmp.Or(fault, fleetFault, volumeFault, overrideFault)
	switch {
	case fault != nil:
		return nil, fault
	case len(token) > 64 || form.Get("Type") != "instant" || form.Get("TargetCapacitySpecification.TotalTargetCapacity") != "1":
		return nil, refuse("InvalidParameterValue", "Only instant fleets of one, with a token of up to 64 characters, are served here.")
	case form.Get("DryRun") == "true":
		return nil, wouldSucceed()
	}
	target := form.Get("TargetCapacitySpecification.DefaultTargetCapacityType")
	if target == "spot" && s.SpotSeed != 0 {
		offer.OrderByCapacity(s.SpotSeed, overrides, func(o override) offer.Key { return offer.Key{InstanceType: o.instanceType, Zone: o.zone} })
	}
	var launched, failures []object
	for _, o := range overrides {
		echo := object{"overrides": object{"instanceType": o.instanceType, "subnetId": o.subnet}}
		if code, message, _ := strings.Cut(s.obstacle(o, target), ": "); code != "" {
			message = cmp.Or(message, "There is no "+o.instanceType+" in "+o.zone)
			failures = append(failures, object{"errorCode": code, "errorMessage": message, "launchTemplateAndOverrides": echo})
			continue
		}
		launched = append(launched, object{"instanceIds": items(s.launch(o, target, tags)), "launchTemplateAndOverrides": echo})
		break
	}
	s.fleets[token] = fleet{form.Encode(), object{"fleetInstanceSet": items(launched...), "errorSet": items(failures...)}}
	return s.fleets[token].reply, nil
}

func (s *State) overrides(form url.Values) ([]override, *Fault) {
	prioritized := strings.Contains(form.Get("SpotOptions.AllocationStrategy")+form.Get("OnDemandOptions.AllocationStrategy"), "prioritized")
	configs := members(form, "LaunchTemplateConfigs")
	if len(configs) == 0 || len(configs) > 50 {
		return nil, refuse("InvalidFleetConfig", "A fleet takes 1 to 50 launch templates.")
	}
	var overrides []override
	for _, config := range configs {
		template := s.Templates[form.Get(config+".LaunchTemplateSpecification.LaunchTemplateName")]
		if template == nil {
			return nil, refuse(templateMissing, "The specified launch template does not exist.")
		}
		for _, at := range members(form, config+".Overrides") {
			o := override{
				form.Get(at + ".InstanceType"), form.Get(at + ".AvailabilityZone"), form.Get(at + ".SubnetId"),
				form.Get(at + ".ImageId"), template, 0,
			}
			offered := slices.IndexFunc(s.Types, func(t Type) bool { return t.Name == o.instanceType })
			if offered < 0 || slices.ContainsFunc(overrides, func(other override) bool {
				return other.instanceType == o.instanceType && other.zone == o.zone
			}) {
				return nil, refuse("InvalidFleetConfig", "%s in %s is unknown or listed twice.", o.instanceType, o.zone)
			}
			o.cost = s.Types[offered].OnDemand
			if form.Get("TargetCapacitySpecification.DefaultTargetCapacityType") == "spot" {
				o.cost = s.Types[offered].Spot
			}
			if prioritized {
				o.cost, _ = strconv.ParseFloat(form.Get(at+".Priority"), 64)
			}
			overrides = append(overrides, o)
		}
	}
	slices.SortStableFunc(overrides, func(a, b override) int { return cmp.Compare(a.cost, b.cost) })
	return overrides, nil
}

func (s *State) subnetOf(o override) *Subnet {
	return find(s.Subnets, func(n *Subnet) bool { return n.ID == o.subnet && n.Zone == o.zone })
}

func (o override) reservationID() string {
	return o.template.Data.Get("CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId")
}

func (s *State) reservationOf(o override) *Reservation {
	return find(s.Reservations, func(r *Reservation) bool {
		return r.ID == o.reservationID() && r.Type == o.instanceType && r.Zone == o.zone
	})
}

// obstacle returns the code with which an override fails, if it does.
func (s *State) obstacle(o override, target string) string {
	subnet, reservation := s.subnetOf(o), s.reservationOf(o)
	switch {
	case subnet == nil:
		return "InvalidSubnetID.NotFound"
	case subnet.Free == 0:
		return "InsufficientFreeAddressesInSubnet"
	case o.reservationID() != "" && (reservation == nil || reservation.Available == 0):
		return "ReservationCapacityExceeded"
	case reservation != nil && reservation.Unavailable:
		return "InvalidCapacityReservationState.Unavailable"
	case reservation != nil &&
		(reservation.Block != (target == "capacity-block") || reservation.Interruptible != (target == "reserved-capacity")):
		return "InvalidParameterCombination"
	case reservation == nil && s.Shortage != nil:
		return s.Shortage(o.instanceType, o.zone, target)
	default:
		return ""
	}
}

func (s *State) launch(o override, target string, tags Tags) string {
	userData, _ := base64.StdEncoding.DecodeString(o.template.Data.Get("UserData")) // a node with none fails its test
	instance := &Instance{
		ID: fmt.Sprintf("i-%017x", len(s.Instances)+1), Type: o.instanceType, Zone: o.zone, Subnet: o.subnet, Image: o.image,
		Spot: target == "spot", Reservation: o.reservationID(), SecurityGroups: values(o.template.Data, "NetworkInterface.1.SecurityGroupId"),
		Tags: tags, Launched: time.Now(), Template: o.template.Data, UserData: string(userData), Hidden: s.HideNew,
	}
	s.subnetOf(o).Free--
	reservation := s.reservationOf(o)
	if target == "on-demand" && !o.template.Data.Has("CapacityReservationSpecification.CapacityReservationPreference") {
		reservation = find(s.Reservations, func(r *Reservation) bool {
			return r.Open && r.Available > 0 && r.Type == o.instanceType && r.Zone == o.zone
		})
	}
	if reservation != nil {
		reservation.Available--
	}
	s.Instances = append(s.Instances, instance)
	s.setState(instance, "pending")
	if reason := s.EndsAtBoot[o.image]; reason != "" {
		s.End(instance, reason)
	} else if !s.StayPending {
		s.setState(instance, "running")
	}
	return instance.ID
}
