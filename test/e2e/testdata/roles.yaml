# Every permission that the chart can grant. Add one only with the code that needs it.
# The Lease has another name with aws, and stands here under one.

joiner:
  apiextensions.k8s.io customresourcedefinitions: get list watch
  apps daemonsets: list watch
  apps deployments: list watch
  apps replicasets: list watch
  apps statefulsets: list watch
  autoscaling.x-k8s.io capacitybuffers: list watch
  autoscaling.x-k8s.io capacitybuffers/status: patch
  autoscaling.x-k8s.io provisioningrequests: list watch
  autoscaling.x-k8s.io provisioningrequests/status: patch
  coordination.k8s.io leases named joiner-leader-election: list
  events: create patch
  joiner.dev commitments: list watch
  joiner.dev commitments/status: patch
  joiner.dev controllerstatuses: create get update
  joiner.dev disruptionpauses: delete list watch
  joiner.dev extensionconfigs: list watch
  joiner.dev extensionconfigs/status: patch
  joiner.dev nodeclassrevisions: create delete list watch
  joiner.dev nodedisruptions: create delete get list patch watch
  joiner.dev nodepoolpolicies: list watch
  joiner.dev nodepoolrollouts: create delete list patch watch
  joiner.dev nodepoolrollouts/status: patch
  joiner.dev teamnodeindexes: create delete get update
  joiner.dev teampools: list watch
  joiner.dev teampools/status: patch
  karpenter.sh nodeclaims: create delete get list patch watch
  karpenter.sh nodeclaims/finalizers: update
  karpenter.sh nodeclaims/status: patch
  karpenter.sh nodeoverlays: list watch
  karpenter.sh nodeoverlays/status: patch
  karpenter.sh nodepools: list patch watch
  karpenter.sh nodepools/finalizers: update
  karpenter.sh nodepools/status: patch
  limitranges: list watch
  namespaces: list watch
  node.k8s.io runtimeclasses: list watch
  nodes: delete get list patch watch
  persistentvolumeclaims: list watch
  persistentvolumes: list watch
  pods: delete list watch
  pods/eviction: create
  podtemplates: list watch
  policy poddisruptionbudgets: list watch
  replicationcontrollers: list watch
  resource.k8s.io deviceclasses: list watch
  resource.k8s.io resourceclaims: list watch
  resource.k8s.io resourceclaimtemplates: list watch
  resource.k8s.io resourceslices: list watch
  scheduling.k8s.io priorityclasses: list watch
  services: list watch
  storage.k8s.io csinodes: list watch
  storage.k8s.io storageclasses: list watch
  storage.k8s.io volumeattachments: list watch

joiner-aws:
  karpenter.k8s.aws ec2nodeclasses: list patch watch
  karpenter.k8s.aws ec2nodeclasses/status: patch

joiner-clusterapi:
  joiner.dev clusterapinodeclasses: list watch
  joiner.dev clusterapinodeclasses/status: patch

joiner-dns in kube-system:
  services named kube-dns: get

joiner-infrastructure:
  joiner.dev clusterapinodeclasses: create delete get list patch update watch
  joiner.dev commitments: get list watch
  joiner.dev controllerstatuses: get list watch
  joiner.dev disruptionpauses: get list watch
  joiner.dev externalnodeclasses: create delete get list patch update watch
  joiner.dev nodeclassrevisions: get list watch
  joiner.dev nodedisruptions: get list watch
  joiner.dev nodepoolpolicies: get list watch
  joiner.dev nodepoolrollouts: get list watch
  joiner.dev simnodeclasses: create delete get list patch update watch
  karpenter.k8s.aws ec2nodeclasses: create delete get list patch update watch
  karpenter.sh nodeclaims: get list watch
  karpenter.sh nodepools: get list watch

joiner-lease in kube-system:
  coordination.k8s.io leases: create
  coordination.k8s.io leases named joiner-leader-election: get update

joiner-machines in fleet:
  bootstrap.cluster.x-k8s.io *: create get
  cluster.x-k8s.io clusters: get
  cluster.x-k8s.io machinedeployments: list
  cluster.x-k8s.io machines: create delete get list patch
  controlplane.cluster.x-k8s.io *: get
  infrastructure.cluster.x-k8s.io *: create get

joiner-operator:
  joiner.dev clusterapinodeclasses: get list watch
  joiner.dev commitments: create delete get list patch update watch
  joiner.dev controllerstatuses: get list watch
  joiner.dev disruptionpauses: create delete get list patch update watch
  joiner.dev externalnodeclasses: get list watch
  joiner.dev nodeclassrevisions: get list watch
  joiner.dev nodedisruptions: get list watch
  joiner.dev nodepoolpolicies: create delete get list patch update watch
  joiner.dev nodepoolrollouts: create delete get list patch update watch
  joiner.dev simnodeclasses: get list watch
  joiner.dev teampools: get list watch
  karpenter.k8s.aws ec2nodeclasses: get list watch
  karpenter.sh nodeclaims: delete get list watch
  karpenter.sh nodeoverlays: create delete get list patch update watch
  karpenter.sh nodepools: create delete get list patch update watch
  karpenter.sh nodepools/scale: create delete get list patch update watch
  namespaces: get list watch
  nodes: get list watch

joiner-pods:
  pods: patch

joiner-release:
  apps deployments named joiner: get
  karpenter.sh nodeclaims: get list patch
  nodes: get list patch
  pods: get list patch

joiner-remote:
  joiner.dev externalnodeclasses: list patch watch
  joiner.dev externalnodeclasses/status: patch

joiner-secret-tls in hooks:
  secrets named tls: get

joiner-sim:
  joiner.dev siminstances: create delete get list patch watch
  joiner.dev simnodeclasses: get list watch
  joiner.dev simnodeclasses/status: patch
  karpenter.k8s.aws ec2nodeclasses: list watch
  nodes: create
  nodes/status: patch
  pods/status: update
  resource.k8s.io resourceslices: create

joiner-sim in kube-node-lease:
  coordination.k8s.io leases: create patch

joiner-team, part of admin:
  events: get list watch
  events.k8s.io events: get list watch
  joiner.dev teampools: create delete get list patch update watch

joiner-view:
  apps *: get list watch
  autoscaling *: get list watch
  autoscaling.x-k8s.io *: get list watch
  batch *: get list watch
  coordination.k8s.io leases named joiner-leader-election: get
  events: get list watch
  joiner.dev *: get list watch
  karpenter.k8s.aws *: get list watch
  karpenter.sh *: get list watch
  keda.sh *: get list watch
  limitranges: get list watch
  namespaces: get list watch
  node.k8s.io *: get list watch
  nodes: get list watch
  persistentvolumeclaims: get list watch
  persistentvolumes: get list watch
  pods: get list watch
  podtemplates: get list watch
  policy *: get list watch
  replicationcontrollers: get list watch
  resource.k8s.io *: get list watch
  scheduling.k8s.io *: get list watch
  services: get list watch
  storage.k8s.io *: get list watch
