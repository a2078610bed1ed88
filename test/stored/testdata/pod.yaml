apiVersion: v1
kind: Pod
metadata:
  name: web-5d8f-k2x7p
  namespace: shop
  annotations:
    controller.kubernetes.io/pod-deletion-cost: "-1"
    joiner.dev/set-deletion-cost: "true"
