apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: general-x7k2p
  annotations:
    joiner.dev/launched-for: '{"cause":"PendingPods","workloads":[{"kind":"Deployment","namespace":"shop","name":"web","pods":3}],"more":2}'
    joiner.dev/waste: '{"at":"2027-01-02T09:00:00Z","dollars":0.0125,"hourly":0.17}'
    joiner.dev/move: >-
      {"id":"underutilized-b4n9q","reason":"Underutilized","started":"2027-01-02T09:05:00Z","phase":"Draining","nodes":2,"launches":1,
      "relaunches":1,"saving":0.17,"draining":true,"seats":{"9f2c":"general-m3v8d"},"serving":[{"owner":"77d1","version":"5d8f","startSeconds":20}]}
spec:
  nodeClassRef: {group: joiner.dev, kind: SimNodeClass, name: default}
  requirements: []
