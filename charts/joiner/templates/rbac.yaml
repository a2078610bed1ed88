{{- define "joiner.rules.core" }}
# What a plan is made from.
- apiGroups: [""]
  resources: [pods, namespaces, persistentvolumes, persistentvolumeclaims, podtemplates, limitranges]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [services, replicationcontrollers]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodeoverlays]
  verbs: [list, watch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers, provisioningrequests]
  verbs: [list, watch]
- apiGroups: [joiner.dev]
  resources: [commitments, nodepoolpolicies, disruptionpauses, extensionconfigs]
  verbs: [list, watch]
- apiGroups: [joiner.dev]
  resources: [commitments/status, extensionconfigs/status]
  verbs: [patch]
- apiGroups: [joiner.dev]
  resources: [teampools]
  verbs: [list, watch]
- apiGroups: [joiner.dev]
  resources: [teampools/status]
  verbs: [patch]
{{- if not .Values.dryRun }}
# The list of teams' nodes, for the admission policies.
- apiGroups: [joiner.dev]
  resources: [teamnodeindexes]
  verbs: [get, create, update, delete]
# Pauses that have ended.
- apiGroups: [joiner.dev]
  resources: [disruptionpauses]
  verbs: [delete]
# The history of removed nodes.
- apiGroups: [joiner.dev]
  resources: [nodedisruptions]
  verbs: [get, list, watch, create, patch, delete]
# Shortages and backoffs, for commands and for the next leader.
- apiGroups: [joiner.dev]
  resources: [controllerstatuses]
  verbs: [get, create, update]
{{- end }}
# Revisions of NodeClasses, and each NodePool's rollout.
- apiGroups: [joiner.dev]
  resources: [nodeclassrevisions]
  verbs: [list, watch, create, delete]
# Some clusters let only those who may delete an object change its owner, as one restored from a backup needs.
- apiGroups: [joiner.dev]
  resources: [nodepoolrollouts]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [joiner.dev]
  resources: [nodepoolrollouts/status]
  verbs: [patch]
# NodePools, NodeClaims and their Nodes.
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [list, watch, patch]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [karpenter.sh]
  resources: [nodepools/status, nodeclaims/status, nodeoverlays/status]
  verbs: [patch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers/status, provisioningrequests/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch, delete]
# Some clusters ask for this before an owner reference may block its owner's deletion.
- apiGroups: [karpenter.sh]
  resources: [nodepools/finalizers, nodeclaims/finalizers]
  verbs: [update]
# Draining. Pods are deleted only when a terminationGracePeriod runs out, or if they never turned Ready on their node.
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# To name a CRD that is too old, and to terminate no instance while a CRD is being deleted.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
{{- if not .Values.dryRun }}
# To stand by while another installation leads from another namespace.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "joiner.leaseName" . | quote }}]
  verbs: [list]
{{- end }}
{{- with .Values.additionalClusterRoleRules }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "joiner.rules.lease" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "joiner.leaseName" . | quote }}]
  verbs: [get, update]
{{- end }}

{{- define "joiner.rules.aws" }}
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses]
  verbs: [list, watch, patch]
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses/status]
  verbs: [patch]
{{- end }}

{{- define "joiner.rules.dns" }}
# Its address tells new nodes whether the cluster uses IPv6.
- apiGroups: [""]
  resources: [services]
  resourceNames: [kube-dns]
  verbs: [get]
{{- end }}

{{- define "joiner.rules.remote" }}
- apiGroups: [joiner.dev]
  resources: [externalnodeclasses]
  verbs: [list, watch, patch]
- apiGroups: [joiner.dev]
  resources: [externalnodeclasses/status]
  verbs: [patch]
{{- end }}

{{- define "joiner.rules.clusterapi" }}
- apiGroups: [joiner.dev]
  resources: [clusterapinodeclasses]
  verbs: [list, watch]
- apiGroups: [joiner.dev]
  resources: [clusterapinodeclasses/status]
  verbs: [patch]
{{- end }}

{{- define "joiner.rules.management" }}
- apiGroups: [cluster.x-k8s.io]
  resources: [machines]
  verbs: [get, list, create, patch, delete]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [get]
- apiGroups: [cluster.x-k8s.io]
  resources: [machinedeployments]
  verbs: [list]
# Templates are read and cloned, whichever provider's kinds they are.
- apiGroups: [bootstrap.cluster.x-k8s.io, infrastructure.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [get, create]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [get]
{{- end }}

{{- define "joiner.rules.sim" }}
- apiGroups: [joiner.dev]
  resources: [simnodeclasses]
  verbs: [get, list, watch]
- apiGroups: [joiner.dev]
  resources: [simnodeclasses/status]
  verbs: [patch]
- apiGroups: [joiner.dev]
  resources: [siminstances]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses]
  verbs: [list, watch]
# What the instances' kubelets would do.
- apiGroups: [""]
  resources: [nodes]
  verbs: [create]
- apiGroups: [""]
  resources: [nodes/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [update]
- apiGroups: [resource.k8s.io]
  resources: [resourceslices]
  verbs: [create]
{{- end }}

{{- define "joiner.rules.heartbeats" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, patch]
{{- end }}

{{- define "joiner.rules.secret" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ required "each of extensions.secrets needs a name" .name | quote }}]
  verbs: [get]
{{- end }}

{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "joiner.metadata" (dict "root" . "name" (include "joiner.serviceAccountName" .) "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
{{ include "joiner.grant" (dict "root" . "clusterScoped" true "rules" (include "joiner.rules.core" .)) }}
{{- if not .Values.dryRun }}
{{ include "joiner.grant" (dict "root" . "suffix" "-lease" "rules" (include "joiner.rules.lease" .)) }}
{{- end }}
{{- $providers := include "joiner.providers" . | splitList "," }}
{{- if and (has "clusterapi" $providers) (not .Values.settings.clusterapiKubeconfig) }}
{{ include "joiner.grant" (dict "root" . "namespace" (toString .Values.settings.clusterapiCluster | splitList "/" | first) "suffix" "-machines" "rules" (include "joiner.rules.management" .)) }}
{{- end }}
{{- range $provider := list "aws" "clusterapi" "remote" "sim" }}
{{- if has $provider $providers }}
{{ include "joiner.grant" (dict "root" $ "clusterScoped" true "suffix" (print "-" $provider) "rules" (include (print "joiner.rules." $provider) $)) }}
{{- end }}
{{- end }}
{{- if has "aws" $providers }}
{{ include "joiner.grant" (dict "root" . "namespace" "kube-system" "suffix" "-dns" "rules" (include "joiner.rules.dns" .)) }}
{{- end }}
{{- if and (has "sim" $providers) (not .Values.dryRun) }}
{{ include "joiner.grant" (dict "root" . "namespace" "kube-node-lease" "suffix" "-sim" "rules" (include "joiner.rules.heartbeats" .)) }}
{{- end }}
{{- range .Values.extensions.secrets }}
{{ include "joiner.grant" (dict "root" $ "namespace" .namespace "suffix" (print "-secret-" .name) "rules" (include "joiner.rules.secret" .)) }}
{{- end }}
