package aws

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/supply"
)

// runOut makes the offerings that match fail with a code.
func (r *rig) runOut(code string, matches func(instanceType, zone, capacityType string) bool) {
	r.fake.Do(func(s *awstest.State) {
		s.Shortage = func(instanceType, zone, capacityType string) string {
			return map[bool]string{true: code}[matches(instanceType, zone, capacityType)]
		}
	})
}

func allSpot(_, _, capacityType string) bool { return capacityType == karpv1.CapacityTypeSpot }

// tokens returns the client token of each real call of CreateFleet, without the NodeClaim's UID.
func (r *rig) tokens(claim *karpv1.NodeClaim) (tokens []string) {
	for _, call := range r.fake.Calls("CreateFleet") {
		if call.Get("DryRun") == "" {
			tokens = append(tokens, strings.TrimPrefix(call.Get("ClientToken"), string(claim.UID)))
		}
	}
	return tokens
}

func TestLaunchesOnce(t *testing.T) {
	// unseen leaves a NodeClaim with an instance of which Joiner has heard nothing, and that EC2 does not show.
	unseen := func(r *rig) *karpv1.NodeClaim {
		claim := r.newClaim(ofType("m5.large", "m5.xlarge"), onDemand())
		r.fake.Do(func(s *awstest.State) { s.LoseReplies, s.HideNew = true, true })
		r.wantRetry(r.tryCreate(claim), "not known yet")
		r.fake.Do(func(s *awstest.State) { s.LoseReplies = false })
		r.restart()
		return claim
	}
	runAll(t, map[string]func(*rig){
		"a replay is unchanged by what has happened since": func(r *rig) {
			claim := unseen(r)
			r.edit(`tags: {team: web}, subnetSelectorTerms: [{id: subnet-b}]`)
			claim = r.complete(claim)
			equal(r, "tokens", r.tokens(claim), []string{"-1", "-1"})
			equal(r, "instances", len(r.fake.Instances()), 1)
			equal(r, "offering", offeringOf(claim), "m5.large us-east-1a on-demand")
			equal(r, "drift", r.drift(claim), "NodeClassDrift")
		},
		"a refused replay opens no new attempt": func(r *rig) {
			claim := unseen(r)
			for _, fault := range []*awstest.Fault{
				awstest.Throttled(), awstest.Denied(), {Status: http.StatusBadRequest, Code: "VcpuLimitExceeded"},
			} {
				r.fake.Fail("CreateFleet", fault)
				r.wantRetry(r.tryCreate(claim), fault.Code)
			}
			r.fake.Fail("CreateFleet", nil)
			r.complete(claim)
			equal(r, "tokens", r.tokens(claim), []string{"-1", "-1", "-1", "-1", "-1"})
			equal(r, "instances", len(r.fake.Instances()), 1)
		},
		"nor does a replay whose reply says nothing": func(r *rig) {
			claim := unseen(r)
			r.fake.Do(func(s *awstest.State) { s.BlankRepeats = true })
			for range 2 {
				r.wantRetry(r.tryCreate(claim), "not known yet")
			}
			equal(r, "instances", len(r.fake.Instances()), 1)
		},
		"an instance that shows needs no replay": func(r *rig) {
			claim := unseen(r)
			r.fake.Do(func(s *awstest.State) { s.Instances[0].Hidden = false })
			equal(r, "provider ID", r.complete(claim).Status.ProviderID, r.fake.Instances()[0].ProviderID())
			equal(r, "tokens", r.tokens(claim), []string{"-1"})
		},
		"an instance that is found again is described in full, or not yet": func(r *rig) {
			r.reserve(&awstest.Reservation{})
			claim := unseen(r)
			r.fake.Do(func(s *awstest.State) { s.Instances[0].Hidden = false })
			r.fake.Fail("DescribeCapacityReservations", awstest.Throttled())
			r.wantError(r.tryCreate(claim), provider.ErrThrottled)
			r.must(r.tryGet(claim))
			r.fake.Fail("DescribeCapacityReservations", nil)
			claim = r.complete(claim)
			equal(r, "family and CPUs", []string{claim.Labels[awsv1.LabelFamily], claim.Status.Capacity.Cpu().String()}, []string{"m5", "2"})
			equal(r, "instances", len(r.fake.Instances()), 1)
		},
		"so is one that the stored NodeClaim names already": func(r *rig) {
			r.reserve(&awstest.Reservation{})
			claim := r.launch()
			r.restart()
			r.fake.Fail("DescribeCapacityReservations", awstest.Throttled())
			r.wantError(r.tryCreate(claim), provider.ErrThrottled)
		},
		"a NodeClaim is not let go while its instance may appear": func(r *rig) {
			claim := unseen(r)
			r.wantRetry(r.tryGet(claim), "may yet")
			r.clock.Step(visibilityLag)
			r.wantError(r.tryGet(claim), provider.ErrNotFound)
			r.fake.Do(func(s *awstest.State) { s.Instances[0].Hidden = false })
			r.must(r.tryGet(claim))
		},
		"throttling is seen inside a reply too": func(r *rig) {
			claim := r.newClaim()
			r.runOut("RequestLimitExceeded", allSpot)
			r.wantError(r.tryCreate(claim), provider.ErrThrottled)
			equal(r, "blocked", r.unavailable(), nil)
		},
		"a server error leaves the attempt open": func(r *rig) {
			claim := r.newClaim()
			r.fake.Fail("CreateFleet", &awstest.Fault{Status: http.StatusInternalServerError, Code: "InternalError"})
			r.wantRetry(r.tryCreate(claim), "InternalError")
			r.fake.Fail("CreateFleet", nil)
			r.complete(claim)
			equal(r, "tokens", r.tokens(claim), []string{"-1", "-1"})
		},
		"a plain refusal closes it, and says what to do": func(r *rig) {
			claim := r.newClaim()
			r.fake.Fail("CreateFleet", awstest.Denied())
			r.wantRetry(r.tryCreate(claim), "check the controller's IAM policy")
			r.wantError(r.tryGet(claim), provider.ErrNotFound)
			r.fake.Fail("CreateFleet", nil)
			r.complete(claim)
			equal(r, "tokens", r.tokens(claim), []string{"-1", "-2"})
		},
		"processes that race through a fallback launch one instance": func(r *rig) {
			r.runOut("InsufficientInstanceCapacity", allSpot)
			for round := range 10 {
				claim := r.newClaim(ofType("m5.large"))
				var racers sync.WaitGroup
				for range 4 {
					racer, err := r.newProvider()
					r.must(err)
					racers.Go(func() { _, _ = racer.Create(r.ctx, claim) })
				}
				racers.Wait()
				r.complete(claim)
				equal(r, "instances", len(r.fake.Instances()), round+1)
			}
		},
		"a copy of a NodeClaim gets an instance of its own": func(r *rig) {
			first, second := r.launch(), r.newClaim()
			second.Annotations = first.Annotations
			r.must(r.box.Client.Update(r.ctx, second))
			equal(r, "its tag", r.instanceOf(r.complete(second)).Tags["joiner.dev/nodeclaim-uid"], string(second.UID))
		},
		"a deleted NodeClaim launches nothing": func(r *rig) {
			claim := r.newClaim()
			r.must(r.box.Client.Delete(r.ctx, claim))
			r.wantError(r.tryCreate(claim), errClaimChanged)
			equal(r, "instances", len(r.fake.Instances()), 0)
		},
	})
}

func TestLaunches(t *testing.T) {
	runAll(t, map[string]func(*rig){
		"an instance is tagged, set up and described": func(r *rig) {
			r.edit(`tags: {team: "a&b <c>"}`)
			claim := r.launch(ofType("c5.large"))
			instance := r.instanceOf(claim)
			equal(r, "tags", instance.Tags, awstest.Tags{
				"team": "a&b <c>", "kubernetes.io/cluster/demo": "owned", "eks:eks-cluster-name": "demo", "karpenter.sh/nodepool": "general",
				"karpenter.k8s.aws/ec2nodeclass": className, "joiner.dev/nodeclaim-uid": string(claim.UID),
			})
			for _, want := range []string{
				awstest.ClusterEndpoint, awstest.ServiceCIDR, "maxPods: 29", "karpenter.sh/capacity-type=spot", "certificateAuthority: LS0t",
			} {
				if !strings.Contains(instance.UserData, want) {
					r.Errorf("the user data lacks %q:\n%s", want, instance.UserData)
				}
			}
			equal(r, "image", claim.Status.ImageID, "ami-x861")
			equal(r, "zone ID", claim.Labels[awsv1.LabelZoneID], "use1-az1")
			equal(r, "profile", claim.Annotations[awsv1.AnnotationInstanceProfile], instance.Template.Get("IamInstanceProfile.Name"))
			equal(r, "memory", claim.Status.Allocatable.Memory().String(), "3114Mi")
		},
		"each type gets the image that serves it": func(r *rig) {
			equal(r, "arm", r.launch(ofType("m6g.large")).Status.ImageID, "ami-arm1")
			gpu := r.launch(ofType("p4d.24xlarge"))
			equal(r, "gpu", gpu.Status.ImageID, "ami-gpu1")
			if _, reported := gpu.Status.Capacity[awsv1.ResourceEFA]; reported {
				r.Error("EFA is reported, though no such interface was attached")
			}
		},
		"spot falls back to on-demand, and is tried again later": func(r *rig) {
			r.runOut("InsufficientInstanceCapacity", allSpot)
			claim := r.launch(ofType("m5.large"), in(corev1.LabelTopologyZone, "us-east-1b"))
			equal(r, "offering", offeringOf(claim), "m5.large us-east-1b on-demand")
			equal(r, "tokens", r.tokens(claim), []string{"-1", "-2"})
			equal(r, "blocked", r.unavailable(), []string{"m5.large us-east-1b spot"})
			r.clock.Step(supply.BlockTime)
			equal(r, "blocked later", r.unavailable(), nil)
		},
		"so does spot that a zone does not sell, or not below the on-demand price": func(r *rig) {
			for _, fault := range []string{
				"InvalidFleetConfiguration: Your requested instance type (m5.large) is not supported in your requested Availability Zone (us-east-1b).",
				"SpotMaxPriceTooLow",
			} {
				r.clock.Step(supply.BlockTime)
				r.runOut(fault, allSpot)
				equal(r, fault, offeringOf(r.launch(ofType("m5.large"), in(corev1.LabelTopologyZone, "us-east-1b"))), "m5.large us-east-1b on-demand")
			}
		},
		"the errors beside a success are heeded": func(r *rig) {
			r.runOut("VcpuLimitExceeded", func(_, zone, _ string) bool { return zone == "us-east-1a" })
			equal(r, "offering", offeringOf(r.launch(ofType("m5.large"), onDemand())), "m5.large us-east-1b on-demand")
			equal(r, "blocked", r.unavailable(), []string{"m5.large us-east-1a on-demand"})
		},
		"a blocked offering says what is short": func(r *rig) {
			for code, want := range map[string]string{
				"InsufficientInstanceCapacity": "the cloud is out of capacity",
				"MaxSpotInstanceCountExceeded": "the account is at its quota (MaxSpotInstanceCountExceeded)",
			} {
				r.clock.Step(supply.BlockTime)
				r.runOut(code, allSpot)
				r.launch(ofType("m5.large"), in(corev1.LabelTopologyZone, "us-east-1b"))
				equal(r, code, r.shortages(), []string{want})
			}
		},
		"without the spot role, all spot is put off": func(r *rig) {
			r.runOut("AuthFailure.ServiceLinkedRoleCreationNotPermitted", allSpot)
			equal(r, "offering", offeringOf(r.launch(ofType("m5.large"))), "m5.large us-east-1a on-demand")
			equal(r, "blocked", len(r.unavailable()), 3*len(r.supply.Listings()))
		},
		"another kind of error blocks nothing": func(r *rig) {
			for _, code := range []string{"InsufficientVolumeCapacity", "InvalidFleetConfiguration"} {
				r.runOut(code, allSpot)
				r.wantRetry(r.tryCreate(r.newClaim()), code)
			}
			equal(r, "blocked", r.unavailable(), nil)
		},
		"a type that policy denies does not keep spot from falling back": func(r *rig) {
			r.fake.Do(func(s *awstest.State) {
				s.Shortage = func(instanceType, _, capacityType string) string {
					switch {
					case instanceType == "c5.large":
						return "UnauthorizedOperation"
					case capacityType == karpv1.CapacityTypeSpot:
						return "InsufficientInstanceCapacity"
					default:
						return ""
					}
				}
			})
			equal(r, "offering",
				offeringOf(r.launch(ofType("c5.large", "m5.large"), in(corev1.LabelTopologyZone, "us-east-1b"))), "m5.large us-east-1b on-demand")
			equal(r, "blocked", r.unavailable(), []string{"c5.large us-east-1b on-demand", "c5.large us-east-1b spot", "m5.large us-east-1b spot"})
			other := r.storedClass()
			other.UID = "another"
			types, err := r.supply.Types(r.ctx, other, nil)
			r.must(err)
			equal(r, "blocked for another class", unavailableAmong(types), []string{"m5.large us-east-1b spot"})
		},
		"a passing error beside a success blocks nothing": func(r *rig) {
			for _, fault := range []string{
				"InternalError", "RequestLimitExceeded", "InvalidParameterValue: Value for parameter iamInstanceProfile.name is invalid.",
			} {
				r.runOut(fault, func(_, zone, _ string) bool { return zone == "us-east-1a" })
				equal(r, fault, offeringOf(r.launch(ofType("m5.large"))), "m5.large us-east-1b spot")
			}
			equal(r, "blocked", r.unavailable(), nil)
		},
		"launches spread over a zone's subnets, and leave a full one": func(r *rig) {
			second := &awstest.Subnet{ID: "subnet-a2", Zone: "us-east-1a", Free: 3990, Tags: awstest.Tags{awstest.DiscoveryTag: awstest.Cluster}}
			r.fake.Do(func(s *awstest.State) { s.Subnets = append(s.Subnets, second) })
			r.must(r.after(supply.BlockTime))
			next := func() *karpv1.NodeClaim {
				return r.newClaim(ofType("m5.large"), in(corev1.LabelTopologyZone, "us-east-1a"))
			}
			subnet := func() string { return r.instanceOf(r.complete(next())).Subnet }
			equal(r, "subnets", []string{subnet(), subnet(), subnet()}, []string{"subnet-a", "subnet-a2", "subnet-a"})
			r.fake.Do(func(*awstest.State) { second.Free = 0 })
			equal(r, "with one full", subnet(), "subnet-a")
			equal(r, "blocked", r.unavailable(), nil)
			r.fake.Do(func(s *awstest.State) { s.Subnets[0].Free = 0 })
			r.wantError(r.tryCreate(next()), provider.ErrNoCapacity)
			equal(r, "blocked with both full", len(r.unavailable()), 2*len(r.supply.Listings()))
		},
		"templates are shared, made again if lost, and deleted when idle": func(r *rig) {
			r.launch(ofType("m5.large"))
			made := len(r.fake.Calls("CreateLaunchTemplate"))
			r.launch(ofType("c5.large"))
			equal(r, "templates made", len(r.fake.Calls("CreateLaunchTemplate")), made)
			nodeGroup := &awstest.Template{Tags: awstest.Tags{"eks:eks-cluster-name": awstest.Cluster}}
			r.fake.Do(func(s *awstest.State) { s.Templates = map[string]*awstest.Template{"eks-group": nodeGroup} })
			r.launch(ofType("m5.large"))
			r.restart()
			for _, want := range []int{2, 2, 1} {
				r.must(r.templates.Sweep(r.ctx))
				r.fake.Do(func(s *awstest.State) { equal(r, "templates left", len(s.Templates), want) })
				r.clock.Step(2 * supply.BlockTime)
			}
		},
		"a class that was just edited is waited for": func(r *rig) {
			r.patchSpec(`subnetSelectorTerms: [{id: subnet-none}]`)
			r.wantRetry(r.tryCreate(r.newClaim()), "not been checked yet")
			r.must(r.reconcile())
			r.wantError(r.tryCreate(r.newClaim()), provider.ErrNodeClassNotReady)
		},
		"nodes take the partitions of a placement group in turn": func(r *rig) {
			r.fake.Do(func(s *awstest.State) {
				s.PlacementGroups = []awstest.PlacementGroup{{ID: "pg-1", Name: "db", Strategy: "partition", Partitions: 2}}
			})
			r.edit(`placementGroupSelector: {name: db}`)
			r.restart()
			var got []string
			for _, claim := range []*karpv1.NodeClaim{r.launch(), r.launch(), r.launch(in(awsv1.LabelPlacementGroupPartition, "1"))} {
				sent := r.instanceOf(claim).Template
				got = append(got, claim.Labels[awsv1.LabelPlacementGroupID]+"/"+claim.Labels[awsv1.LabelPlacementGroupPartition])
				equal(r, "sent", sent.Get("Placement.GroupId")+"/"+sent.Get("Placement.PartitionNumber"), got[len(got)-1])
				equal(r, "drift", r.drift(claim), "")
			}
			equal(r, "places", got, []string{"pg-1/2", "pg-1/1", "pg-1/1"})
		},
	})
}
