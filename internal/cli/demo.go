package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/joiner-autoscaler/joiner/internal/demo"
)

func newDemoCommand() *cobra.Command {
	var options demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch Joiner run a local cluster",
		Long: `Watch Joiner run a local cluster.

The tour takes a few minutes. It shows a deploy that frees nodes with no eviction, a spot
interruption, a bad node image that is rolled back, and a consolidation. It counts the
evictions and the dollars as it goes.

The demo starts a real Kubernetes control plane on loopback, the controller with simulated
instances, and a workload. It needs no cloud account, container runtime or cluster, and does
not touch your kubeconfig. The first run downloads or builds the control plane.

With --real-nodes, each instance is a real kubelet with containerd, and the pods really run.
That needs Linux, root and a few programs, and changes nothing of the host.

The screen and its keys are those of the top command. Into a pipe or a file, the view is
printed as text after each step.`,
		Example: `  joiner demo
  joiner demo --stay
  joiner demo --skip-tour
  sudo env "PATH=$PATH" joiner demo --real-nodes --skip-tour --load-image app.tar`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if len(options.Images) > 0 && !options.RealNodes {
				return errors.New("--load-image needs --real-nodes, as a simulated node runs no container")
			}
			if options.Joiner, err = os.Executable(); err != nil {
				return fmt.Errorf("finding this program, to start the controller: %w", err)
			}
			log.SetLogger(logr.Discard())
			options.Out, options.Messages, options.Catalogs = cmd.OutOrStdout(), cmd.ErrOrStderr(), builtInCatalogs()
			return demo.Run(cmd.Context(), options)
		},
	}
	cmd.Flags().BoolVar(&options.Stay, "stay", false, "keep the cluster and its workload up after the tour, until you quit")
	cmd.Flags().BoolVar(&options.SkipTour, "skip-tour", false, "only start the cluster and its workload, and stay until you quit")
	cmd.Flags().BoolVar(&options.RealNodes, "real-nodes", false, "run a real kubelet and containerd for each instance; needs Linux and root")
	cmd.Flags().StringArrayVar(&options.Images, "load-image", nil, "`archive` from docker save that each real node loads; may be repeated")
	return cmd
}
