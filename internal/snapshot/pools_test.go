package snapshot

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

func typeNamed(pool planner.Pool, name string) planner.InstanceType {
	return pool.Types[slices.IndexFunc(pool.Types, func(t planner.InstanceType) bool { return t.Name == name })]
}

func TestClosedPools(t *testing.T) {
	notReady := general().withStatus("conditions: [{type: Ready, status: 'False', message: NodeClassReady=False, observedGeneration: 1}]")
	tests := map[string]struct {
		pool    object
		options Options
		want    string
	}{
		"sound":            {pool: general()},
		"being deleted":    {pool: general().deleted(), want: "being deleted"},
		"invalid":          {pool: nodePool("general", "requirements: [{key: kubernetes.io/hostname, operator: Exists}]"), want: "requirements[0]"},
		"not Ready":        {pool: notReady.withMeta("generation: 1"), want: "NodeClassReady=False"},
		"edited since":     {pool: notReady.withMeta("generation: 2")},
		"another provider": {pool: general(), options: Options{Offerings: map[string]PoolOfferings{}}, want: "SimNodeClass"},
		"a problem":        {pool: general(), options: Options{Offerings: map[string]PoolOfferings{"general": {Problem: "no subnets"}}}, want: "no subnets"},
		"static":           {pool: general().withSpec("replicas: 1"), want: "static"},
		"gated off":        {pool: general().withSpec("replicas: 1"), options: Options{Gates: Gates{NoStaticPools: true}}, want: "StaticCapacity"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) { expectReason(t, build(t, tc.options, tc.pool).Pools[0].Closed, tc.want) })
	}
}

func TestPoolLabels(t *testing.T) {
	pool := build(t, Options{}, object{kind: "NodePool", name: "general", spec: `template: {
		metadata: {labels: {team: red, beta.kubernetes.io/arch: arm64, topology.kubernetes.io/region: north}},
		spec: {` + classRef + `, requirements: [{key: tier, operator: Exists}, {key: team, operator: Exists},
			{key: example.com/rack, operator: Exists}, {key: kubernetes.io/os, operator: Exists}]}}`}).Pools[0]
	expect(t, "labels", pool.Labels, map[string]string{
		"team": "red", corev1.LabelTopologyRegion: "north", "karpenter.sh/nodepool": "general", "joiner.dev/simnodeclass": "default",
		"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true",
	})
	expect(t, "a label that the provider sets selects instance types", pool.Requirements[4:].String(), "kubernetes.io/arch=arm64")
	expect(t, "custom keys", pool.CustomKeys, []string{"tier"})
}

func TestHeadroom(t *testing.T) {
	s := build(t, Options{}, general().withSpec("limits: {cpu: 10, memory: 100Gi, nodes: 5, example.com/x: 1}"),
		node("n1"), claim("n1"), launchedClaim("booting", ""), node("leaving"), claim("leaving").deleted(),
		unlaunchedClaim("open", "{key: "+typeKey+", operator: In, values: [small, large, gpu]}"),
	)
	expect(t, "headroom", s.Pools[0].Headroom, amounts("cpu=-2", "memory=20Gi", "nodes=2", "example.com/x=1"))
}

func TestHeadroomIsKeptForUndoingAMove(t *testing.T) {
	old := func(name string) object {
		return claim(name).withMeta(`annotations: {joiner.dev/move: '{"id": "m"}'}`)
	}
	replacement := func(name string) object {
		return claim(name).withMeta("annotations: {joiner.dev/replacement-for: m}")
	}
	tests := map[string]struct {
		claims []object
		want   string
	}{
		"nodes that may stay":       {[]object{old("a"), old("b")}, "nodes=3"},
		"more go than come":         {[]object{old("a"), old("b"), replacement("r")}, "nodes=3"},
		"more come than go":         {[]object{old("a"), replacement("r"), replacement("s")}, "nodes=3"},
		"a deleted one cannot stay": {[]object{old("a").deleted(), old("b"), replacement("r")}, "nodes=4"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			s := build(t, Options{}, append(tc.claims, general().withSpec("limits: {nodes: 5}"))...)
			expect(t, "headroom", s.Pools[0].Headroom, amounts(tc.want))
		})
	}
}

func TestFloors(t *testing.T) {
	minimum := object{kind: "NodePoolPolicy", name: "general", spec: "minimum: {nodes: 3, cpu: 1}, consolidation: {minSavings: 20%}"}
	static := general().withSpec("replicas: 4")
	tests := map[string]struct {
		objects []object
		options Options
		want    planner.Resources
	}{
		"a minimum":                       {[]object{general(), minimum}, Options{}, amounts("nodes=3", "cpu=1")},
		"a broken pool keeps what it has": {[]object{general(), minimum}, Options{Offerings: map[string]PoolOfferings{}}, amounts("nodes=1", "cpu=1")},
		"replicas, standalone":            {[]object{static, minimum}, Options{}.Standalone(), amounts("nodes=4")},
		"replicas, live":                  {[]object{static, minimum}, Options{}, nil},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			pool := build(t, tc.options, append(tc.objects, node("n1"))...).Pools[0]
			expect(t, "minimum", pool.Minimum, tc.want)
			expect(t, "minSavings", pool.MinSavings, 0.2)
		})
	}
}

func TestOverlaysReachTypesAndNodePrices(t *testing.T) {
	objects := []object{
		general(), nodePool("other", ""), nodePool("third", ""), node("n1"),
		{kind: "NodeOverlay", name: "discount", spec: "requirements: [{key: karpenter.sh/nodepool, operator: In, values: [general]}], priceAdjustment: '-50%'"},
		{kind: "NodeOverlay", name: "broken", spec: "capacity: {cpu: 1}"},
	}
	s := build(t, Options{}, objects...)
	expect(t, "offerings", typeNamed(s.Pools[0], "small").Offerings,
		[]planner.Offering{{Zone: "a", CapacityType: "on-demand", Price: 0.5}, {Zone: "b", CapacityType: "on-demand", Price: 1}})
	expect(t, "another pool's price", typeNamed(s.Pools[1], "small").Offerings[0].Price, 1)
	expect(t, "untouched pools share their types", &s.Pools[1].Types[0] == &s.Pools[2].Types[0], true)
	expect(t, "node price", s.Nodes[0].Price, 0.5)
	price, capacity := s.Overlaid(0, "small")
	expect(t, "overlaid", []bool{price, capacity}, []bool{true, false})
	expectReason(t, strings.Join(s.Warnings, ""), "NodeOverlay broken is ignored: spec.capacity: cpu")
	expect(t, "node price with the gate off", build(t, Options{Gates: Gates{NoOverlays: true}}, objects...).Nodes[0].Price, 1)
}

func TestSizerAgreesWithThePlainConversion(t *testing.T) {
	sizes := newSizer(0)
	lists := [][]string{nil, {"cpu=1", "pods=2"}, {"cpu=3", "pods=4"}, {"cpu=5", "x/y=6"}, {"cpu=7", "x/y=1e30"}, {"cpu=8"}, {"cpu=1500u"}}
	var got, want []planner.Resources
	for _, list := range lists {
		got, want = append(got, sizes.convert(quantities(list...))), append(want, amounts(list...))
	}
	expect(t, "sizes", got, want)
}

func TestReservations(t *testing.T) {
	types := testTypes()[:1]
	types[0].Offerings = []joinerv1.Offering{{Zone: "a", CapacityType: "reserved", Reservation: &joinerv1.Reservation{ID: "r", Available: 2}}}
	left := func(gates Gates, claims ...object) (slots []int) {
		s := build(t, Options{Gates: gates, Offerings: map[string]PoolOfferings{"general": {Types: types}}}, append(claims, general())...)
		for _, offering := range s.Pools[0].Types[0].Offerings {
			slots = append(slots, offering.Available)
		}
		return slots
	}
	expect(t, "untouched", left(Gates{}), []int{2})
	expect(t, "one claim yet to launch", left(Gates{}, unlaunchedClaim("a", "")), []int{1})
	expect(t, "all spoken for", left(Gates{}, unlaunchedClaim("a", ""), unlaunchedClaim("b", "")), nil)
	expect(t, "gated off", left(Gates{NoReservedCapacity: true}), nil)
}

func measuredNode(name, size string) object {
	return node(name).withStatus("capacity: {" + size + "}, allocatable: {" + size + "}")
}

func stamped(claim object, fingerprint string) object {
	return claim.withMeta("annotations: {joiner.dev/nodeclass-fingerprint: " + fingerprint + "}")
}

func TestAllocatableIsLearned(t *testing.T) {
	tight := measuredNode("n1", "memory: 7Gi")
	tests := map[string]struct {
		objects []object
		want    string
	}{
		"from a node alone":                  {[]object{tight}, "7Gi"},
		"from one of the current class":      {[]object{tight, stamped(claim("n1"), "v1")}, "7Gi"},
		"from an adopted one":                {[]object{tight, claim("n1")}, "7Gi"},
		"the least of several":               {[]object{tight, measuredNode("n2", "memory: 6Gi"), measuredNode("n3", "cpu: 2")}, "6Gi"},
		"upwards too":                        {[]object{measuredNode("n1", "memory: 9Gi")}, "9Gi"},
		"not from an earlier class":          {[]object{tight, stamped(claim("n1"), "v0")}, "8Gi"},
		"not from an adopted, drifted one":   {[]object{tight, driftedClaim("n1")}, "8Gi"},
		"not from one that is still booting": {[]object{joiningNode("n1", "").withStatus("allocatable: {memory: 7Gi}"), launchedClaim("n1", "")}, "8Gi"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			otherClass := object{kind: "NodePool", name: "other", spec: "template: {spec: {nodeClassRef: {group: joiner.dev, kind: SimNodeClass, name: other}}}"}
			s := build(t, Options{}, append(tc.objects, general(), otherClass, nodePool("sibling", ""))...)
			for pool, memory := range []string{tc.want, "8Gi", tc.want} {
				expect(t, s.Pools[pool].Name, typeNamed(s.Pools[pool], "small").Allocatable, amounts("cpu=2", "pods=110", "memory="+memory))
			}
		})
	}
}

func TestDevicesAreLearnedWithCare(t *testing.T) {
	catalog := amounts("cpu=2", "nvidia.com/gpu=8")
	tests := map[string]struct{ capacity, allocatable, want planner.Resources }{
		"time slicing multiplies them":  {amounts("nvidia.com/gpu=32"), amounts("nvidia.com/gpu=32"), amounts("cpu=2", "nvidia.com/gpu=32")},
		"an unhealthy one is still one": {amounts("nvidia.com/gpu=8"), amounts("nvidia.com/gpu=7"), catalog},
		"one node's dongle is its own":  {amounts("example.com/dongle=1"), amounts("example.com/dongle=1"), catalog},
		"huge pages come with a class":  {amounts("hugepages-2Mi=1Gi"), amounts("hugepages-2Mi=1Gi"), catalog.With("hugepages-2Mi", 1<<30)},
	}
	for name, tc := range tests {
		_, got := measurement{capacity: tc.capacity, allocatable: tc.allocatable}.correct(catalog, catalog)
		expect(t, name, got, tc.want)
	}
}

func TestMeasurementsOutliveTheNodeButNotTheClass(t *testing.T) {
	limit := object{kind: "CSINode", name: "n1", spec: "drivers: [{name: disk, allocatable: {count: 25}}, {name: files}]"}
	learned := amounts("cpu=2", "pods=110", "memory=7Gi").With(planner.VolumeResource("disk"), 25)
	first := build(t, Options{}, general(), measuredNode("n1", "memory: 7Gi"), stamped(claim("n1"), "v1"), limit)
	expect(t, "the node's own limit", first.Nodes[0].Allocatable.Get(planner.VolumeResource("disk")), 25)

	next := func(earlier *Snapshot, offerings PoolOfferings, objects ...object) *Snapshot {
		offerings.Types = testTypes()
		return build(t, Options{Measured: earlier.Measured, Offerings: map[string]PoolOfferings{"general": offerings}}, append(objects, general())...)
	}
	outage := next(first, PoolOfferings{Problem: "the cloud does not answer"})
	later := next(outage, PoolOfferings{ClassFingerprint: "v1"}, stamped(launchedClaim("n2", ""), "v1"))
	expect(t, "the type", typeNamed(later.Pools[0], "small").Allocatable, learned)
	expect(t, "a booting node", later.Nodes[0].Allocatable, learned)

	changed := next(later, PoolOfferings{ClassFingerprint: "v2"})
	expect(t, "after a change", typeNamed(changed.Pools[0], "small").Allocatable, amounts("cpu=2", "pods=110", "memory=8Gi"))
	expect(t, "classes still remembered", len(changed.Measured.classes), 0)
}
