apiVersion: joiner.dev/v1alpha1
kind: SimNodeClass
metadata: {name: default}
spec: {image: v1}
