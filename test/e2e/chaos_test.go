package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-autoscaler/joiner/api/crds"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim/kubelet"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
)

var (
	soak     = flag.Bool("soak", false, "run TestSoak")
	soakSeed = flag.Uint64("soak.seed", 0, "run this one seed, in the place of new ones")
)

const (
	shortSeed, shortKills = 1, 10
	soakSeeds, soakKills  = 5, 40
	// milestoneWait is how long the script's milestone is waited for. Any other will then do, for as long again.
	milestoneWait   = 4 * time.Second
	longestSettling = 10 * time.Minute
	// quietTime without a launch shows that a pool is backing off.
	quietTime = 15 * time.Second
)

func TestChaos(t *testing.T) {
	runChaos(t, raceBinary(t), shortSeed, shortKills, "go test ./test/e2e -run 'TestChaos$'")
}

func TestSoak(t *testing.T) {
	if !*soak {
		t.Skip("make soak runs it")
	}
	seeds := []uint64{*soakSeed}
	if *soakSeed == 0 {
		seeds = nil
		for range soakSeeds {
			seeds = append(seeds, 1+rand.Uint64N(1e9)) //nolint:gosec // It is no secret.
		}
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runChaos(t, joinerBinary(), seed, soakKills, fmt.Sprint("make soak SEED=", seed)) })
	}
}

// chaos is a cluster whose controller is killed again and again.
type chaos struct {
	*world
	checker  *checker
	journal  *journal
	replicas []*replica
	// milestones are dropped unless a kill waits for one, and steps counts them all.
	milestones   chan milestone
	steps        atomic.Int64
	serviceFault atomic.Value
	// endAdmissionFault is nil while admission works.
	endAdmissionFault func()

	general, static, edge   *karpv1.NodePool
	web, batch, lone, index *appsv1.Deployment
	// proxy runs on the pool edge, and waiting on the failing pool.
	proxy, waiting *appsv1.Deployment
	// image is the last good one.
	image string
}

func runChaos(t *testing.T, program string, seed uint64, kills int, repeat string) {
	t.Helper()
	c := &chaos{
		world: newEmptyWorld(t, sandbox.Options{CRDs: crds.All()}), checker: newChecker(), milestones: make(chan milestone), image: "v1",
		journal: &journal{states: map[types.UID]string{}, counts: map[string]int{}},
	}
	c.program = program
	t.Cleanup(func() { c.report(seed, repeat) })
	c.background("the checker", c.follow)
	c.background("the simulated kubelet", func(ctx context.Context) error { return kubelet.Run(ctx, c.Config) })
	c.create(simClass("default"))
	hooks := c.serveHooks()
	c.startReplicas()
	c.await("the extension is discovered", func() error {
		return expect(c.refresh(hooks) && hooks.Status.Conditions.IsTrue(joinerv1.ConditionDiscovered), "it is not")
	})
	c.populate()
	c.checker.beginPeriod(c.demand())
	// With no good revision yet, a pool launches any image that it is given.
	for _, pool := range c.workingPools() {
		state := &joinerv1.NodePoolRollout{ObjectMeta: metav1.ObjectMeta{Name: pool.Name}}
		c.await("the first image is good", func() error {
			return expect(c.refresh(state) && state.Status.CurrentRevision == 1, "%s", stateOf(state))
		})
	}

	for number, r := range drawScript(seed, kills) {
		c.runRound(r, number)
	}

	c.journal.note("the faults end")
	// A pod that comes and goes while this one's watch is down halts its ReplicaSet for at least five minutes.
	c.Kill(sandbox.ControllerManager)
	c.must(c.Resume(c.ctx, sandbox.ControllerManager))
	c.setServiceFault(round{serviceFault: noServiceFault})
	c.setAdmission(admitsAll)
	c.useImage(c.image, "")
	c.scale(c.index, min(*c.index.Spec.Replicas, chaosTeamNodes))
	c.checker.beginPeriod(c.demand())
	c.await("the failing pool backs off", func() error {
		return expect(c.checker.sinceLaunch(failing) >= quietTime, "it keeps launching")
	})
	c.settle("the cluster has settled", c.checkSettled)
	c.await("the oversized pod is told why", func() error {
		return expect(slices.ContainsFunc(c.events("FailedScheduling"), func(event corev1.Event) bool {
			return event.InvolvedObject.Name == oversized && strings.Contains(event.Message, "No node can be launched")
		}), "it is not")
	})

	c.journal.note("the workloads end")
	for _, workload := range []*appsv1.Deployment{c.web, c.batch, c.lone, c.index, c.proxy, c.waiting} {
		c.scale(workload, 0)
	}
	c.update(c.static, func() { c.static.Spec.Replicas = new(int64(0)) })
	c.settle("no instance is left", func() error {
		left := len(c.claims()) + len(c.nodes()) + len(c.instances())
		return expect(left == 0, "there are %d NodeClaims, Nodes and instances", left)
	})
	c.await("the checker has seen every NodeClaim go", func() error { return expect(c.checker.allClaimsGone(), "it has not") })
	c.expectNoCrash()
}

// follow shows the checker every write.
func (c *chaos) follow(ctx context.Context) error {
	keys := []string{"pods", "minions", "karpenter.sh/nodeclaims", "joiner.dev/siminstances", "joiner.dev/nodepoolrollouts"}
	return c.Follow(ctx, keys, func(change sandbox.Change) {
		at, violations := c.checker.see(change)
		// Each new leader tries the failing pool first, which would attract most of the kills.
		if at != "" && !isOfFailingPool(change.Object) {
			select {
			case c.milestones <- at:
			default:
			}
			c.steps.Add(1)
			c.journal.count(string(at))
		}
		c.journal.record(change)
		for _, violation := range violations {
			c.journal.note("VIOLATION %s", violation)
			c.t.Error(violation)
		}
	})
}

func isOfFailingPool(object client.Object) bool {
	instance, isInstance := object.(*joinerv1.SimInstance)
	return isInstance && instance.Spec.NodeClass == failing || object.GetLabels()[karpv1.LabelNodePool] == failing
}

func (c *chaos) runRound(r round, number int) {
	c.journal.note("round %d: %s; %s; %s", number, r.clusterChange, r.admission, r.serviceFault)
	c.setServiceFault(r)
	c.setAdmission(r.admission)
	c.applyChange(r, number)
	c.checker.beginPeriod(c.demand())
	if r.outage != noOutage {
		c.causeOutage(r)
	}
	leader := c.awaitLeader()
	holder := *c.lease().Spec.HolderIdentity
	time.Sleep(r.delay)
	at := c.awaitMilestone(r.milestone)
	wasAlive := leader.Running()
	leader.killAndRestart()
	c.journal.note("KILLED %s at: %s", leader.Name, at)
	c.freeLease(holder)
	if !wasAlive {
		// It lost its Lease first, so the next leader is killed instead.
		c.runRound(round{serviceFault: r.serviceFault, admission: r.admission, size: r.size, milestone: r.milestone}, number)
		return
	}
	c.journal.count("kills")
	if at != "" {
		c.journal.count("kills at a write")
	}
}

// awaitMilestone returns the milestone that came, if any did.
func (c *chaos) awaitMilestone(wanted milestone) milestone {
	exactUntil, giveUp := time.Now().Add(milestoneWait), time.After(2*milestoneWait)
	for {
		select {
		case at := <-c.milestones:
			if at == wanted || time.Now().After(exactUntil) {
				return at
			}
		case <-giveUp:
			return ""
		}
	}
}

// await is eventually, with the replicas kept running.
func (c *chaos) await(what string, check func() error) {
	c.t.Helper()
	c.eventually(what, func() error {
		c.restartExited()
		return check()
	})
}

// settle is await for what takes many steps. Each step restarts its timeout, up to longestSettling.
func (c *chaos) settle(what string, check func() error) {
	c.t.Helper()
	for end := time.Now().Add(longestSettling); check() != nil; {
		if time.Now().After(end) {
			c.t.Fatalf("the cluster keeps changing, and still it is not so that %s: %v", what, check())
		}
		before := c.steps.Load()
		c.await(what, func() error {
			if c.steps.Load() > before {
				return nil
			}
			return check()
		})
	}
}

// report says what the run did. After a failure it keeps the journal and the controllers' logs.
func (c *chaos) report(seed uint64, repeat string) {
	text, counts := c.journal.summary()
	c.t.Logf("seed %d: %s", seed, counts)
	if !c.t.Failed() {
		return
	}
	dir, err := os.MkdirTemp("", "joiner-chaos-") // It must outlast the test.
	c.must(err)
	c.must(os.WriteFile(filepath.Join(dir, "journal.log"), []byte(text), 0o600))
	for _, r := range c.replicas {
		c.must(os.WriteFile(filepath.Join(dir, r.Name+".log"), []byte(r.Log()), 0o600))
	}
	c.t.Logf("SEED %d FAILED. The journal and logs are in %s. To repeat its script: %s", seed, dir, repeat)
}
