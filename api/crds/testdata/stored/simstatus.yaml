apiVersion: joiner.dev/v1alpha1
kind: SimNodeClass
metadata: {name: ready}
spec:
  image: v1
status:
  conditions:
    - {type: Ready, status: "True", reason: Ready, message: it can launch, observedGeneration: 1, lastTransitionTime: "2027-01-02T09:00:00Z"}
