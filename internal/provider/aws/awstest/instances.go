package awstest

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// checkDescribed fails the whole call for any ID that cannot be described.
func (s *State) checkDescribed(call *request, ids []string) *Fault {
	unavailable := &Fault{Status: http.StatusServiceUnavailable, Code: "Unavailable", Message: "The service is unavailable."}
	switch {
	case len(ids) > 0 && call.form.Has("MaxResults"):
		return refuse("InvalidParameterCombination", "The parameter instancesSet cannot be used with the parameter maxResults")
	case len(ids) == 0 && s.DisruptedZone != "":
		return unavailable
	}
	var unknown []string
	for _, id := range ids {
		switch instance := s.Instance(id); {
		case instance == nil || instance.Hidden:
			unknown = append(unknown, id)
		case instance.Zone == s.DisruptedZone:
			return unavailable
		}
	}
	switch len(unknown) {
	case 0:
		return nil
	case 1:
		return refuse("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", unknown[0])
	default:
		return refuse("InvalidInstanceID.NotFound", "The instance IDs '%s' do not exist", strings.Join(unknown, ", "))
	}
}

func (s *State) describeInstances(call *request) (object, *Fault) {
	ids := values(call.form, "InstanceId")
	if fault := s.checkDescribed(call, ids); fault != nil {
		return nil, fault
	}
	var rows []row
	for _, i := range s.Instances {
		if i.Hidden || len(ids) > 0 && !slices.Contains(ids, i.ID) {
			continue
		}
		var groups []object
		for _, id := range i.SecurityGroups {
			groups = append(groups, object{"groupId": id})
		}
		body := object{
			"instanceId": i.ID, "instanceType": i.Type, "subnetId": i.Subnet, "imageId": i.Image, "launchTime": i.Launched.UTC(),
			"placement": object{"availabilityZone": i.Zone}, "instanceState": object{"name": i.State},
			"groupSet": items(groups...), "tagSet": i.Tags.set(),
		}
		if code, _, given := strings.Cut(i.StateReason, ":"); given {
			body["stateReason"] = object{"code": code, "message": i.StateReason}
		}
		if i.Spot {
			body["spotInstanceRequestId"] = "sir-" + i.ID
		}
		if i.Reservation != "" {
			body["capacityReservationId"] = i.Reservation
			body["capacityReservationSpecification"] = object{"capacityReservationPreference": "capacity-reservations-only"}
		}
		rows = append(rows,
			row{object{"instancesSet": items(body)}, i.Tags, map[string]string{"instance-id": i.ID, "instance-state-name": i.State}})
	}
	return listing(call, "reservationSet", rows)
}

func (s *State) describeStatus(call *request) (object, *Fault) {
	var rows []row
	for _, i := range s.Instances {
		r := row{
			body:   object{"instanceId": i.ID},
			fields: map[string]string{"instance-status.status": "ok", "system-status.status": "ok", "event.code": ""},
		}
		if !i.Impaired.IsZero() {
			r.fields["system-status.status"] = "impaired"
			r.body["systemStatus"] = object{"details": items(object{"name": "reachability", "status": "failed", "impairedSince": i.Impaired.UTC()})}
		}
		if i.Event != "" {
			r.fields["event.code"] = "instance-retirement"
			r.body["eventsSet"] = items(object{"code": "instance-retirement", "description": i.Event})
		}
		rows = append(rows, r)
	}
	return listing(call, "instanceStatusSet", rows)
}

// ownInstances returns those that a call names. One that it may not touch fails it for all.
func (s *State) ownInstances(ids []string) ([]*Instance, *Fault) {
	var instances []*Instance
	for _, id := range ids {
		instance := s.Instance(id)
		switch {
		case instance == nil || instance.Hidden:
			return nil, refuse("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
		case !instance.Tags.owned():
			return nil, Denied()
		default:
			instances = append(instances, instance)
		}
	}
	return instances, nil
}

func (s *State) terminate(call *request) (object, *Fault) {
	instances, fault := s.ownInstances(values(call.form, "InstanceId"))
	if protected := find(instances, func(i *Instance) bool { return i.Protected }); protected != nil {
		return nil, refuse("OperationNotPermitted", "The instance '%s' may not be terminated.", protected.ID)
	}
	for _, instance := range instances {
		s.End(instance, "Client.UserInitiatedShutdown: User initiated shutdown")
	}
	return object{}, fault
}

func (s *State) createTags(call *request) (object, *Fault) {
	tags := tagsAt(call.form, "Tag")
	for key := range tags {
		if !slices.Contains([]string{"Name", "karpenter.sh/nodeclaim", "eks:eks-cluster-name"}, key) {
			return nil, Denied()
		}
	}
	instances, fault := s.ownInstances(values(call.form, "ResourceId"))
	for _, instance := range instances {
		// A new map, since tests hold copies of the instance.
		instance.Tags = maps.Clone(instance.Tags)
		maps.Copy(instance.Tags, tags)
	}
	return object{}, fault
}
