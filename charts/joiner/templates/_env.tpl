{{/* The controller's settings, as the variables that stand for its flags. */}}
{{- define "joiner.env" -}}
{{- $settings := .Values.settings }}
{{- $providers := include "joiner.providers" . | splitList "," }}
{{- if and (ne (toString .Values.provider) "sim") (without $providers "aws" "clusterapi" "remote") }}
{{- fail (printf "provider must be aws, clusterapi or remote, several of those with commas, or sim, and is %q" (toString .Values.provider)) }}
{{- end }}
{{- if has "clusterapi" $providers }}
{{- $_ := required "settings.clusterapiCluster is required with the clusterapi provider" $settings.clusterapiCluster }}
{{- end }}
{{- if has "aws" $providers }}
{{- $_ := required "settings.clusterName is required with the aws provider" $settings.clusterName }}
{{- end }}
{{- if and .Values.dryRun (or (eq (include "joiner.fullname" .) "karpenter") (and .Values.serviceAccount.create (eq (include "joiner.serviceAccountName" .) "karpenter"))) }}
{{- fail "a dry run would create objects named karpenter: unset nameOverride and fullnameOverride, and to share Karpenter's account set serviceAccount.create=false" }}
{{- end }}

{{- $variables := dict
  "clusterName" "CLUSTER_NAME"
  "clusterEndpoint" "CLUSTER_ENDPOINT"
  "clusterCABundle" "CLUSTER_CA_BUNDLE"
  "eksControlPlane" "EKS_CONTROL_PLANE"
  "interruptionQueue" "INTERRUPTION_QUEUE"
  "isolatedVPC" "ISOLATED_VPC"
  "vmMemoryOverheadPercent" "VM_MEMORY_OVERHEAD_PERCENT"
  "reservedENIs" "RESERVED_ENIS"
  "disableDryRun" "DISABLE_DRY_RUN"
  "enableZonalShift" "ENABLE_ZONAL_SHIFT"
  "amiRefreshInterval" "AMI_REFRESH_INTERVAL"
  "subnetRefreshInterval" "SUBNET_REFRESH_INTERVAL"
  "securityGroupRefreshInterval" "SECURITY_GROUP_REFRESH_INTERVAL"
  "clusterapiCluster" "CLUSTERAPI_CLUSTER"
  "clusterapiKubeconfig" "CLUSTERAPI_KUBECONFIG"
  "batchMaxDuration" "BATCH_MAX_DURATION"
  "batchIdleDuration" "BATCH_IDLE_DURATION"
  "preferencePolicy" "PREFERENCE_POLICY"
  "minValuesPolicy" "MIN_VALUES_POLICY"
  "schedulerConfig" "SCHEDULER_CONFIG"
  "ignoreDRARequests" "IGNORE_DRA_REQUESTS"
  "disableClusterStateObservability" "DISABLE_CLUSTER_STATE_OBSERVABILITY"
  "launchTimeout" "LAUNCH_TIMEOUT"
  "registrationTimeout" "REGISTRATION_TIMEOUT"
  "consolidationDelay" "CONSOLIDATION_DELAY"
  "evictionCost" "EVICTION_COST"
  "replacementTimeout" "REPLACEMENT_TIMEOUT"
  "adoptionGrace" "ADOPTION_GRACE"
  "legacyNodeRepair" "LEGACY_NODE_REPAIR"
}}
{{- $values := dict
  "PROVIDER" .Values.provider
  "DRY_RUN" (and .Values.dryRun true | default "")
  "LEADER_ELECTION_NAME" (include "joiner.leaseName" .)
  "LEADER_ELECTION_NAMESPACE" .Release.Namespace
  "HOLD_NODES" .Values.holds.enabled
  "DISABLE_DELETION_COSTS" (not (.Values.deletionCosts).enabled)
  "LOG_LEVEL" .Values.logLevel
  "LOG_OUTPUT_PATHS" (join "," .Values.logOutputPaths)
  "METRICS_PORT" .Values.controller.metrics.port
  "HEALTH_PROBE_PORT" .Values.controller.healthProbe.port
}}
{{- range $key, $value := $settings }}
{{- if hasKey $variables $key }}
{{- if kindIs "map" $value }}
{{- $value = toJson $value }}
{{- end }}
{{- $_ := set $values (get $variables $key) (kindIs "string" $value | ternary (tpl (toString $value) $) $value) }}
{{- else if and $value (ne (toString $value) "false") (not (has $key (list "featureGates" "awsFeatureGates" "enableDRA" "leaderElectionName"))) }}
{{- fail (printf "settings.%s is not supported: remove it" $key) }}
{{- end }}
{{- end }}
{{- if eq (tpl (toString $settings.enableDRA) $ | lower) "true" }}
{{- $_ := set $values "IGNORE_DRA_REQUESTS" false }}
{{- end }}
{{- range $name, $given := dict "FEATURE_GATES" $settings.featureGates "AWS_FEATURE_GATES" $settings.awsFeatureGates }}
{{- $gates := list }}
{{- range $gate, $on := $given }}
{{- if not (kindIs "invalid" $on) }}
{{- $gates = append $gates (printf "%s=%v" (title $gate) $on) }}
{{- end }}
{{- end }}
{{- $_ := set $values $name (join "," $gates) }}
{{- end }}

{{- $env := list }}
{{- range $name, $value := $values }}
{{- if and (not (kindIs "invalid" $value)) (ne (toString $value) "") }}
{{- $env = append $env (dict "name" $name "value" (toString $value)) }}
{{- end }}
{{- end }}
{{- $env = append $env (dict "name" "MEMORY_LIMIT" "valueFrom" (dict "resourceFieldRef" (dict "resource" "limits.memory" "divisor" "1"))) }}
{{- if dig "requests" "cpu" "" (.Values.controller.resources | default dict) }}
{{- $env = append $env (dict "name" "CPU_REQUESTS" "valueFrom" (dict "resourceFieldRef" (dict "resource" "requests.cpu" "divisor" "1m"))) }}
{{- end }}

{{- /* Server-side apply refuses a name that is listed twice. */}}
{{- $overridden := list }}
{{- range .Values.controller.env }}
{{- $overridden = append $overridden .name }}
{{- end }}
{{- range $env }}
{{- if not (has .name $overridden) }}
{{ list . | toYaml }}
{{- end }}
{{- end }}
{{- with .Values.controller.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
