apiVersion: joiner.dev/v1alpha1
kind: ControllerStatus
metadata: {name: zonal-shift}
status:
  leader: {identity: joiner-7d9f_0b1c, electedAt: "2027-01-02T08:00:00Z"}
  updatedAt: "2027-01-02T09:00:00Z"
  shiftedZones: {us-east-1a: zonal autoshift}
---
apiVersion: joiner.dev/v1alpha1
kind: SimNodeClass
metadata: {name: zonal-shift}
spec:
  shiftedZones: [zone-a]
