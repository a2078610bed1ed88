package aws

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
)

func (r *rig) instanceType(name string) joinerv1.InstanceType {
	r.Helper()
	types, err := r.InstanceTypes(r.ctx, testPool())
	r.must(err)
	return types[slices.IndexFunc(types, func(it joinerv1.InstanceType) bool { return it.Name == name })]
}

// prices returns a type's on-demand and spot price in its first zone.
func (r *rig) prices(name string) []float64 {
	offerings := r.instanceType(name).Offerings
	return []float64{offerings[0].Price, offerings[1].Price}
}

// reserve adds a reservation of m5.xlarge in us-east-1b, and has the NodeClass select it.
func (r *rig) reserve(reservation *awstest.Reservation) {
	r.Helper()
	reservation.ID, reservation.Type, reservation.Zone, reservation.Tags = "cr-1", "m5.xlarge", "us-east-1b", awstest.Tags{"use": "nodes"}
	r.fake.Do(func(s *awstest.State) { s.Reservations = append(s.Reservations, reservation) })
	r.edit(`capacityReservationSelectorTerms: [{tags: {use: nodes}, ownerID: "123456789012"}, {id: cr-gone}]`)
}

func TestSupply(t *testing.T) {
	const reserved, spot = "m5.xlarge us-east-1b reserved", "m6g.large us-east-1a spot"
	runAll(t, map[string]func(*rig){
		"prices are built in until live ones come, and then outlast a failure": func(r *rig) {
			fail := func(fault *awstest.Fault) {
				r.fake.Fail("GetProducts", fault)
				r.fake.Fail("DescribeSpotPriceHistory", fault)
			}
			fail(awstest.Denied())
			r.restart()
			equal(r, "built in", r.prices("m5.large"), []float64{0.096, 0.03168})
			fail(nil)
			r.must(r.supply.Refresh(r.ctx))
			equal(r, "live", r.prices("m5.large"), []float64{0.1, 0.025})
			equal(r, "metal", r.prices("m5.metal"), []float64{5, 1.25})
			fail(awstest.Throttled())
			r.fake.Fail("DescribeInstanceTypes", awstest.Throttled())
			r.must(r.supply.Refresh(r.ctx))
			r.clock.Step(12 * time.Hour)
			r.wantRetry(r.supply.Refresh(r.ctx), "spot prices")
			equal(r, "kept", r.prices("m5.large"), []float64{0.1, 0.025})
		},
		"settings reach the formulas, and an isolated VPC asks for no price list": func(r *rig) {
			asked := len(r.fake.Calls("GetProducts"))
			r.restart("--isolated-vpc", "--reserved-enis=1", "--vm-memory-overhead-percent=0.5")
			capacity := r.instanceType("m5.large").Capacity
			equal(r, "capacity", []string{capacity.Pods().String(), capacity.Memory().String()}, []string{"20", "4Gi"})
			equal(r, "calls", len(r.fake.Calls("GetProducts")), asked)
		},
		"start-up names what is wrong": func(r *rig) {
			for flag, want := range map[string]string{
				"--cluster-name=":                  "--cluster-name must be",
				"--cluster-name=typo":              `endpoint of the cluster "typo"`,
				"--cluster-endpoint=api.example":   "--cluster-endpoint must be a URL",
				"--cluster-ca-bundle=-----BEGIN":   "base64",
				"--vm-memory-overhead-percent=7.5": "as 0.075 for 7.5%",
				"--ami-refresh-interval=10s":       "at least 1m",
			} {
				if _, err := r.newProvider(flag); err == nil || !strings.Contains(err.Error(), want) {
					r.Errorf("%s gave %v, want %q", flag, err, want)
				}
			}
			r.fake.Fail("DescribeInstanceTypeOfferings", awstest.Denied())
			_, err := r.newProvider()
			r.wantRetry(err, "fetching instance types")
		},
		"a reservation is used first and counted, from the first launch after a restart": func(r *rig) {
			r.reserve(&awstest.Reservation{Available: 2})
			r.restart()
			first := r.launch()
			equal(r, "reservation", first.Labels[awsv1.LabelReservationID], "cr-1")
			equal(r, "offering", []string{offeringOf(first), offeringOf(r.launch()), offeringOf(r.launch())}, []string{reserved, reserved, spot})
			equal(r, "calls", len(r.tokens(first)), 3)
		},
		"a reservation that others have filled is passed over": func(r *rig) {
			reservation := &awstest.Reservation{Available: 2, Interruptible: true}
			r.reserve(reservation)
			equal(r, "first", offeringOf(r.launch()), reserved)
			r.fake.Do(func(*awstest.State) { reservation.Available = 0 })
			equal(r, "second", offeringOf(r.launch()), spot)
			equal(r, "blocked", r.unavailable(), []string{reserved})
		},
		"so is one that EC2 has made unavailable": func(r *rig) {
			r.reserve(&awstest.Reservation{Available: 2, Unavailable: true})
			equal(r, "offering", offeringOf(r.launch()), spot)
			equal(r, "blocked", r.unavailable(), []string{reserved})
		},
		"an open reservation takes on-demand instances until a NodeClass selects it": func(r *rig) {
			reservation := &awstest.Reservation{Available: 2, Open: true}
			launch := func() (left int) {
				claim := r.launch(onDemand(), ofType("m5.xlarge"), in(corev1.LabelTopologyZone, "us-east-1b"))
				r.fake.Do(func(*awstest.State) { left = reservation.Available })
				equal(r, "drift", r.drift(claim), "")
				return left
			}
			r.reserve(reservation)
			equal(r, "room while it is selected", launch(), 2)
			r.edit(`capacityReservationSelectorTerms: null`)
			equal(r, "room when it is not", launch(), 1)
		},
		"network bandwidth is the instance's, or else its cards' baseline": func(r *rig) {
			for performance, want := range map[string]string{
				"200 Gigabit": "200000", "4x 100 Gigabit": "400000", "3.12 Gigabit": "3120", "Up to 900 Gigabit": "800000", "High": "800000",
			} {
				r.fake.Do(func(s *awstest.State) {
					fourCards := &s.Types[len(s.Types)-1]
					fourCards.CardGbps, fourCards.NetworkPerformance = 200, performance
				})
				r.restart()
				equal(r, performance, r.launch(ofType("p4d.24xlarge")).Labels[awsv1.LabelNetworkBandwidth], want)
			}
		},
		"with the gate off, reservations are left to EC2": func(r *rig) {
			r.supply.NoReservations = true
			r.reserve(&awstest.Reservation{Available: 2})
			claim := r.launch()
			equal(r, "offering", offeringOf(claim), spot)
			equal(r, "preference", r.instanceOf(claim).Template.Get("CapacityReservationSpecification.CapacityReservationPreference"), "")
		},
		"a node outlives its reservation as on-demand": func(r *rig) {
			r.reserve(&awstest.Reservation{Available: 1})
			claim := r.launch()
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-1", Labels: claim.Labels}}
			r.must(r.box.Client.Create(r.ctx, node))
			claim.Status.NodeName = node.Name
			r.must(r.box.Client.Status().Update(r.ctx, claim))
			r.must(r.relabel(r.ctx))
			equal(r, "before", offeringOf(r.fresh(claim)), reserved)
			equal(r, "drift before", r.drift(claim), "")

			r.fake.Do(func(s *awstest.State) { s.Reservations, s.Instances[0].Reservation = nil, "" })
			r.must(r.reconcile())
			equal(r, "drift", r.drift(claim), "")
			r.must(r.relabel(r.ctx))
			relabelled := &corev1.Node{}
			r.must(r.box.Client.Get(r.ctx, client.ObjectKeyFromObject(node), relabelled))
			for _, labels := range []map[string]string{relabelled.Labels, r.fresh(claim).Labels} {
				equal(r, "after", labels[karpv1.LabelCapacityType]+labels[awsv1.LabelReservationID]+labels[awsv1.LabelReservationType], "on-demand")
			}
		},
		"a capacity block is left before EC2 takes it back": func(r *rig) {
			r.reserve(&awstest.Reservation{Available: 2, Block: true, Ends: r.clock.Now().Add(time.Hour)})
			claim := r.launch()
			equal(r, "type", claim.Labels[awsv1.LabelReservationType], "capacity-block")
			r.must(r.after(19 * time.Minute))
			equal(r, "notices early", r.poll(), nil)
			r.must(r.after(2 * time.Minute))
			equal(r, "notices", r.poll(), []string{"capacity_block_expiring " + claim.Status.ProviderID})
			equal(r, "next", offeringOf(r.launch()), spot)
		},
	})
}
