{{- if not .Values.dryRun }}
{{- $read := "[get, list, watch]" }}
{{- $write := "[get, list, watch, create, update, patch, delete]" }}
# The infrastructure owner decides how instances are configured.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "joiner.metadata" (dict "root" . "clusterScoped" true "suffix" "-infrastructure") | nindent 2 }}
rules:
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: {{ $write }}
  - apiGroups: [joiner.dev]
    resources: [clusterapinodeclasses, externalnodeclasses, simnodeclasses]
    verbs: {{ $write }}
  - apiGroups: [joiner.dev]
    resources: [commitments, disruptionpauses, nodeclassrevisions, nodedisruptions, nodepoolrollouts, nodepoolpolicies]
    verbs: {{ $read }}
  - apiGroups: [joiner.dev]
    resources: [controllerstatuses]
    verbs: {{ $read }}
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: {{ $read }}
---
# The cluster operator decides which instances are launched, for whom, and when they are removed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "joiner.metadata" (dict "root" . "clusterScoped" true "suffix" "-operator") | nindent 2 }}
rules:
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodepools/scale, nodeoverlays]
    verbs: {{ $write }}
  - apiGroups: [joiner.dev]
    resources: [commitments, disruptionpauses, nodepoolpolicies, nodepoolrollouts]
    verbs: {{ $write }}
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get, list, watch, delete]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: {{ $read }}
  - apiGroups: [joiner.dev]
    resources: [teampools, nodeclassrevisions, nodedisruptions, clusterapinodeclasses, externalnodeclasses, simnodeclasses]
    verbs: {{ $read }}
  - apiGroups: [joiner.dev]
    resources: [controllerstatuses]
    verbs: {{ $read }}
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: {{ $read }}
---
# Whoever is on call runs joiner status, history, explain, top and plan. This lists every pod and workload, and no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "joiner.metadata" (dict "root" . "clusterScoped" true "suffix" "-view") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces, pods, podtemplates, limitranges, persistentvolumes, persistentvolumeclaims, events,
      services, replicationcontrollers]
    verbs: {{ $read }}
  - apiGroups: [apps, autoscaling, batch, policy, node.k8s.io, scheduling.k8s.io, storage.k8s.io, keda.sh, autoscaling.x-k8s.io,
      resource.k8s.io, karpenter.sh, karpenter.k8s.aws, joiner.dev]
    resources: ["*"]
    verbs: {{ $read }}
  # Whether there is a leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "joiner.leaseName" . | quote }}]
    verbs: [get]
---
# A team gets this by a RoleBinding in its namespace. The namespace's admins have it already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "joiner.metadata" (dict "root" . "clusterScoped" true "suffix" "-team" "labels" (dict "rbac.authorization.k8s.io/aggregate-to-admin" "true")) | nindent 2 }}
rules:
  - apiGroups: [joiner.dev]
    resources: [teampools]
    verbs: {{ $write }}
  # Why its pods are pending.
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: {{ $read }}
{{- end }}
