apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: joiner.dev, kind: SimNodeClass, name: default}
      requirements: []
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 12
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      initContainers:
        - {name: before, image: setup}
        - {name: proxy, image: proxy, restartPolicy: Always, resources: {requests: {cpu: 500m, memory: 256Mi}}}
        - {name: after, image: setup}
      containers:
        - name: web
          image: web
          env: [{name: MODE, value: live}]
          resources: {requests: {cpu: "1", memory: 2Gi, ephemeral-storage: "0"}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-api}
spec:
  replicas: 3
  selector: {matchLabels: {app: web-api}}
  template:
    metadata: {labels: {app: web-api}}
    spec:
      containers: [{name: api, image: api, resources: {requests: {cpu: "1", memory: 4Gi}}}]
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web-api}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web-api}
  maxReplicas: 10
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cache}
spec:
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers: [{name: cache, image: cache, resources: {requests: {cpu: 500m, memory: 4Gi}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec:
      containers: [{name: agent, image: agent, resources: {requests: {cpu: 120m, memory: 128Mi}}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "@hourly"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: report, image: report, resources: {requests: {cpu: "4", memory: 1Gi}}}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: reader}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
# It has no rule for the autoscalers that are not installed.
rules:
  - apiGroups: ["", apps, autoscaling, batch, policy, node.k8s.io, scheduling.k8s.io, storage.k8s.io, karpenter.sh, karpenter.k8s.aws, autoscaling.x-k8s.io, joiner.dev]
    resources: ["*"]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: reader, namespace: default}]
