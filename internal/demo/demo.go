// Package demo shows the controller at work on a local cluster with simulated instances.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/joiner-autoscaler/joiner/api/crds"
	"github.com/joiner-autoscaler/joiner/internal/cli/top"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim/kubelet"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
)

const (
	pollPeriod = 500 * time.Millisecond
	// stableTime is how long nothing must change for a step to be done.
	stableTime = 3 * time.Second
	// patience replaces it while the step has not had its usual effect, which the user's own changes can prevent.
	patience = time.Minute
	// stepTimeout is meant for a computer that is badly overloaded.
	stepTimeout = 10 * time.Minute
)

// Options configure the demo.
type Options struct {
	// Joiner is the path of the program whose "run" command is shown.
	Joiner string
	// Stay keeps the cluster and its workload up after the tour, until the user leaves.
	Stay bool
	// SkipTour only starts the workload, and implies Stay.
	SkipTour bool
	// RealNodes gives each instance a real kubelet and containerd, which loads the archives in Images.
	RealNodes bool
	Images    []string
	Catalogs  top.Catalogs
	// Out gets the view of the cluster, and Messages the rest.
	Out, Messages io.Writer
}

type demo struct {
	Options
	box        *sandbox.Sandbox
	controller *sandbox.Process
	presenter  presenter
	// cloudFailure gets the error of the loop that boots and ends real nodes.
	cloudFailure chan error
	// last is the state that was last seen.
	last state
}

// Run gives the tour, and leaves nothing behind. Ending the context is a way to leave, not an error.
func Run(ctx context.Context, options Options) error {
	options.Stay = options.Stay || options.SkipTour
	d := &demo{Options: options, cloudFailure: make(chan error, 1)}
	fmt.Fprintln(d.Messages, "Starting a Kubernetes control plane on this computer.")
	var err error
	cluster := sandbox.Options{CRDs: crds.All(), Progress: d.Messages}
	if d.RealNodes {
		cluster.RealNodes = &sandbox.RealNodes{Images: d.Images}
	}
	if d.box, err = sandbox.Start(ctx, cluster); err == nil {
		err = d.present(ctx)
		if stopErr := d.box.Stop(); stopErr != nil {
			return errors.Join(err, stopErr)
		}
	}
	if err != nil && ctx.Err() == nil {
		return err
	}
	fmt.Fprintln(d.Messages, "\nThe cluster is gone, and nothing is left running.")
	if !d.Stay {
		fmt.Fprintf(d.Messages, "Run this again with --stay to keep the cluster, and try:\n%s\n", commands(""))
	}
	return nil
}

func (d *demo) present(ctx context.Context) error {
	if err := d.startController(); err != nil {
		return err
	}
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	instances := "The instances are simulated"
	if d.RealNodes {
		instances = "Each instance is a real kubelet and containerd on this computer"
		go func() {
			d.cloudFailure <- kubelet.RunReal(ctx, d.box.Config, d.box.Machines)
		}()
	}
	fmt.Fprintf(d.Messages,
		"The API server, the scheduler and Joiner are real. %s, with EC2's sizes and prices.\n"+
			"To look around from another terminal:\n\n    export KUBECONFIG=%s\n    kubectl get nodepools,nodeclaims,pods\n\n"+
			"Joiner's log is %s\n",
		instances, d.box.Kubeconfig, d.controller.LogPath)
	watcher, err := top.Watch(ctx, d.box.Config, d.Catalogs)
	if err != nil {
		return err
	}
	if !top.CanShow(d.Out) {
		d.presenter = &transcript{out: d.Out, watcher: watcher}
		return d.tour(ctx)
	}
	live := &liveScreen{watcher: watcher, hint: "From another terminal: export KUBECONFIG=" + d.box.Kubeconfig}
	d.presenter = live
	return live.during(ctx, d.Out, d.tour)
}

func (d *demo) tour(ctx context.Context) error {
	steps := script(d.Options)
	for i, step := range steps {
		d.presenter.begin(fmt.Sprintf("%d/%d  %s", i+1, len(steps), step.title))
		if err := d.runStep(ctx, step); err != nil {
			return err
		}
	}
	if !d.Stay {
		return nil
	}
	d.presenter.begin("The cluster stays up until Ctrl-C. Try kubectl scale deployment web --replicas=100, and:\n" + commands(d.last.evictedPod))
	for {
		before := d.last
		changed := func(now state, still time.Duration) bool { return now.totals != before.totals && still >= stableTime }
		if err := d.follow(ctx, changed); err != nil {
			return err
		}
		if err := d.presenter.settled(changes(before, d.last)); err != nil {
			return err
		}
	}
}

func (d *demo) startController() (err error) {
	cmd := exec.Command(d.Joiner, "run", "--provider=sim", "--kubeconfig="+d.box.Kubeconfig, "--sim-boot-time=2s-5s", //nolint:noctx // The sandbox ends it.
		"--consolidation-delay=5s", "--eviction-cost=5s", "--disable-leader-election", "--metrics-port=0", "--health-probe-port=0",
		"--sim-kubelet="+strconv.FormatBool(!d.RealNodes))
	// Every flag can be set by a variable, and the user's are not meant for this controller.
	cmd.Env = []string{}
	d.controller, err = d.box.Spawn("joiner", cmd)
	return err
}

func (d *demo) runStep(ctx context.Context, step step) error {
	before := d.last
	if err := step.apply(ctx, d.box, before); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err := d.follow(bounded, func(now state, still time.Duration) bool { return step.isDone(before, now, still) })
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the cluster did not settle in %v; the controller's log ends with:\n%s", stepTimeout, d.controller.Tail(15))
	}
	if err != nil {
		return err
	}
	return d.presenter.settled(step.result(before, d.last))
}

// follow looks at the cluster until done, which is also told for how long nothing has changed.
func (d *demo) follow(ctx context.Context, done func(now state, still time.Duration) bool) error {
	changedAt := time.Now()
	return wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (bool, error) {
		select {
		case <-d.controller.Done():
			return false, d.controller.Failure()
		case err := <-d.cloudFailure:
			return false, err
		default:
		}
		current, err := observe(ctx, d.box.Client, d.last)
		if err := errors.Join(d.box.Check(), err); err != nil {
			return false, err
		}
		if current.totals != d.last.totals || current.busy {
			changedAt = current.at
		}
		d.last = current
		d.presenter.count(runningTotal(current))
		return done(current, current.at.Sub(changedAt)), nil
	})
}
