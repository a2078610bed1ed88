// Package snapshot translates Kubernetes objects into the planner's input.
package snapshot

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/commitment"
	"github.com/joiner-autoscaler/joiner/internal/disruption/surge"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// builder holds the work of one Build.
type builder struct {
	*Objects
	Options
	out *Snapshot

	report      Report
	pdbs        *kube.PDBs
	commitments commitment.Set
	pools       []pool
	poolNamed   map[string]int
	nodeStates  []nodeState
	// nodeNamed finds a node by its Node's name, and claimNamed by its NodeClaim's.
	nodeNamed, claimNamed map[string]int
	measured              measurements
	// reservedSlots counts, by reservation, the NodeClaims that will take a slot once they launch.
	reservedSlots map[string]int
	// declared are the DaemonSets' selectors as written, by class.
	declared map[int]planner.Selector
	// claimNeeds are by class, for those that want devices.
	claimNeeds map[int]claimNeeds
	catalogs   catalogCache
	// featureNeeds are by class, for those whose node must declare some feature.
	featureNeeds map[int][]string
	// consumers are the unbound pods of the ProvisioningRequests that have not ended.
	consumers map[*corev1.Pod]consumer

	// warning guards the warnings, as pools and pods are read side by side.
	warning sync.Mutex

	surgeWorkloads func() *surge.Workloads
}

// Build translates a cluster. It never fails as a whole: a faulty pod is Refused, a faulty
// pool is Closed, and any other faulty object draws a warning. The result depends neither on
// the order of the objects nor on the number of cores, and shares memory with the objects.
func Build(objects *Objects, options Options) *Snapshot {
	b := &builder{Objects: objects, Options: options, out: &Snapshot{}, catalogs: newCatalogCache()}
	b.pdbs = kube.NewPDBs(objects.Budgets).Except(b.brokenByNode())
	b.surgeWorkloads = sync.OnceValue(func() *surge.Workloads { return surge.NewWorkloads(b.Deployments, b.ReplicaSets, b.VolumeClaims) })
	b.out.RelaxMinValues, b.out.SpotToSpot = options.RelaxMinValues, options.Gates.SpotToSpot
	b.readReport()
	b.gatherPools()
	b.gatherZones()
	b.gatherNodes()
	b.gatherCommitments()
	b.gatherTeams()
	if b.PlanStaticPools && b.Disrupt && !b.Gates.NoStaticPools {
		b.scaleDown()
	}

	var describing sync.WaitGroup
	describing.Go(func() {
		b.measure()
		b.guessLaunches()
		b.convertTypes()
		b.describeNodes()
		b.describePace()
		b.describePools()
	})
	entries := b.classify()
	describing.Wait()

	b.assignBookedRoom()
	b.assignPods(entries)
	b.reserveLaunches()
	if options.FindFullNodes {
		b.findFullNodes()
	}
	if options.Disrupt {
		unready := b.unreadyBlockers()
		inParallel(len(b.nodeStates), 32, func(from, to int) {
			for i := from; i < to; i++ {
				b.setEligibility(i, unready[i])
			}
		})
	}
	b.keepCatalogs()
	slices.Sort(b.out.Warnings)
	return b.out
}

func (b *builder) gatherZones() {
	impaired := b.report.ShiftedZones
	for i := range b.pools {
		impaired = impaired.With(b.pools[i].offerings.ImpairedZones)
	}
	b.out.Impaired = impaired.With(kube.UnreachableZones(b.Nodes))
	b.out.ImpairedZones = b.out.Impaired.Names()
}

func (b *builder) warn(format string, args ...any) {
	b.warning.Lock()
	defer b.warning.Unlock()
	b.out.Warnings = append(b.out.Warnings, fmt.Sprintf(format, args...))
}

// inParallel splits the range 0 to n among the cores, in parts of at least the given size.
func inParallel(n, size int, do func(from, to int)) {
	parts := max(min(n/size, runtime.GOMAXPROCS(0)), 1)
	var others sync.WaitGroup
	for part := 1; part < parts; part++ {
		others.Go(func() { do(part*n/parts, (part+1)*n/parts) })
	}
	do(0, n/parts)
	others.Wait()
}
