# Where Karpenter's chart has a value, it has the same name and meaning here. values.schema.json refuses any other key.

# Where instances come from: aws, clusterapi or remote, or several, as in "aws,remote". Or sim, on a cluster that belongs to no cloud.
provider: aws

# Runs one replica beside another autoscaler, with roles that only read, and installs no CRD. See docs/guides/dry-run.md.
dryRun: false

# Each setting becomes the flag of the same name. One left empty keeps the default that `joiner run --help` shows.
settings:
  # Required with aws.
  clusterName: ""
  clusterEndpoint: ""
  clusterCABundle: ""
  eksControlPlane:
  interruptionQueue: ""
  isolatedVPC:
  vmMemoryOverheadPercent:
  reservedENIs:
  disableDryRun:
  enableZonalShift:
  amiRefreshInterval:
  subnetRefreshInterval:
  securityGroupRefreshInterval:

  # Required with clusterapi: this cluster's Cluster object, as NAMESPACE/NAME.
  clusterapiCluster: ""
  # The path of a mounted kubeconfig, if the management cluster is another one.
  clusterapiKubeconfig: ""

  batchMaxDuration:
  batchIdleDuration:
  preferencePolicy:
  minValuesPolicy:
  schedulerConfig:
  disableClusterStateObservability:
  launchTimeout:
  registrationTimeout:
  consolidationDelay:
  evictionCost:
  replacementTimeout:
  adoptionGrace:
  legacyNodeRepair:
  # With aws the default is Karpenter's Lease, which keeps the two from acting together.
  leaderElectionName: ""
  # Such as {nodeRepair: true, spotToSpotConsolidation: true}.
  featureGates: {}

logLevel: info
logOutputPaths: [stdout]

holds:
  # Lets Joiner add one toleration to pending pods, so that they land where it planned.
  enabled: true
deletionCosts:
  # Lets Joiner set the deletion cost of pods that have none, so that scale-downs empty the nodes that are to go.
  enabled: true
surge:
  # Lets Joiner detach a pod from its ReplicaSet, which a NodePoolPolicy with `surge: true` needs.
  enabled: false
teams:
  # While the cluster has a TeamPool, refuses pods that tolerate or select another namespace's joiner.dev/team. See docs/concepts/teams.md.
  guard: true
  # Also refuses those that name another team's node.
  guardNodeNames: true
  # The namespaces whose pods may do both, such as those of log and security agents.
  exemptNamespaces: [kube-system]
crds:
  # Creates the CRDs that the cluster lacks. Helm never changes or deletes one afterwards.
  create: true
# Runs `joiner release` after `helm uninstall`, so that no node stays held and no pod keeps Joiner's deletion cost.
releaseOnUninstall: true

serviceAccount:
  create: true
  # IRSA and Pod Identity bind a role to this name and the release's namespace. Empty means the release's name.
  name: ""
  annotations: {}
additionalClusterRoleRules: []
extensions:
  # The Secrets that a clientConfig names, each as {namespace, name}. Joiner may read no other.
  secrets: []

controller:
  containerName: controller
  image:
    repository: ghcr.io/joiner-autoscaler/joiner
    # Empty means the chart's appVersion.
    tag: ""
    digest: ""
  # Start with 1 CPU and 1Gi.
  resources: {}
  # These come last, and so override the settings.
  env: []
  envFrom: []
  extraVolumeMounts: []
  # Merged into a context that meets the restricted Pod Security Standard.
  securityContext: {}
  sidecarContainer: []
  sidecarVolumeMounts: []
  metrics:
    port: 8080
  healthProbe:
    port: 8081
imagePullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
revisionHistoryLimit: 10
strategy:
  rollingUpdate:
    maxUnavailable: 1
podDisruptionBudget:
  maxUnavailable: 1

# Joiner must not run on a node that it may remove. A pod affinity term
# or spread constraint with no labelSelector gets one for Joiner's own pods.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
priorityClassName: system-cluster-critical
schedulerName: ""

podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
terminationGracePeriodSeconds:
hostNetwork: false
# Use Default if the cluster's DNS server runs on nodes that Joiner launches.
dnsPolicy: ClusterFirst
dnsConfig: {}
initContainers: []
extraVolumes: []

service:
  annotations: {}
serviceMonitor:
  enabled: false
  # The job label of the series, by which Karpenter's dashboards select. A dry run's is joiner-dry-run.
  job: karpenter
  additionalLabels: {}
  relabelings: []
  metricRelabelings: []
  # Merged into the endpoint, for fields such as interval.
  endpointConfig: {}
# A ConfigMap for the sidecar of Grafana's chart.
grafanaDashboard:
  enabled: false
  # Empty means the release's.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}
prometheusRule:
  enabled: false
  additionalLabels: {}
  # Added to every alert, for routing.
  alertLabels: {}
  # Your copy of docs/guides/troubleshooting.md. Each alert's runbook_url adds "#" and its name in lower case. Empty means the project's.
  runbookURL: ""
  # Names of alerts to leave out.
  disabled: []

nameOverride: ""
fullnameOverride: ""
additionalLabels: {}
additionalAnnotations: {}
