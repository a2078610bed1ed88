package snapshot

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-autoscaler/joiner/internal/device"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// deviceModel turns devices into the planner's integers. The allocator runs once for each demand and kind of node. Its answer
// becomes a request for a share of the node's devices, and a selector for the nodes on which a count alone would be wrong.
type deviceModel struct {
	*inventories
	demands []device.Demand
	// demandOf is by class, for the classes that have one.
	demandOf map[int]int
	*device.Resources
	// typeKinds are by NodePool and then parallel to its types. nodeKinds are parallel to the nodes.
	typeKinds [][]int
	nodeKinds []int
}

// addDevices completes the classes that need devices, and gives nodes and types theirs. It follows all other changes to those.
func (b *builder) addDevices() {
	b.rememberDevices()
	m := &deviceModel{demandOf: map[int]int{}}
	extended := m.findDemands(b)
	if len(m.demands) == 0 {
		return
	}
	m.inventories = b.newInventories(extended)
	m.findKinds()
	classesOf := make([][]int, len(m.demands))
	for class, demand := range m.demandOf {
		classesOf[demand] = append(classesOf[demand], class)
	}
	for demand, classes := range classesOf {
		m.addToClasses(demand, classes)
	}
	m.separateFromPlugins()
	supplies := make([]planner.Resources, len(m.Kinds))
	for kind := range supplies {
		supplies[kind] = m.supplyOf(kind)
	}
	m.addToTypes(supplies)
	m.addToNodes(supplies)
	maps.DeleteFunc(m.demandOf, func(_, demand int) bool { return len(m.demands[demand].Claims) == 0 })
	b.out.devices = &launchDevices{m.demandOf, m.Kinds, m.typeKinds}
}

// findDemands returns the requested resources that a DeviceClass backs.
func (m *deviceModel) findDemands(b *builder) []corev1.ResourceName {
	if len(b.DeviceClasses)+len(b.claimNeeds) == 0 {
		return nil
	}
	indexOf, extended := map[string]int{}, map[corev1.ResourceName]bool{}
	for i := range b.out.Classes {
		class := &b.out.Classes[i]
		demand := device.Demand{Claims: b.claimNeeds[i].wanted}
		for _, amount := range class.Requests {
			if isSpecial(amount) && device.ClassFor(amount.Name, b.DeviceClasses) != nil {
				demand.Extended, extended[amount.Name] = append(demand.Extended, amount), true
			}
		}
		if len(demand.Claims)+len(demand.Extended) == 0 {
			continue
		}
		key := demand.Key()
		if _, known := indexOf[key]; !known {
			indexOf[key], m.demands = len(m.demands), append(m.demands, demand)
		}
		m.demandOf[i] = indexOf[key]
	}
	return slices.Sorted(maps.Keys(extended))
}

// findKinds sorts the types and the nodes into kinds, and fits each demand to each kind.
func (m *deviceModel) findKinds() {
	allocator := device.NewAllocator(m.DeviceClasses, m.demands)
	allocatorKey, demandKeys := allocator.Key(), make([]string, len(m.demands))
	for i, demand := range m.demands {
		demandKeys[i] = demand.Key()
	}
	var kinds []device.Kind
	indexOf := map[string]int{}
	kindOf := func(inv device.Inventory) int {
		key := allocator.KindOf(&inv)
		if _, known := indexOf[key]; !known {
			kind := device.Kind{Free: inv.Free()}
			for i, demand := range m.demands {
				kind.Fits = append(kind.Fits, carry(m.earlierCatalogs().fits, m.catalogs.fits, [3]string{allocatorKey, demandKeys[i], key},
					func() device.Fit { return allocator.Fit(demand, &inv) }))
			}
			indexOf[key], kinds = len(kinds), append(kinds, kind)
		}
		return indexOf[key]
	}
	m.typeKinds, m.nodeKinds = make([][]int, len(m.pools)), make([]int, len(m.nodeStates))
	for pool := range m.pools {
		for i := range m.pools[pool].overlaid {
			m.typeKinds[pool] = append(m.typeKinds[pool], kindOf(m.ofType(pool, &m.pools[pool].overlaid[i])))
		}
	}
	for i := range m.nodeKinds {
		m.nodeKinds[i] = kindOf(m.ofNode(i))
	}
	m.Resources = device.NewResources(kinds, len(m.demands))
}

// supplyOf is a kind's devices, also as each extended resource that they may stand for.
func (m *deviceModel) supplyOf(kind int) planner.Resources {
	supply, count := m.Supplies[kind], int64(0)
	for _, free := range m.Kinds[kind].Free {
		count += int64(free)
	}
	for _, name := range m.extended {
		if count > 0 {
			supply = supply.With(name, count)
		}
	}
	return supply
}

func (m *deviceModel) addToTypes(supplies []planner.Resources) {
	for i := range m.out.Pools {
		pool, root := &m.out.Pools[i], m.out.root(i)
		if root == none || len(pool.Types) == 0 {
			continue
		}
		kinds, shown := m.typeKinds[root], m.shown[root]
		// Such nodes have their GPUs only through claims, unless a DeviceClass backs the resource.
		onlyClaims := shown.usesDriver() && !shown.plugin
		var key strings.Builder
		for at, kind := range kinds {
			if len(supplies[kind]) > 0 {
				fmt.Fprintf(&key, "%d %#v\n", at, supplies[kind])
			}
		}
		pool.Types = m.derive(derivation{&pool.Types[0], fmt.Sprintln("devices", onlyClaims) + key.String()}, func() []planner.InstanceType {
			changed := slices.Clone(pool.Types)
			for at, kind := range kinds {
				own := changed[at].Allocatable
				if onlyClaims && len(supplies[kind]) > 0 {
					own = slices.DeleteFunc(slices.Clone(own), isAccelerator)
				}
				changed[at].Allocatable = withDefaults(own, supplies[kind])
			}
			return changed
		})
	}
}

func isAccelerator(amount planner.Amount) bool { return offerings.IsAccelerator(amount.Name) }

// addToNodes gives a node its free devices, and what its pods request, since those have theirs already.
func (m *deviceModel) addToNodes(supplies []planner.Resources) {
	for i, kind := range m.nodeKinds {
		n, free := &m.nodeStates[i], supplies[kind]
		var used planner.Resources
		for _, bound := range n.pods {
			demand, has := m.demandOf[bound.Class]
			if !has || m.isComingRoom(bound.Pod, n) {
				continue
			}
			own := m.Requests[demand].Plus(m.demands[demand].Extended, 1)
			used = used.Plus(own, 1)
			if !m.served[types.NamespacedName{Namespace: bound.Pod.Namespace, Name: bound.Pod.Name}] {
				// Its claim is not in the input, so its devices only seem to be free.
				free = free.Plus(own, -1)
			}
		}
		node := &m.out.Nodes[i]
		for _, amount := range free.Plus(used, 1) {
			if node.Allocatable.Get(amount.Name) == 0 {
				node.Allocatable = node.Allocatable.With(amount.Name, max(amount.Value, used.Get(amount.Name)))
			}
		}
	}
}

// DriversOf returns the DRA drivers whose devices a launch's pods claim, whichever of its types it gets.
func (s *Snapshot) DriversOf(launch *planner.Launch) []string {
	d := s.devices
	if d == nil {
		return nil
	}
	root, counts := s.root(launch.Pool), map[string]int{}
	names := launch.InstanceTypes()
	for _, name := range names {
		at := slices.IndexFunc(s.Pools[root].Types, func(t planner.InstanceType) bool { return t.Name == name })
		drivers := map[string]int64{}
		for _, pods := range launch.Pods {
			if demand, claims := d.claimed[pods.Class]; claims {
				maps.Copy(drivers, d.kinds[d.typeKinds[root][at]].Fits[demand].Shares)
			}
		}
		for driver := range drivers {
			counts[driver]++
		}
	}
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count < len(names) })
	return slices.Sorted(maps.Keys(counts))
}

// launchDevices is what DriversOf needs of a deviceModel. claimed has only the classes with resource claims.
type launchDevices struct {
	claimed   map[int]int
	kinds     []device.Kind
	typeKinds [][]int
}
