apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: train, namespace: ml}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets:
    - {podTemplateRef: {name: leader}, count: 1}
    - {podTemplateRef: {name: worker}, count: 4}
status:
  conditions:
    - {type: Accepted, status: "True", reason: Accepted, message: "", lastTransitionTime: "2027-01-02T08:50:00Z"}
    - {type: Provisioned, status: "True", reason: CapacityIsProvisioned, message: "", lastTransitionTime: "2027-01-02T09:00:00Z"}
  provisioningClassDetails:
    zone: us-east-1b
    joiner.dev/attempts: '{"rounds":2,"unheld":true,"failures":1,"problem":"no capacity","retryAt":"2027-01-02T08:55:00Z","failedZones":["us-east-1a"]}'
    joiner.dev/room-0: '{"gpu-a":1}'
    joiner.dev/room-1: '{"gpu-a":1,"gpu-b":3}'
